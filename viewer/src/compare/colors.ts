// Blue for less and orange for more, which every common kind of color blindness tells apart.
import { most } from "../arrays";
import type { Coloring, Paint, Scale } from "../colors";
import type { Model, Node } from "../model";
import type { Both, Side } from "./data";
import { Change, type Metric, signed } from "./metrics";
import type { Pair } from "./pair";

/** From -1 to 1. It is translucent, as the colors of one graph are. */
function divergingColor(position: number): string {
  const hue = position < 0 ? "211 90% 52%" : "30 96% 52%";
  return `hsl(${hue} / ${0.62 * Math.min(Math.abs(position), 1)})`;
}

/** A root lifts small changes into sight. Noise has no color. */
export function colorOf({ certainAmount: amount }: Change, largest: number): string {
  const size = Number.isFinite(amount) ? Math.sqrt(Math.abs(amount) / largest) : 1;
  return amount === 0 ? "" : divergingColor(Math.sign(amount) * size);
}

export function largestOf(changes: readonly (Change | undefined)[]): number {
  const sizes = changes.map((change) => Math.abs(change?.certainAmount ?? 0));
  return most(sizes.filter(Number.isFinite), (size) => size);
}

/** Colors both graphs on one scale, which ends at the largest change of any closed box in either. */
export class ChangeColoring implements Coloring {
  readonly label: string;
  readonly description: string;
  private readonly largest: Both<number> = { before: 0, after: 0 };

  /** `repaint` is called when one graph has changed the scale of the other. */
  constructor(
    readonly metric: Metric,
    private readonly pair: Pair,
    private readonly repaint: () => void,
  ) {
    this.label = metric.label;
    this.description = metric.description;
  }

  readonly suits = (): boolean => {
    const { total, layers } = this.pair.method;
    const rows = layers.length > 0 ? layers : [total];
    return rows.some((row) => Change.of(this.metric, row).amount !== undefined);
  };

  readonly scale = (model: Model, shown: readonly (readonly Node[])[]): Scale => {
    const side = model === this.pair.models.before ? "before" : "after";
    const previous = Math.max(this.largest.before, this.largest.after);
    this.largest[side] = largestOf(shown.map((nodes) => this.paintable(nodes, side)?.change));
    const largest = Math.max(this.largest.before, this.largest.after);
    if (largest !== previous) queueMicrotask(this.repaint);

    return {
      paint: (nodes) => this.paint(nodes, side, largest),
      legend: {
        ramp: [-1, -0.7, 0, 0.7, 1].map(divergingColor),
        low: largest > 0 ? signed(-largest, this.metric.text) : "less",
        high: largest > 0 ? signed(largest, this.metric.text) : "more",
      },
    };
  };

  private paintable(nodes: readonly Node[], side: Side) {
    const row = this.pair.rowOf(this.pair.layersLedBy(nodes, side), side);
    return row && { status: row.status, change: Change.of(this.metric, row) };
  }

  private paint(nodes: readonly Node[], side: Side, largest: number): Paint | undefined {
    const found = this.paintable(nodes, side);
    if (!found) {
      const [layer] = nodes.flatMap((node) => this.pair.layerOf(node) ?? []);
      return layer && { color: "", label: `with ${layer.operators.replace(/\+.*/, "")}` };
    }
    const { status, change } = found;
    if (status === "both" && !change.amount) return undefined;
    return {
      color: colorOf(change, largest),
      label: status === "both" ? change.amountText : status,
    };
  }
}
