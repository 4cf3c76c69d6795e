// What src/tools/inspect/comparison/json.cpp writes into the page.
import type { Inspection } from "../data";

export type Side = "before" | "after";
export type Both<T> = Record<Side, T>;
export const SIDES = ["before", "after"] as const;

export function both<T>(make: (side: Side) => T): Both<T> {
  return { before: make("before"), after: make("after") };
}

export interface Page extends Both<Inspection> {
  comparison: Comparison;
}

export interface Comparison {
  files: Both<string>;
  file_bytes: Both<number>;
  warnings: string[];
  methods: Method[];
}

export interface Method {
  name: string;
  /** The names of its graphs in the inspections. */
  graphs: Both<string>;
  runs: Both<number>;
  notes: string[];
  /** The layers and remainders add up to it. Its error is that of the outputs. */
  total: Row;
  layers: Layer[];
  remainders: Row[];
  /** Parents come first. */
  modules: Row[];
}

/** What is unknown is null. */
export interface Row {
  name: string;
  status: "both" | "added" | "removed";
  ms: Both<number | null> & { within_spread: boolean };
  weight_bytes: Both<number>;
  result_bytes: Both<number>;
  error: Both<number | "Infinity" | null>;
}

export interface Layer extends Row {
  module: string;
  operators: string;
  source: string;
  code: string;
  /** By name. The heaviest comes first. */
  nodes: Both<string[]>;
}
