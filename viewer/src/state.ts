// What the person has chosen in one graph. Views never call each other: they set and watch this.
import { type Coloring, firstColoring } from "./colors";
import type { Group } from "./graph/hierarchy";
import type { Model, Node } from "./model";

export class Signal<T> {
  private readonly watchers: ((value: T) => void)[] = [];

  constructor(private current: T) {}

  get value(): T {
    return this.current;
  }

  set(value: T): void {
    this.current = value;
    for (const watcher of this.watchers) watcher(value);
  }

  /** Calls the watcher now, and after each change. */
  watch(watcher: (value: T) => void): void {
    this.watchers.push(watcher);
    watcher(this.current);
  }
}

export interface Selection {
  /** Such as "module". */
  kind: string;
  name: string;
  nodes: ReadonlySet<Node>;
  /** If it is one node, with those that it holds. */
  node?: Node;
  /** If it is a group of the drawing. */
  group?: Group;
}

export class State {
  readonly selection = new Signal<Selection | undefined>(undefined);
  /** The nodes that the search finds, if there is a search. */
  readonly matches = new Signal<ReadonlySet<Node> | undefined>(undefined);

  /** Graphs that are shown together can share their `coloring`. */
  constructor(
    readonly model: Model,
    readonly coloring = new Signal<Coloring>(firstColoring(model)),
  ) {}

  selectNode(node: Node): void {
    const { kind, name } = node.data;
    this.selection.set({ kind, name, nodes: new Set(node.withHeld()), node });
  }

  selectNodes(kind: string, name: string, nodes: readonly Node[]): void {
    this.selection.set({ kind, name, nodes: new Set(nodes) });
  }
}
