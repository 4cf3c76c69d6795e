// Pages and web workers.
import type { Platform, Thread } from "./platform.js";
import { download, streamOfResponse } from "./streams.js";

let scriptUrl: string | undefined;

export const platform: Platform = {
  open: async (location, signal) => streamOfResponse(await download(location, signal)),

  async compile(location) {
    const response = await download(location);
    // Compiling as it arrives, and the browser's cache of machine code, need this exact type.
    return response.headers.get("content-type") === "application/wasm"
      ? WebAssembly.compileStreaming(response)
      : WebAssembly.compile(await response.arrayBuffer());
  },

  processors: () => (globalThis.crossOriginIsolated ? navigator.hardwareConcurrency : 0),

  // A script in a blob needs no help from a bundler, and is of the page's origin even if we are not.
  startThread(script) {
    scriptUrl ??= URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    return new Worker(scriptUrl, { name: "em-pthread" }) as Thread;
  },

  // Timers wait 4 ms, and in a hidden tab a second.
  pause: () =>
    new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => {
        port1.close();
        resolve();
      };
      port2.postMessage(null);
    }),
};
