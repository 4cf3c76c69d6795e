const SIGNIFICANT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const PADDED = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});
const WHOLE = new Intl.NumberFormat("en");

export function timeText(milliseconds: number): string {
  if (milliseconds === 0) return "0";
  if (milliseconds < 0.9995) return `${PADDED.format(milliseconds * 1000)} µs`;
  if (milliseconds < 999.5) return `${PADDED.format(milliseconds)} ms`;
  return `${PADDED.format(milliseconds / 1000)} s`;
}

export function byteText(bytes: number): string {
  if (bytes < 2 ** 10) return `${Math.round(bytes)} B`;
  if (bytes < 2 ** 20) return `${(bytes / 2 ** 10).toFixed(1)} KiB`;
  if (bytes < 2 ** 30) return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  return `${(bytes / 2 ** 30).toFixed(2)} GiB`;
}

/** JSON has no infinity, so the largest number stands for it. */
export function numberText(value: number): string {
  const size = Math.abs(value);
  if (size === Number.MAX_VALUE) return "∞";
  const isPlain = size === 0 || (size >= 1e-3 && size < 1e6);
  return isPlain ? SIGNIFICANT.format(value) : value.toExponential(1);
}

export function wholeText(count: number): string {
  return WHOLE.format(count);
}

export function countText(count: number, noun: string): string {
  return `${wholeText(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function shareText(part: number, whole: number): string {
  return whole > 0 ? `${((100 * part) / whole).toFixed(1)}%` : "";
}

/** "aten::add.out" and "aten.add.Tensor" are both "add". */
export function shortOp(op: string): string {
  return (/^[\w.]+::(\w+)/.exec(op) ?? /(\w+)\.\w+$/.exec(op))?.[1] ?? op;
}

/** "float32[1, 3]" is "1×3". Types without sizes stay as they are. */
export function shortType(type: string): string {
  if (type === "unknown") return "";
  return /^\w+\[(.+)\]$/.exec(type)?.[1]?.replaceAll(", ", "×") ?? type;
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
