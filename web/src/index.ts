/// <reference lib="esnext.disposable" preserve="true" />
export type { DType, TypedArray } from "./dtypes.js";
export { type ErrorKind, TaperError } from "./errors.js";
export type { Source } from "./files.js";
export type {
  FinishReason,
  GenerateOptions,
  Generation,
  GeneratorInfo,
  Tokens,
} from "./generation.js";
export type { Input, Inputs } from "./inputs.js";
export { load, type LoadOptions } from "./load.js";
export type { InputInfo, MethodInfo, TensorInfo } from "./methods.js";
export type { Model, Outputs } from "./model.js";
export type { Snapshot } from "./state.js";
export type { Output } from "./tensors.js";
