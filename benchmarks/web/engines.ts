// The page's side of the race: how each engine loads a model and calls it.
import type * as Taper from "taper-pte";

type Elements = Float32Array | BigInt64Array;

interface Tensor {
  dtype: string;
  shape: number[];
  data: Elements;
}

/** Gives the first output. It copies the inputs in and that out, as an application would. */
type Call = () => Promise<ArrayLike<number>>;
type Loader = (url: string, inputs: Tensor[], threads: number) => Promise<Call>;

interface Ort {
  env: { wasm: { numThreads: number } };
  Tensor: new (dtype: string, data: Elements, shape: number[]) => unknown;
  InferenceSession: {
    create(url: string, options: object): Promise<OrtSession>;
  };
}

interface OrtSession {
  inputNames: string[];
  run(inputs: object): Promise<Record<string, { data: Float32Array }>>;
}

interface LiteRt {
  Tensor: new (data: Float32Array | Int32Array, shape: number[]) => LiteRtTensor;
  loadLiteRt(folder: string, options: object): Promise<unknown>;
  loadAndCompile(
    model: Uint8Array,
    options: object,
  ): Promise<{ run(inputs: LiteRtTensor[]): Promise<LiteRtTensor[]> }>;
}

interface LiteRtTensor {
  toTypedArray(): Float32Array;
  delete(): void;
}

/** Only the race installs the peers, so the compiler must not look for them. */
const importUrl = <Module>(url: string): Promise<Module> => import(url) as Promise<Module>;

const fetchBytes = async (url: string): Promise<ArrayBuffer> => (await fetch(url)).arrayBuffer();

function taper(precision: "fp32" | "fp16"): Loader {
  return async (url, inputs, threads) => {
    const { load } = await importUrl<typeof Taper>("/taper/index.js");
    const model = await load(url, { threads, precision });
    if (model.threads !== threads) throw new Error(`it has ${model.threads} threads`);
    return async () => [...(await model.run(inputs))][0] as Float32Array;
  };
}

const onnxruntime: Loader = async (url, inputs, threads) => {
  const ort = await importUrl<Ort>("/peers/onnxruntime-web/dist/ort.wasm.bundle.min.mjs");
  ort.env.wasm.numThreads = threads;
  const options = { executionProviders: ["wasm"], graphOptimizationLevel: "all" };
  const session = await ort.InferenceSession.create(url, options);
  const tensors = inputs.map(({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape));
  const feeds = Object.fromEntries(session.inputNames.map((name, k) => [name, tensors[k]]));
  return async () => Object.values(await session.run(feeds))[0]?.data ?? [];
};

const litert: Loader = async (url, inputs, threads) => {
  const lite = await importUrl<LiteRt>("/peers/@litertjs/core/dist/index.js");
  const [bytes] = await Promise.all([
    fetchBytes(url),
    lite.loadLiteRt("/peers/@litertjs/core/wasm/", { threads: threads > 1 }),
  ]);
  const options = { accelerator: "wasm", cpuOptions: { numThreads: threads } };
  const model = await lite.loadAndCompile(new Uint8Array(bytes), options);
  const narrowed = inputs.map(({ data, shape }) => ({
    data: data instanceof Float32Array ? data : Int32Array.from(data, Number),
    shape,
  }));
  return async () => {
    const tensors = narrowed.map(({ data, shape }) => new lite.Tensor(data, shape));
    const outputs = await model.run(tensors);
    const result = outputs[0]?.toTypedArray() ?? [];
    for (const tensor of [...tensors, ...outputs]) tensor.delete();
    return result;
  };
};

/** Each with the suffix of the file that it runs. */
export const ENGINES = {
  taper: { file: "pte", load: taper("fp32") },
  onnxruntime: { file: "onnx", load: onnxruntime },
  litert: { file: "tflite", load: litert },
  "taper-fp16": { file: "pte", load: taper("fp16") },
  "taper-int8": { file: "int8.pte", load: taper("fp32") },
  "onnxruntime-int8": { file: "int8.onnx", load: onnxruntime },
};

export interface Heat {
  engine: keyof typeof ENGINES;
  model: string;
  threads: number;
  seconds: number;
}

export interface Timing {
  /** From before the engine's import. All times are in milliseconds. */
  firstResult: number;
  calls: number[];
  /** The norm of the difference from PyTorch's output, as a share of that output's norm. */
  error: number;
}

async function fetchTensor(stored: Tensor & { file: string }): Promise<Tensor> {
  const bytes = await fetchBytes(`/models/${stored.file}`);
  const data = stored.dtype === "int64" ? new BigInt64Array(bytes) : new Float32Array(bytes);
  return { dtype: stored.dtype, shape: stored.shape, data };
}

function errorOf(actual: ArrayLike<number>, expected: Float32Array): number {
  let [difference, norm] = [0, 0];
  for (const [k, value] of expected.entries()) {
    difference += ((actual[k] ?? NaN) - value) ** 2;
    norm += value ** 2;
  }
  return actual.length === expected.length ? Math.sqrt(difference / norm) : NaN;
}

async function timeCalls(call: Call, least: number, seconds: number): Promise<number[]> {
  const times = [];
  const end = performance.now() + 1000 * seconds;
  while (times.length < least || performance.now() < end) {
    const start = performance.now();
    await call();
    times.push(performance.now() - start);
  }
  return times;
}

export async function time({ engine, model, threads, seconds }: Heat): Promise<Timing> {
  type Stored = Parameters<typeof fetchTensor>[0];
  const response = await fetch(`/models/${model}.json`);
  const described = (await response.json()) as { inputs: Stored[]; expected: Stored };
  const inputs = await Promise.all(described.inputs.map(fetchTensor));

  const start = performance.now();
  const { file, load } = ENGINES[engine];
  const call = await load(`/models/${model}.${file}`, inputs, threads);
  await call();
  const firstResult = performance.now() - start;

  // The browser optimizes a function only once it has been hot.
  await timeCalls(call, 1, seconds);
  const calls = await timeCalls(call, 2, seconds);
  const expected = await fetchTensor(described.expected);
  return { firstResult, calls, error: errorOf(await call(), expected.data as Float32Array) };
}
