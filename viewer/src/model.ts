// A graph of the page's data, with its nodes linked and their costs worked out.
import { at, most, sum, unique } from "./arrays";
import type * as data from "./data";
import { baseName, numberOf } from "./format";

/** A call in the user's model. */
export interface Origin {
  op: string;
  file: string;
  line: number;
  code: string;
  module: string;
}

export class Node {
  readonly producers: Node[] = [];
  readonly consumers: Node[] = [];
  /** The nodes that a delegate, branch or loop holds directly. */
  readonly held: Node[] = [];
  /** The states that it gives new values and, for a state, the nodes that do so. */
  readonly writes: Node[] = [];
  readonly writers: Node[] = [];
  /** What ran it or, if no run says, what the program hands it to. */
  engine = "";

  constructor(
    readonly index: number,
    readonly data: data.Node,
    readonly origins: Origin[],
    readonly holder: Node | undefined,
  ) {}

  get title(): string {
    return this.data.title || this.data.name;
  }

  get isOperator(): boolean {
    return ["call", "delegate", "control"].includes(this.data.kind);
  }

  /** Its part of a typical call, without that of the nodes that it holds. */
  get time(): number {
    return this.data.time ?? 0;
  }

  /** Its own error, which may be infinite or NaN. */
  get error(): number | undefined {
    return this.data.error === undefined ? undefined : numberOf(this.data.error);
  }

  /** The number of recorded calls in which it, or anything that it holds, ran. */
  get runCount(): number {
    return most(this.held, (node) => node.runCount, this.data.times?.count);
  }

  /** Whether it is a body that the runs passed by. Some time a branch whole, and cannot tell. */
  get neverRan(): boolean {
    if (this.holder?.neverRan) return true;
    if (this.data.kind !== "body" || this.held.length === 0 || this.runCount > 0) return false;
    return (
      this.holder?.held.some((other) => other.data.kind === "body" && other.runCount > 0) ?? false
    );
  }

  /** Whether it is a branch, which runs one of its bodies. */
  get isBranch(): boolean {
    return this.data.kind === "control" && this.title === "cond";
  }

  get isJump(): boolean {
    return this.data.kind === "control" && this.title === "jump_if_false";
  }

  get resultBytes(): number {
    return sum(this.data.results, (result) => result.bytes);
  }

  /** Whether it ran in a kernel whose time has gone to another node. */
  get isFused(): boolean {
    return this.data.kernel !== undefined && this.data.times?.max === 0;
  }

  /** What it gives or, for an output, what it is given. */
  get value(): data.Result | undefined {
    if (this.data.kind !== "output") return this.data.results[0];
    return this.producers[0]?.data.results[this.data.operands[0]?.[1] ?? 0];
  }

  get place(): string {
    return placeOf(this.origins[0]);
  }

  /** Itself, and all that it holds at any depth. */
  withHeld(): Node[] {
    return [this, ...this.held.flatMap((node) => node.withHeld())];
  }
}

export class Model {
  readonly nodes: Node[] = [];
  readonly operators: Node[];
  /** That of a typical call, of which shares are taken. */
  readonly time: number;
  readonly engines: string[];
  readonly hasTimes: boolean;
  readonly hasErrors: boolean;
  /** The first node that `taper check` found wrong by its own fault. */
  readonly firstWrong: Node | undefined;

  constructor(readonly data: data.Graph) {
    for (const [index, stored] of data.nodes.entries()) {
      const origins = stored.origins.map(([op, file, line, code, module]) => ({
        op: this.text(op),
        file: this.text(file),
        line,
        code: this.text(code),
        module: this.text(module),
      }));
      const node = new Node(index, stored, origins, this.nodes[stored.parent ?? -1]);
      node.holder?.held.push(node);
      this.nodes.push(node);
    }
    for (const node of this.nodes) {
      for (const producer of this.nodesAt(unique(node.data.operands.map(([index]) => index)))) {
        node.producers.push(producer);
        producer.consumers.push(node);
      }
      for (const state of this.nodesAt(node.data.writes ?? [])) {
        node.writes.push(state);
        state.writers.push(node);
      }
    }
    this.operators = this.nodes.filter((node) => node.isOperator);
    // Where the runs name engines, a node without one was folded away.
    const otherwise = data.nodes.some((node) => node.engine) ? "" : "not delegated";
    for (const node of this.operators) node.engine = engineOf(node) ?? otherwise;
    this.engines = unique(this.operators.map((node) => node.engine)).filter(Boolean);
    this.time = data.time;
    this.hasTimes = data.nodes.some((node) => node.times);
    this.hasErrors = data.nodes.some((node) => node.error !== undefined);
    this.firstWrong = this.nodes.find((node) => node.data.isFirstWrong);
  }

  text(index: number): string {
    return at(this.data.texts, index);
  }

  /** The dynamic sizes that these types name. */
  symbolsIn(types: readonly (string | undefined)[]): data.SizeSymbol[] {
    const words = types.flatMap((type) => type?.match(/\w+/g) ?? []);
    return this.data.symbols.filter((symbol) => words.includes(symbol.name));
  }

  nodesAt(indices: readonly number[]): Node[] {
    return indices.map((index) => at(this.nodes, index));
  }
}

function engineOf({ data, holder, held }: Node): string | undefined {
  if (data.kind !== "delegate") {
    const outer = holder?.data.kind === "body" ? holder.holder : holder;
    return data.engine ?? outer?.engine;
  }
  return data.engine ?? held.find((node) => node.data.engine)?.data.engine ?? data.op;
}

/** Such as "resnet.py:92". */
export function placeOf(origin: Origin | undefined): string {
  return origin?.file ? `${baseName(origin.file)}:${origin.line}` : "";
}

export function namesOf(nodes: readonly Node[]): string {
  return nodes.map((node) => node.data.name).join(", ");
}

export function timeOf(nodes: readonly Node[]): number {
  return sum(nodes, (node) => node.time);
}

/** The constants that the nodes read, each once. */
export function constantsOf(nodes: readonly Node[]): Node[] {
  const producers = unique(nodes.flatMap((node) => node.producers));
  return producers.filter((node) => node.data.kind === "constant");
}

export function bytesOf(nodes: readonly Node[]): number {
  return sum(nodes, (node) => node.resultBytes);
}

/** What the nodes write, and the constants that they read. */
export function memoryOf(nodes: readonly Node[]): number {
  return bytesOf(unique([...nodes, ...constantsOf(nodes)]));
}

/** The largest own error, if any is known. NaN is the largest of all. */
export function errorOf(nodes: readonly Node[]): number | undefined {
  const error = most(nodes, (node) => node.error ?? -1, -1);
  return error < 0 ? undefined : error;
}
