// What src/tools/inspect/page.cpp writes into the page. Times are in milliseconds, and
// nodes and texts are named by their positions.

export interface Inspection {
  runName: string;
  format: string;
  warnings: string[];
  graphs: Graph[];
  file: Share;
}

/** A part of the file. Its own parts, if it has any, add up to it. */
export interface Share {
  name: string;
  bytes: number;
  parts: Share[];
}

export interface Graph {
  name: string;
  /** In order of execution. */
  nodes: Node[];
  texts: string[];
  arenas: Arena[];
  byType: Summary[];
  byModule: Summary[];
  /** The sizes that vary between calls, by the names that types give them. */
  symbols: SizeSymbol[];
  /** What `taper check` concluded. If no node is marked as wrong, the text says why. */
  verdict: { isRight: boolean; text: string } | null;
  /** That of a typical call. The nodes' `time` and `timeBetweenNodes` add up to it. */
  time: number;
  timeBetweenNodes: number;
  /** The times of whole calls. */
  times: Statistics;
  /** Some of the calls, fastest first. */
  runs: Run[];
}

export interface SizeSymbol {
  name: string;
  min: number;
  max: number | null;
}

/** A number that JSON might not hold, such as "-inf", "nan" or "9007199254740993". */
export type Exact = string;

export type Kind =
  "input" | "constant" | "state" | "call" | "delegate" | "control" | "body" | "output";
export type Field = [name: number, text: number];
export type Origin = [op: number, file: number, line: number, code: number, module: number];
export type Value = [node: number, result: number];

export interface Node {
  kind: Kind;
  name: string;
  op: string;
  /** The operator without its namespace and overload. */
  title: string;
  module: string;
  operands: Value[];
  results: Result[];
  arguments: Field[];
  metadata: Field[];
  origins: Origin[];
  /** The delegate, branch or loop that holds it. */
  parent?: number;
  /** The states that it gives new values. */
  writes?: number[];
  instruction?: number;
  debugHandle?: number;
  /** The times of a node that holds others are only what they leave unexplained. */
  times?: Statistics;
  /** Its part of a typical call. */
  time?: number;
  engine?: string;
  kernel?: string;
  flops?: number;
  bytesMoved?: number;
  error?: Exact;
  isFirstWrong?: boolean;
}

export interface Result {
  type: string;
  bytes: number;
  spread?: Spread;
}

/** Of a tensor that has elements. NaNs are counted and left out, unless there is nothing else. */
export interface Spread {
  count: number;
  min: Exact;
  max: Exact;
  mean: Exact;
  deviation: Exact;
  zeros: number;
  nans: number;
  infinities: number;
}

export interface Statistics {
  count: number;
  mean: number;
  min: number;
  p10: number;
  p90: number;
  max: number;
}

export interface Summary {
  name: string;
  nodes: number[];
  /** Over its nodes' times. */
  times: Statistics;
  time: number;
}

export interface Arena {
  name: string;
  bytes: number;
  allocations: { value: Value; lastUse: number; offset: number; bytes: number }[];
}

export interface Run {
  /** Counted from 1, among all the calls. */
  number: number;
  time: number;
  /** By start. A depth of 0 is the call, 1 an instruction, 2 in a delegate and 3 on its device. */
  spans: [name: string, node: number, depth: number, start: number, time: number][];
}
