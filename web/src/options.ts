// Checks of the options that callers without TypeScript may get wrong.
import { invalidArgument } from "./errors.js";

/** A misspelt option would otherwise be ignored. */
export function requireKnown<Options extends object>(
  options: Options,
  known: readonly (keyof Options & string)[],
): void {
  const unknown = Object.keys(options).find((key) => !(known as readonly string[]).includes(key));
  if (unknown !== undefined)
    throw invalidArgument(`there is no option '${unknown}'`, `there are: ${known.join(", ")}`);
}

export function wholeNumber(value: number, name: string, least: number): number {
  if (Number.isSafeInteger(value) && value >= least) return value;
  throw invalidArgument(`${name} is ${value}, and must be a whole number from ${least} up`);
}

export function toSeed(seed: number | bigint): bigint {
  if (typeof seed !== "bigint") return BigInt(wholeNumber(seed, "the seed", 0));
  if (seed === BigInt.asUintN(64, seed)) return seed;
  throw invalidArgument(`the seed is ${String(seed)}, and must be from 0 to 2**64 - 1`);
}
