// How the statistics of a constant's elements read, for each kind of element.
import type { Exact, Result } from "./data";
import { numberOf, numberText, wholeText } from "./format";

export type Statistic = "min" | "mean" | "max";

/** With all its digits. */
function elementText(type: string, element: Exact): string {
  if (type.startsWith("bool")) return element === "0" ? "False" : "True";
  if (!isFloating(type)) return wholeText(BigInt(element));
  return Number.isFinite(numberOf(element)) ? element : numberText(numberOf(element));
}

function isFloating(type: string): boolean {
  return /^(b?float|complex)/.test(type);
}

/** Integers are never rounded. The least and the greatest float are if `isBrief`. */
export function statisticText({ type, spread }: Result, name: Statistic, isBrief = false): string {
  if (!spread) return "";
  const isElement = name !== "mean" || spread.min === spread.max;
  if (isElement && !(isBrief && isFloating(type))) {
    return elementText(type, name === "max" ? spread.max : spread.min);
  }
  return numberText(numberOf(isElement && name === "mean" ? spread.min : spread[name]));
}

/** What the statistics do not tell, such as "3 of 8 infinite". */
export function remarkOn({ type, spread }: Result): string {
  if (!spread) return /[[ ]0[,\]]/.test(type) ? "empty" : "";
  const { count, zeros, nans, infinities } = spread;
  const some = (part: number, what: string) =>
    part > 0 && `${wholeText(part)} of ${wholeText(count)} ${what}`;
  const remarks = [
    type.startsWith("complex") && "of real and imaginary parts",
    type.startsWith("bool") && some(count - zeros, "True"),
    some(nans, "NaN"),
    some(infinities, "infinite"),
  ];
  return remarks.filter(Boolean).join(", ");
}
