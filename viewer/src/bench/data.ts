// What src/tools/bench/results/report.cpp writes, and how the page groups it.
import { entry } from "../arrays";
import { byteText, timeText } from "../format";

export const METRICS = [
  { key: "latency", title: "Latency", text: timeText },
  { key: "load", title: "Load time", text: timeText },
  { key: "memory", title: "Peak memory", text: byteText },
  { key: "compile", title: "Compile time", text: timeText },
  { key: "size", title: "File size", text: byteText },
] as const;
export type Metric = (typeof METRICS)[number];

export interface Result {
  id: number;
  name: string;
  model: string;
  machine: string;
  /** In milliseconds or bytes. */
  figures: Partial<Record<Metric["key"], { value: number; deviation: number }>>;
  failure?: string;
}

/** A row of `taper bench compare`. */
export interface Change {
  id: number;
  verdict: string;
  /** Like the noise, a fraction of the base. It is absent without two figures, and null if infinite. */
  change?: number | null;
  noise?: number | null;
}

export interface Comparison {
  summary: string;
  warnings: string[];
  changes: Change[];
}

export interface Commit {
  name: string;
  /** In seconds since 1970. */
  time?: number;
  entries: Result[];
  /** With the commit before. */
  comparisons?: Record<Metric["key"], Comparison>;
}

export interface Report {
  threshold: number;
  commits: Commit[];
}

/** All that names an entry but its model: how it is compiled and run, and where. */
export function engineOf({ name, model }: Result): string {
  return (name.startsWith(model) ? name.slice(model.length).trim() : "") || name;
}

export function groupBy<T, K>(items: readonly T[], key: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) entry(groups, key(item), () => []).push(item);
  return groups;
}

export function byId<T extends { id: number }>(items: readonly T[] = []): Map<number, T> {
  return new Map(items.map((item) => [item.id, item]));
}

export function shortName({ name }: Commit): string {
  return name.replace(/^([0-9a-f]{7})[0-9a-f]{33,}/, "$1");
}

export function valueText(result: Result | undefined, metric: Metric): string {
  const figure = result?.figures[metric.key];
  if (figure) return metric.text(figure.value);
  return result?.failure === undefined ? "–" : "failed";
}
