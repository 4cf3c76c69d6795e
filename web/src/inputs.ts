// Matches what a caller passes to a method's inputs. The runtime then checks the shapes.
import { convert, countOf, partsOf } from "./dtypes.js";
import { invalidArgument, typeOf } from "./errors.js";
import type { Frame } from "./frame.js";
import type { InputInfo, MethodInfo } from "./methods.js";
import { store, type Stored } from "./tensors.js";

type Scalar = number | bigint | boolean;
type Nested = readonly (Scalar | Nested)[];
type Elements = ArrayLike<number> | ArrayLike<bigint> | Nested;

/** Flat elements need a shape only if more than one of the input's dimensions is dynamic. */
export type Input = Scalar | Elements | { data: Elements; shape: readonly number[] };

/** By name or in order. A method's only input may also be given as a bare typed array. */
export type Inputs = Readonly<Record<string, Input>> | readonly Input[] | ArrayBufferView;

/** Such as "float32[?, 3]". */
function typeOfInput({ dtype, shape, dynamic }: InputInfo): string {
  return `${dtype}[${shape.map((size, axis) => (dynamic.includes(axis) ? "?" : size)).join(", ")}]`;
}

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}

/** The value of each input, in order. */
function arrange(method: MethodInfo, inputs: unknown): unknown[] {
  const refuse = (fault: string): never => {
    const all = method.inputs.map((input) => `${input.name}: ${typeOfInput(input)}`);
    throw invalidArgument(fault, `'${method.name}' takes ${all.join(", ") || "none"}`);
  };
  if (typeof inputs !== "object" || inputs === null)
    return refuse(`the inputs must be an object or an array, but got ${typeOf(inputs)}`);

  let values: unknown[];
  if (isList(inputs)) {
    values = Array.isArray(inputs) ? inputs : [inputs];
    if (values.length > method.inputs.length) refuse(`got ${values.length} inputs`);
  } else {
    const named = new Map(Object.entries(inputs));
    for (const name of named.keys()) {
      if (!method.inputs.some((input) => input.name === name))
        refuse(`there is no input '${name}'`);
    }
    values = method.inputs.map((input): unknown => named.get(input.name));
  }
  return method.inputs.map(
    (input, k) => values[k] ?? input.baked ?? refuse(`input '${input.name}' is missing`),
  );
}

/** Gives the elements of nested lists, and their shape. */
function flatten(lists: ArrayLike<unknown>, label: string): [ArrayLike<unknown>, number[]] {
  const shape = [lists.length];
  let level = lists;
  for (let first = level[0]; isList(first); first = level[0]) {
    const { length } = first;
    shape.push(length);
    level = Array.from(level).flatMap((row) => {
      if (isList(row) && row.length === length) return Array.from(row);
      throw invalidArgument(`the rows of ${label} differ in length`, "pad them");
    });
  }
  return [level, shape];
}

function inferShape(input: InputInfo, count: number, label: string): number[] {
  const help = "pass it as { data, shape }";
  if (input.dynamic.length > 1)
    throw invalidArgument(`${label} is ${typeOfInput(input)}, so its shape is ambiguous`, help);
  const others = countOf(input.shape.filter((_, axis) => !input.dynamic.includes(axis)));
  const isDynamic = input.dynamic.length > 0;
  if (isDynamic ? count % others !== 0 : count !== others) {
    const wanted = `${isDynamic ? "a multiple of " : ""}${others}`;
    throw invalidArgument(
      `${label} has ${count} elements, but ${typeOfInput(input)} has ${wanted}`,
    );
  }
  return input.shape.map((size, axis) => (input.dynamic.includes(axis) ? count / others : size));
}

export function checkedShape(shape: unknown, count: number, label: string): number[] {
  const sizes = isList(shape) ? Array.from(shape) : [NaN];
  if (!sizes.every((size): size is number => Number.isSafeInteger(size) && Number(size) >= 0))
    throw invalidArgument(`the shape of ${label} must be an array of whole numbers`);
  if (countOf(sizes) !== count) {
    throw invalidArgument(
      `${label} has ${count} elements, but its shape [${sizes.join(", ")}] has ${countOf(sizes)}`,
    );
  }
  return sizes;
}

function storeInput(frame: Frame, input: InputInfo, value: unknown): Stored {
  const label = `input '${input.name}'`;
  const isObject = typeof value === "object";
  const given = (isObject ? value : { data: [value] }) as { data?: unknown; shape?: unknown };
  const data = isList(value) ? value : given.data;
  if (!isList(data)) {
    const help = "pass a typed array, an array, a number or { data, shape }";
    throw invalidArgument(`${label} is ${typeOf(value)}`, help);
  }
  const [flat, nesting] = flatten(data, label);
  const elements = convert(flat, input.dtype, label);
  const count = elements.length / partsOf(input.dtype);
  const stated = given.shape ?? (nesting.length > 1 ? nesting : undefined);
  const shape = stated ? checkedShape(stated, count, label) : inferShape(input, count, label);
  return store(frame, elements, input.dtype, shape);
}

export function storeInputs(frame: Frame, method: MethodInfo, inputs: Inputs): Stored[] {
  const values = arrange(method, inputs);
  return method.inputs.map((input, k) => storeInput(frame, input, values[k]));
}
