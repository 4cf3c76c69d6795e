// Node.js, where a location may be a path.
import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import type { Platform, Thread } from "./platform.js";
import { download, readFailure, streamOfResponse } from "./streams.js";

/** Makes a worker look like a browser's, for which Emscripten's script is built. */
const PRELUDE = `
  import("node:worker_threads").then(({ parentPort }) => {
    Object.assign(globalThis, {
      self: globalThis,
      name: "em-pthread",
      location: { href: "" },
      WorkerGlobalScope: Object,
      postMessage: (message) => parentPort.postMessage(message),
    });
    parentPort.on("message", (data) => onmessage({ data }));`;

/** Nothing for a URL that must be fetched. */
function fileAt(location: string | URL): string | URL | undefined {
  const text = String(location);
  if (/^(https?|data|blob):/i.test(text)) return undefined;
  return text.startsWith("file:") ? new URL(text) : text;
}

export const platform: Platform = {
  async open(location, signal) {
    const file = fileAt(location);
    if (file === undefined) return streamOfResponse(await download(location, signal));
    const name = String(location);
    const { size } = await stat(file).catch(readFailure(name));
    const chunks = () => createReadStream(file, { highWaterMark: 2 ** 20 });
    return { name, size, chunks };
  },

  async compile(location) {
    const file = fileAt(location);
    return WebAssembly.compile(
      file === undefined
        ? await (await download(location)).arrayBuffer()
        : await readFile(file).catch(readFailure(String(location))),
    );
  },

  processors: availableParallelism,

  startThread(script) {
    const worker = new Worker(`${PRELUDE}${script}\n});`, { eval: true, execArgv: [] });
    const thread: Thread = {
      onmessage: null,
      onerror: null,
      postMessage: (message) => worker.postMessage(message),
      terminate: () => void worker.terminate(),
    };
    worker.on("error", (error) => thread.onerror?.(error));
    worker.on("message", (data) => {
      // Its first message says that it has started. From then on it must not keep Node alive.
      worker.unref();
      thread.onmessage?.({ data });
    });
    return thread;
  },

  pause: () => setImmediate(),
};
