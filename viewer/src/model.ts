// A graph of the page's data, with its nodes linked and their costs worked out.
import { at, sum, unique } from "./arrays";
import type * as data from "./data";
import { baseName, shortOp } from "./format";

export class Node {
  readonly producers: Node[] = [];
  readonly consumers: Node[] = [];
  /** The nodes that a delegate, branch or loop holds directly. */
  readonly held: Node[] = [];

  constructor(
    readonly index: number,
    readonly data: data.Node,
    readonly origins: data.Origin[],
    readonly holder: Node | undefined,
  ) {}

  get title(): string {
    return shortOp(this.data.op) || this.data.name;
  }

  get isOperator(): boolean {
    return ["call", "delegate", "control"].includes(this.data.kind);
  }

  /** The mean over the runs, without that of the nodes that it holds. */
  get time(): number {
    return this.data.times?.mean ?? 0;
  }

  get resultBytes(): number {
    return sum(this.data.results, (result) => result.bytes);
  }

  /** What ran it or, if no run says, what the program hands it to. */
  get engine(): string {
    if (this.data.engine) return this.data.engine;
    if (!this.isOperator) return "";
    if (this.data.kind !== "delegate") return this.holder?.engine ?? "not delegated";
    return this.held.find((node) => node.data.engine)?.engine ?? this.data.op;
  }

  /** Such as "resnet.py:92". */
  get place(): string {
    const origin = this.origins[0];
    return origin?.file ? `${baseName(origin.file)}:${origin.line}` : "";
  }

  /** Itself, and all that it holds at any depth. */
  withHeld(): Node[] {
    return [this, ...this.held.flatMap((node) => node.withHeld())];
  }
}

export class Model {
  readonly nodes: Node[] = [];
  readonly operators: Node[];
  /** The sum of the nodes' times, of which shares are taken. */
  readonly time: number;
  readonly hasTimes: boolean;
  readonly hasErrors: boolean;

  constructor(readonly data: data.Graph) {
    for (const [index, stored] of data.nodes.entries()) {
      const origins = stored.origins.map((origin) => at(data.origins, origin));
      const node = new Node(index, stored, origins, this.nodes[stored.parent ?? -1]);
      node.holder?.held.push(node);
      this.nodes.push(node);
    }
    for (const node of this.nodes) {
      for (const producer of this.nodesAt(unique(node.data.operands.map(([index]) => index)))) {
        node.producers.push(producer);
        producer.consumers.push(node);
      }
    }
    this.operators = this.nodes.filter((node) => node.isOperator);
    this.time = timeOf(this.nodes);
    this.hasTimes = data.nodes.some((node) => node.times);
    this.hasErrors = data.nodes.some((node) => node.error !== undefined);
  }

  nodesAt(indices: readonly number[]): Node[] {
    return indices.map((index) => at(this.nodes, index));
  }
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
