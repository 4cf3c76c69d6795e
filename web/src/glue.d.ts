// The script that Emscripten writes beside the WebAssembly. tools/build.ts bundles it.

declare module "emscripten:factory" {
  export interface Glue {
    /** The C functions. They take and give signed integers, also for pointers. */
    [name: `_${string}`]: (...parameters: (number | bigint)[]) => number;
    /** What `taper_web_constraint` calls. */
    constrain?: (logits: number, count: number) => void;
    PThread: {
      unusedWorkers: object[];
      loadWasmModuleToWorker(worker: object): Promise<void>;
    };
  }

  export default function createGlue(settings: {
    wasmMemory: WebAssembly.Memory;
    instantiateWasm(
      imports: WebAssembly.Imports,
      receive: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void,
    ): void;
  }): Promise<Glue>;
}

declare module "emscripten:source" {
  const source: string;
  export default source;
}
