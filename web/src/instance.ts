// One model's WebAssembly instance, with its memory and its threads.
import { platform } from "#platform";
import createGlue, { type Glue } from "emscripten:factory";
import glueSource from "emscripten:source";
import { errorOfStatus, invalidArgument, messageOf, TaperError } from "./errors.js";
import type { Thread } from "./platform.js";

const PAGE = 2 ** 16;
/** INITIAL_MEMORY in CMakeLists.txt. */
export const LEAST_MEMORY = 2 ** 24;
export const MOST_MEMORY = 2 ** 32;
/** A cache line. */
const ALIGNMENT = 64;

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** A shared memory reserves its maximum at once, which a phone may refuse. */
function reserveMemory(limit: number): [WebAssembly.Memory, number] {
  const initial = LEAST_MEMORY / PAGE;
  for (let maximum = Math.floor(limit / PAGE); ; maximum >>= 1) {
    try {
      return [new WebAssembly.Memory({ initial, maximum, shared: true }), maximum * PAGE];
    } catch (cause) {
      if (maximum >= 2 * initial) continue;
      throw new TaperError("out_of_memory", `cannot reserve memory: ${messageOf(cause)}`, {
        help: "dispose of the models that you no longer need",
        cause,
      });
    }
  }
}

function stop(threads: Thread[]): void {
  for (const thread of threads.splice(0)) thread.terminate();
}

const abandoned = new FinalizationRegistry(stop);

/**
 * Running threads keep the glue alive, so nothing there may refer to this object between calls, or
 * it would never be collected.
 */
export class Instance {
  #live: { glue: Glue; memory: WebAssembly.Memory } | undefined;
  #crash: string | undefined;
  readonly #limit: number;
  readonly #threads: Thread[] = [];

  private constructor(glue: Glue, memory: WebAssembly.Memory, limit: number) {
    this.#live = { glue, memory };
    this.#limit = limit;
    abandoned.register(this, this.#threads, this);
  }

  static async create(module: WebAssembly.Module, memoryLimit: number): Promise<Instance> {
    const [wasmMemory, limit] = reserveMemory(memoryLimit);
    return new Instance(await instantiate(module, wasmMemory), wasmMemory, limit);
  }

  get #parts(): { glue: Glue; memory: WebAssembly.Memory } {
    if (this.#live) return this.#live;
    if (this.#crash === undefined) throw invalidArgument("the model has been disposed of");
    throw new TaperError("crashed", `the model has crashed: ${this.#crash}`, {
      help: "load it again",
    });
  }

  /** Gives the number of threads, with the caller's, that can then run: fewer if a page forbids them. */
  async startThreads(count: number): Promise<number> {
    const { PThread } = this.#parts.glue;
    const starts = Array.from({ length: count - 1 }, () => start(PThread, this.#threads));
    await Promise.allSettled(starts);
    return 1 + PThread.unusedWorkers.length;
  }

  dispose(): void {
    this.#live = undefined;
    abandoned.unregister(this);
    // A `constrain` function may call this in the middle of a call, which still needs its threads.
    queueMicrotask(() => stop(this.#threads));
  }

  /** Calls a C function. A trap leaves the memory in an unknown state, and so ends the instance. */
  invoke(name: string, ...parameters: (number | bigint)[]): number {
    const callee = this.#parts.glue[`_${name}`];
    if (!callee) throw new Error(`the module lacks ${name}`);
    try {
      return callee(...parameters) >>> 0;
    } catch (cause) {
      this.#crash = messageOf(cause);
      this.dispose();
      throw new TaperError("crashed", `the model has crashed: ${this.#crash}`, { cause });
    }
  }

  /** Calls a C function that returns a `taper_status`. */
  check(name: string, ...parameters: (number | bigint)[]): void {
    const status = this.invoke(name, ...parameters);
    if (status === 0) return;
    const error = errorOfStatus(status, this.text(this.invoke("taper_last_error")));
    // The runtime's own limit is the address space's, which no option can raise.
    const isTooLarge = error.kind === "out_of_memory" || error.message.includes("--memory-limit");
    throw isTooLarge ? this.#outOfMemory() : error;
  }

  /** Makes `taper_web_constraint` call `constrain` during the action. */
  constraining<T>(constrain: (logits: number, count: number) => void, action: () => T): T {
    const { glue } = this.#parts;
    glue.constrain = constrain;
    try {
      return action();
    } finally {
      glue.constrain = undefined;
    }
  }

  allocate(size: number): number {
    const address = size < this.#limit ? this.invoke("memalign", ALIGNMENT, size) : 0;
    if (address === 0) throw this.#outOfMemory();
    return address;
  }

  free(address: number): void {
    if (this.#live) this.invoke("free", address);
  }

  /** A view, and no copy. */
  bytes(address: number, size: number): Uint8Array {
    return new Uint8Array(this.#parts.memory.buffer, address, size);
  }

  /** The fields of a structure whose fields are all pointers, sizes and 32-bit integers. */
  words(address: number, count: number): number[] {
    return [...new Uint32Array(this.#parts.memory.buffer, address, count)];
  }

  integers(address: number, count: number): number[] {
    return Array.from(new BigInt64Array(this.#parts.memory.buffer, address, count), Number);
  }

  text(address: number): string {
    const bytes = new Uint8Array(this.#parts.memory.buffer, address);
    // A TextDecoder refuses shared memory.
    return new TextDecoder().decode(bytes.slice(0, bytes.indexOf(0)));
  }

  #outOfMemory(): TaperError {
    const limit = `${Math.round(this.#limit / 2 ** 20)} MiB`;
    return new TaperError("out_of_memory", `out of memory: the model may take at most ${limit}`, {
      help: "quantize it, or use smaller inputs or a shorter context",
    });
  }
}

function instantiate(module: WebAssembly.Module, wasmMemory: WebAssembly.Memory): Promise<Glue> {
  return new Promise((resolve, reject) => {
    createGlue({
      wasmMemory,
      instantiateWasm(imports, receive) {
        WebAssembly.instantiate(module, imports)
          .then((instance) => receive(instance, module))
          .catch((cause: unknown) => {
            const help = "the .wasm files and the script must be of the same version";
            const message = `cannot start the WebAssembly: ${messageOf(cause)}`;
            reject(new TaperError("unsupported", message, { help, cause }));
          });
      },
    }).then(resolve, reject);
  });
}

/** A worker can only start while its parent is idle, so each is ready before C++ asks for it. */
async function start(pool: Glue["PThread"], threads: Thread[]): Promise<void> {
  const thread = platform.startThread(glueSource);
  threads.push(thread);
  await new Promise((resolve, reject) => {
    pool.loadWasmModuleToWorker(thread).then(resolve, reject);
    // After the start, a thread's trap makes the call that waits for it throw.
    thread.onerror = reject;
  });
  pool.unusedWorkers.push(thread);
}
