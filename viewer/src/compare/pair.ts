// The two graphs of a method, with their nodes linked to its layers.
import { entry, most, sum, unique } from "../arrays";
import { Model, type Node } from "../model";
import { type Both, both, type Layer, type Method, type Page, type Row, type Side } from "./data";

export function isLayer(row: Row): row is Layer {
  return "nodes" in row;
}

/** "a.b" is in "a" and in "a.b". */
export function modulesAround(path: string): string[] {
  const names = path ? path.split(".") : [];
  return names.map((_, k) => names.slice(0, k + 1).join("."));
}

export class Pair {
  readonly models: Both<Model>;
  readonly modules: Map<string, Row>;
  private readonly nodes = new Map<Layer, Both<Node[]>>();
  private readonly layers = new Map<Node, Layer>();
  /** The layers of each module, and of each row that `rowOf` has made. */
  private readonly members = new Map<Row, Layer[]>();

  constructor(
    page: Page,
    readonly method: Method,
  ) {
    this.models = both((side) => {
      const graph = page[side].graphs.find(({ name }) => name === method.graphs[side]);
      if (!graph) throw new RangeError(`no graph ${method.graphs[side]}`);
      return new Model(graph);
    });
    this.modules = new Map(method.modules.map((module) => [module.name, module]));
    const named = both((side) => new Map(this.models[side].nodes.map((n) => [n.data.name, n])));
    for (const layer of method.layers) {
      const nodes = both((side) =>
        layer.nodes[side].flatMap((name) => named[side].get(name) ?? []),
      );
      this.nodes.set(layer, nodes);
      for (const node of [...nodes.before, ...nodes.after]) this.layers.set(node, layer);
      for (const module of this.modulesOf(layer)) entry(this.members, module, () => []).push(layer);
    }
  }

  /** Outermost first. */
  modulesOf(layer: Layer): Row[] {
    return modulesAround(layer.module).flatMap((path) => this.modules.get(path) ?? []);
  }

  layersOf(row: Row): Layer[] {
    return isLayer(row) ? [row] : (this.members.get(row) ?? []);
  }

  layerOf(node: Node): Layer | undefined {
    return this.layers.get(node);
  }

  nodesOf(layer: Layer, side: Side): Node[] {
    return this.nodes.get(layer)?.[side] ?? [];
  }

  /** A layer counts in the box that holds its heaviest node, so that boxes add up. */
  layersLedBy(nodes: readonly Node[], side: Side): Layer[] {
    return nodes.flatMap((node) => {
      const layer = this.layers.get(node);
      return layer && this.nodesOf(layer, side)[0] === node ? layer : [];
    });
  }

  /**
   * The row that stands for these layers of one side. If they are all that the side has of a module,
   * it is that module's, and so includes what only the other side has.
   */
  rowOf(layers: Layer[], side: Side, name = ""): Row | undefined {
    const [first] = layers;
    if (!first || layers.length === 1) return first;
    const given = new Set(layers);
    const module = this.modulesOf(first).findLast((candidate) => {
      const drawn = this.layersOf(candidate).filter((layer) => layer.nodes[side].length > 0);
      return drawn.length === given.size && drawn.every((layer) => given.has(layer));
    });
    if (module) return module;
    const row = sumOf(name, layers);
    if (name) this.members.set(row, layers);
    return row;
  }
}

/** For a delegate, a range or one call of a module, of which the report has no row. */
function sumOf(name: string, rows: Row[]): Row {
  const total = (figures: (row: Row) => Both<number | null>, side: Side) =>
    sum(rows, (row) => figures(row)[side] ?? 0);
  const isTimed = (side: Side) => rows.some((row) => row.ms[side] !== null);
  const [status, ...others] = unique(rows.map((row) => row.status));
  return {
    name,
    status: status && others.length === 0 ? status : "both",
    ms: {
      ...both((side) => (isTimed(side) ? total((row) => row.ms, side) : null)),
      within_spread: rows.every((row) => row.ms.within_spread),
    },
    weight_bytes: both((side) => total((row) => row.weight_bytes, side)),
    result_bytes: both((side) => total((row) => row.result_bytes, side)),
    error: both((side) => {
      const largest = most(rows, (row) => Number(row.error[side] ?? -1), -1);
      return largest < 0 ? null : largest;
    }),
  };
}
