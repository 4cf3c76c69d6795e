// PyTorch's element types, and how JavaScript's arrays become them.
import { invalidArgument, typeOf } from "./errors.js";

/** The array that holds the bytes of each, in the order of `taper_dtype`. */
export const STORAGE = {
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
  complex128: Float64Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float8_e4m3fn: Uint8Array,
  float8_e5m2: Uint8Array,
  float8_e4m3fnuz: Uint8Array,
  float8_e5m2fnuz: Uint8Array,
} as const;

export type DType = keyof typeof STORAGE;
export const DTYPES = Object.keys(STORAGE) as DType[];

export type TypedArray =
  | Uint8Array
  | Int8Array
  | Uint16Array
  | Int16Array
  | Uint32Array
  | Int32Array
  | BigInt64Array
  | Float32Array
  | Float64Array;

export function isHalf(dtype: DType): boolean {
  return dtype === "float16" || dtype === "bfloat16";
}

/** How many of an array's items make one element. */
export function partsOf(dtype: DType): number {
  return dtype.startsWith("complex") ? 2 : 1;
}

export function countOf(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}

/**
 * The values in the storage of `dtype`, or for 16-bit floats perhaps as float32. Floats may be
 * rounded, but no integer changes, and neither kind of array passes for the other.
 */
export function convert(values: ArrayLike<unknown>, dtype: DType, label: string): TypedArray {
  // Unlike `instanceof`, this knows the arrays of other frames, and needs no Float16Array to exist.
  const given = ArrayBuffer.isView(values) ? typeOf(values).replace(/^an? |Clamped/g, "") : "Array";
  if (given === STORAGE[dtype].name && dtype !== "bool") return values as TypedArray;

  const wantsFloats = /float|complex/.test(dtype);
  const refusal = `${label} is ${typeOf(values)}, but ${dtype} is expected`;
  if (dtype.startsWith("float8")) throw invalidArgument(refusal, "pass its bits in a Uint8Array");
  if (given !== "Array" && given.startsWith("Float") !== wantsFloats) {
    const help = wantsFloats
      ? "make a Float32Array of it, scaled and ordered as the model's inputs were in training"
      : "pass an array of integers";
    throw invalidArgument(refusal, help);
  }
  if (wantsFloats && given !== "Array") {
    if (given === "Float32Array" && isHalf(dtype)) return values as Float32Array;
    return new (floatsFor(dtype))(values as ArrayLike<number>);
  }

  const converted = new (wantsFloats ? floatsFor(dtype) : STORAGE[dtype])(values.length);
  for (let k = 0; k < values.length; ++k) {
    const value =
      dtype === "bool" && typeof values[k] === "boolean" ? Number(values[k]) : values[k];
    if (
      !(wantsFloats ? storeFloat(converted, k, value) : storeInteger(converted, k, value, dtype))
    ) {
      const shown = ["number", "bigint"].includes(typeof value) ? String(value) : typeOf(value);
      throw invalidArgument(`${label} has ${shown} at index ${k}, which is no ${dtype}`);
    }
  }
  return converted;
}

function floatsFor(dtype: DType): typeof Float32Array | typeof Float64Array {
  return STORAGE[dtype] === Float64Array ? Float64Array : Float32Array;
}

function storeFloat(array: TypedArray, index: number, value: unknown): boolean {
  if (typeof value === "number") array[index] = value;
  return typeof value === "number";
}

function storeInteger(array: TypedArray, index: number, value: unknown, dtype: DType): boolean {
  if (typeof value !== "bigint" && !Number.isSafeInteger(value)) return false;
  const exact = dtype === "int64" ? BigInt(value as number | bigint) : Number(value);
  array[index] = exact;
  return array[index] === exact && (dtype !== "bool" || exact <= 1);
}
