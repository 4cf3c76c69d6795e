import type { Exact, SizeSymbol } from "./data";

const PADDED = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});
const WHOLE = new Intl.NumberFormat("en");

export function timeText(milliseconds: number): string {
  const size = Math.abs(milliseconds);
  if (size === 0) return "0";
  if (size < 0.0009995) return `${PADDED.format(milliseconds * 1e6)} ns`;
  if (size < 0.9995) return `${PADDED.format(milliseconds * 1000)} µs`;
  if (size < 999.5) return `${PADDED.format(milliseconds)} ms`;
  return `${PADDED.format(milliseconds / 1000)} s`;
}

export function byteText(bytes: number): string {
  const size = Math.abs(bytes);
  if (size < 2 ** 10) return `${Math.round(bytes)} B`;
  if (size < 2 ** 20) return `${(bytes / 2 ** 10).toFixed(1)} KiB`;
  if (size < 2 ** 30) return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  return `${(bytes / 2 ** 30).toFixed(2)} GiB`;
}

export function numberOf(exact: Exact): number {
  return Number(exact.replace("inf", "Infinity"));
}

/**
 * Three digits, or all that come before the point. Only a number that was rounded ends in zeros
 * after the point, so 0.9999 is "1.00" and 1 is "1".
 */
export function numberText(value: number): string {
  if (!Number.isFinite(value)) return `${value}`.replace("Infinity", "inf");
  const size = Math.abs(value);
  const isExact = Number(value.toPrecision(3)) === value;
  if (size >= 1e6 || (size > 0 && size < 1e-3)) return value.toExponential(isExact ? undefined : 2);
  if (size >= 1000) return wholeText(Math.round(value));
  return isExact ? `${value}` : value.toPrecision(size < 999.5 ? 3 : 4);
}

export function wholeText(count: number | bigint): string {
  return WHOLE.format(count);
}

export function countText(count: number, noun: string): string {
  return `${wholeText(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Only nothing is "0.0%", and only all is "100.0%". */
export function shareText(part: number, whole: number): string {
  if (!(whole > 0)) return "";
  const percent = (100 * part) / whole;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return percent >= 99.95 && percent < 100 - 1e-6 ? ">99.9%" : `${percent.toFixed(1)}%`;
}

/** Such as "2 to 32". */
export function rangeText({ min, max }: SizeSymbol): string {
  return max === null ? `${wholeText(min)} or more` : `${wholeText(min)} to ${wholeText(max)}`;
}

/** Such as "n: 2 to 32". */
export function symbolsText(symbols: readonly SizeSymbol[]): string {
  return symbols.map((symbol) => `${symbol.name}: ${rangeText(symbol)}`).join(", ");
}

/** "float32[1, 3]" is "1×3". Types without sizes stay as they are. */
export function shortType(type: string): string {
  if (type === "unknown") return "";
  return /^\w+\[(.+)\]$/.exec(type)?.[1]?.replace(/, (?![^(]*\))/g, "×") ?? type;
}

/** A module's path from one above it. A number alone says little, so it keeps the name before it. */
export function relativeModule(path: string, outer: string): string {
  if (!`${path}.`.startsWith(`${outer}.`)) return path;
  const rest = path.slice(outer.length + 1);
  return /^\d/.test(rest) ? path.slice(outer.lastIndexOf(".") + 1) : rest;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}
