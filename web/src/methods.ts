// What a program says of its methods.
import type { DType } from "./dtypes.js";
import type { Frame } from "./frame.js";
import { dtypeAt, read } from "./tensors.js";

export interface TensorInfo {
  readonly name: string;
  readonly dtype: DType;
  /** The largest size of each dimension, or Infinity where there is no limit. */
  readonly shape: readonly number[];
}

export interface InputInfo extends TensorInfo {
  /** The dimensions that can have more than one size. */
  readonly dynamic: readonly number[];
  /** For a Python number that export baked into the graph: its value. A call may leave it out. */
  readonly baked?: number | bigint;
}

export interface MethodInfo {
  readonly name: string;
  readonly inputs: readonly InputInfo[];
  /** The new values of inputs that the model mutates, and then its results. */
  readonly outputs: readonly TensorInfo[];
}

const METHOD_WORDS = 5;
const TENSOR_INFO_WORDS = 4;
const INPUT_DETAILS_WORDS = 2;

export function readMethods(frame: Frame, program: number): MethodInfo[] {
  const { instance } = frame;
  const records = (address: number, count: number, words: number): number[][] =>
    Array.from({ length: count }, (_, k) => instance.words(address + 4 * words * k, words));

  const tensors = (address: number, count: number): TensorInfo[] =>
    records(address, count, TENSOR_INFO_WORDS).map(
      ([name = 0, dtype = 0, rank = 0, shape = 0]) => ({
        name: instance.text(name),
        dtype: dtypeAt(dtype),
        shape: instance.integers(shape, rank).map((size) => (size < 2 ** 63 ? size : Infinity)),
      }),
    );

  const withDetails = (method: number, input: TensorInfo, index: number): InputInfo => {
    const call = ["taper_program_input", program, method, index] as const;
    const [bits = 0, address = 0] = frame.structure(INPUT_DETAILS_WORDS, ...call);
    const dynamic = [...input.shape.keys()].filter((axis) => (bits >> axis) & 1);
    if (address === 0) return { ...input, dynamic };
    return { ...input, dynamic, baked: read(frame, { dtype: input.dtype, shape: [], address })[0] };
  };

  const [methods = 0, count = 0] = frame.results(2, "taper_program_methods", program);
  return records(methods, count, METHOD_WORDS).map(
    ([name = 0, inputCount = 0, inputs = 0, outputCount = 0, outputs = 0]) => ({
      name: instance.text(name),
      inputs: tensors(inputs, inputCount).map((input, k) => withDetails(name, input, k)),
      outputs: tensors(outputs, outputCount),
    }),
  );
}
