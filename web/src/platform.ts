// What browser.ts and node.ts each provide, as "#platform".
import type { Stream } from "./streams.js";

/** As much of a web `Worker` as Emscripten uses. */
export interface Thread {
  onmessage: ((event: { data: unknown }) => void) | null;
  onerror: ((event: unknown) => void) | null;
  postMessage(message: unknown): void;
  terminate(): void;
}

export interface Platform {
  open(location: string | URL, signal: AbortSignal): Promise<Stream>;
  compile(location: string | URL): Promise<WebAssembly.Module>;
  /** The number of logical processors, or 0 if threads cannot share memory here. */
  processors(): number;
  /** Runs a script in a worker that Emscripten takes for one of its threads. */
  startThread(script: string): Thread;
  /** Lets other tasks run, and the page paint. */
  pause(): Promise<void>;
}
