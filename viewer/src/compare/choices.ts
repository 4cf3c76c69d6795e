// What the person has chosen in the comparison of one method. Views set and watch this.
import { at } from "../arrays";
import type { Coloring } from "../colors";
import { Signal } from "../state";
import { ChangeColoring } from "./colors";
import type { Layer, Row } from "./data";
import { type Metric, METRICS, SIZE } from "./metrics";
import type { Pair } from "./pair";

export class Choices {
  readonly row = new Signal<Row | undefined>(undefined);
  /** The layers that the search finds, if there is a search. */
  readonly found = new Signal<ReadonlySet<Layer> | undefined>(undefined);
  readonly colorings: ChangeColoring[];
  readonly coloring: Signal<Coloring>;
  /** That of the coloring. */
  readonly metric = new Signal<Metric>(SIZE);

  constructor(pair: Pair) {
    const repaint = () => this.coloring.set(this.coloring.value);
    this.colorings = METRICS.map((metric) => new ChangeColoring(metric, pair, repaint));
    const first = this.colorings.find((coloring) => coloring.suits()) ?? at(this.colorings, 0);
    this.coloring = new Signal<Coloring>(first);
    this.coloring.watch((chosen) => {
      if (chosen instanceof ChangeColoring && chosen.metric !== this.metric.value) {
        this.metric.set(chosen.metric);
      }
    });
  }
}
