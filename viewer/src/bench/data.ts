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

/** In milliseconds or bytes. */
export interface Figure {
  mean: number;
  deviation: number;
}

export interface Result {
  id: string;
  name: string;
  model: string;
  machine: string;
  figures: Partial<Record<Metric["key"], Figure>>;
  failure?: string;
}

export interface Commit {
  name: string;
  /** In seconds since 1970. */
  time?: number;
  entries: Result[];
}

/** All that names an entry but its model: how it is compiled and run, and where. */
export function engineOf({ name, model }: Result): string {
  return (name.startsWith(model) ? name.slice(model.length).trim() : "") || name;
}

export function groupBy<T>(items: readonly T[], key: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) entry(groups, key(item), () => []).push(item);
  return groups;
}

export function shortName({ name }: Commit): string {
  return name.replace(/^([0-9a-f]{7})[0-9a-f]{33,}/, "$1");
}

export function figureText({ mean, deviation }: Figure, metric: Metric): string {
  return metric.text(mean) + (deviation > 0 ? ` ± ${metric.text(deviation)}` : "");
}

/** Gives each engine the color that it has in every chart. */
export type Palette = (engine: string) => string;
