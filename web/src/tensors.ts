// Tensors as the C API has them.
import {
  countOf,
  type DType,
  DTYPES,
  isHalf,
  partsOf,
  STORAGE,
  type TypedArray,
} from "./dtypes.js";
import type { Frame } from "./frame.js";
import type { Instance } from "./instance.js";

/** The size of a `taper_tensor`. native/support.cpp checks the sizes of all these structures. */
export const TENSOR_WORDS = 5;

/** A tensor in an instance's memory. */
export interface Stored {
  dtype: DType;
  shape: number[];
  address: number;
}

/** A typed array of its own, which also has the tensor's shape. */
export type Output<Elements extends TypedArray = TypedArray> = Elements & {
  readonly shape: readonly number[];
};

export function dtypeAt(index: number): DType {
  const dtype = DTYPES[index];
  if (!dtype) throw new RangeError(`${index} is no dtype`);
  return dtype;
}

export function byteCount(dtype: DType, shape: readonly number[]): number {
  return countOf(shape) * partsOf(dtype) * STORAGE[dtype].BYTES_PER_ELEMENT;
}

/** The fields of a `taper_tensor`. */
export function describe(frame: Frame, { dtype, shape, address }: Stored): number[] {
  return [DTYPES.indexOf(dtype), shape.length, frame.integers(shape), 0, address];
}

export function tensorAt(instance: Instance, tensor: number): Stored {
  const [dtype = 0, rank = 0, shape = 0, , address = 0] = instance.words(tensor, TENSOR_WORDS);
  return { dtype: dtypeAt(dtype), shape: instance.integers(shape, rank), address };
}

/** Takes what `convert` gave. */
export function store(frame: Frame, values: TypedArray, dtype: DType, shape: number[]): Stored {
  const address = frame.copy(values);
  if (!isHalf(dtype) || values.BYTES_PER_ELEMENT === 2) return { dtype, shape, address };
  const halves = frame.allocate(2 * values.length);
  frame.instance.invoke("taper_web_narrow", address, values.length, DTYPES.indexOf(dtype), halves);
  return { dtype, shape, address: halves };
}

/** A copy. 16-bit floats become float32, which every engine has an array for. */
export function read(frame: Frame, { dtype, shape, address }: Stored): Output {
  if (isHalf(dtype)) {
    const floats = frame.allocate(byteCount("float32", shape));
    frame.instance.invoke(
      "taper_web_widen",
      address,
      countOf(shape),
      DTYPES.indexOf(dtype),
      floats,
    );
    return read(frame, { dtype: "float32", shape, address: floats });
  }
  const { buffer } = frame.instance.bytes(address, byteCount(dtype, shape)).slice();
  return Object.defineProperty(new STORAGE[dtype](buffer), "shape", { value: shape }) as Output;
}
