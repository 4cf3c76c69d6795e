import { platform } from "#platform";
import { invalidArgument, TaperError } from "./errors.js";
import { open, receive, type Source } from "./files.js";
import { Frame } from "./frame.js";
import { Instance, LEAST_MEMORY, MOST_MEMORY } from "./instance.js";
import { type MethodInfo, readMethods } from "./methods.js";
import { Model } from "./model.js";
import { compiledModule } from "./module.js";
import { requireKnown, wholeNumber } from "./options.js";
import type { Stream } from "./streams.js";

export interface LoadOptions {
  /** The most threads to compute on. A page that is not cross-origin isolated has one. */
  threads?: number;
  /** With "fp16", matmuls and convolutions may round their operands to 16 bits. */
  precision?: "fp32" | "fp16";
  /** The `.ptd` files with the program's external weights. */
  weights?: Source | readonly Source[];
  /** Of the model's random numbers. */
  seed?: number | bigint;
  /** Whether to verify the files' checksums. By default true. */
  verify?: boolean;
  /** In bytes, for the files, packed weights and all else. By default, and at most, 4 GiB. */
  memoryLimit?: number;
  /** A call fails if its loops make more iterations than this. */
  loopLimit?: number;
  /** Where the package's `.wasm` files are served, if not beside its script. */
  wasmFolder?: string | URL;
  /** Told how many bytes of the files have arrived, and of how many if that is known. */
  onProgress?: (loaded: number, total: number | undefined) => void;
  /** Makes loading throw the signal's reason. */
  signal?: AbortSignal;
}

// prettier-ignore
const OPTIONS = [
  "threads", "precision", "weights", "seed", "verify", "memoryLimit", "loopLimit", "wasmFolder",
  "onProgress", "signal",
] as const;

const PRECISIONS: readonly string[] = ["fp32", "fp16"];
const MOST_THREADS = 256;

function threadsToStart({ threads }: LoadOptions): number {
  const processors = platform.processors();
  // Of more than two, half are usually second threads of a core, or slow cores.
  const usual = processors <= 2 ? processors : Math.min(Math.ceil(processors / 2), 8);
  const wanted = threads === undefined ? usual : wholeNumber(threads, "threads", 1);
  return processors === 0 ? 1 : Math.min(wanted, MOST_THREADS);
}

function receiveAll(
  instance: Instance,
  streams: Stream[],
  { onProgress, signal }: LoadOptions,
): Promise<[number, number][]> {
  const total = streams.reduce((sum, { size }) => sum + (size || NaN), 0);
  let loaded = 0;
  const onChunk = (bytes: number): void => {
    signal?.throwIfAborted();
    loaded += bytes;
    onProgress?.(loaded, loaded <= total ? total : undefined);
  };
  return Promise.all(streams.map((stream) => receive(instance, stream, onChunk)));
}

function loadProgram(frame: Frame, files: number[][], names: string[], verify: boolean): number {
  const [program = [], ...weights] = files;
  const call = [frame.words(program), frame.words(weights.flat()), weights.length, Number(!verify)];
  try {
    return frame.results(1, "taper_program_load_from_memory", ...call)[0] ?? 0;
  } catch (error) {
    if (!(error instanceof TaperError)) throw error;
    const named = error.message.replace(
      /the program in memory|the weights in memory, number (\d+)/g,
      (text, index?: string) => names[index ? 1 + Number(index) : 0] ?? text,
    );
    throw new TaperError(error.kind, named, { cause: error.cause });
  }
}

/** The method that is compiled at once. Others are at their first call. */
function firstMethod(methods: MethodInfo[]): string {
  const names = methods.map((method) => method.name);
  return ["forward", "decode"].find((name) => names.includes(name)) ?? names[0] ?? "";
}

/** Loads an ExecuTorch program (`.pte`). */
export async function load(source: Source, options: LoadOptions = {}): Promise<Model> {
  requireKnown(options, OPTIONS);
  const { precision = "fp32", weights = [], verify = true, memoryLimit = MOST_MEMORY } = options;
  if (!PRECISIONS.includes(precision))
    throw invalidArgument(`the precision is '${precision}', and must be 'fp32' or 'fp16'`);
  const limit = Math.min(wholeNumber(memoryLimit, "memoryLimit", LEAST_MEMORY), MOST_MEMORY);
  const loops =
    options.loopLimit === undefined ? 0 : wholeNumber(options.loopLimit, "loopLimit", 1);
  const wantedThreads = threadsToStart(options);
  options.signal?.throwIfAborted();

  const downloads = new AbortController();
  const abort = (): void => downloads.abort();
  options.signal?.addEventListener("abort", abort);
  // The files, the WebAssembly and the threads all get ready at once.
  const opening = Promise.all([source, weights].flat().map((file) => open(file, downloads.signal)));
  const creating = compiledModule(options.wasmFolder).then((wasm) => Instance.create(wasm, limit));
  const starting = creating.then((instance) => instance.startThreads(wantedThreads));
  const receiving = Promise.all([creating, opening]).then(([instance, streams]) =>
    receiveAll(instance, streams, options),
  );
  try {
    const [instance, streams, threads, files] = await Promise.all([
      creating,
      opening,
      starting,
      receiving,
    ]);
    options.signal?.throwIfAborted();
    const model = Frame.during(instance, (frame) => {
      const names = streams.map((stream) => stream.name);
      const program = loadProgram(frame, files, names, verify);
      const methods = readMethods(frame, program);
      const settings = frame.words([
        ...[frame.text(firstMethod(methods)), 0, threads, PRECISIONS.indexOf(precision)],
        ...[loops % 2 ** 32, Math.floor(loops / 2 ** 32)],
      ]);
      const [session = 0] = frame.results(1, "taper_session_create", program, settings);
      return new Model({ instance, program, session, methods, threads });
    });
    if (options.seed !== undefined) model.seed(options.seed);
    return model;
  } catch (error) {
    abort();
    void Promise.all([creating, starting]).then(([instance]) => instance.dispose(), abort);
    options.signal?.throwIfAborted();
    throw error;
  } finally {
    options.signal?.removeEventListener("abort", abort);
  }
}
