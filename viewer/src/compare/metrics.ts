// What can be compared, and how a change in it reads.
import { byteText, numberText, timeText } from "../format";
import { type Both, both, type Row } from "./data";

export interface Metric {
  label: string;
  description: string;
  figures: (row: Row) => Both<number | null>;
  text: (value: number) => string;
}

export const TIME: Metric = {
  label: "Time",
  description: "Time in a typical call, from the dumps given to --etdump and --baseline-etdump",
  figures: (row) => row.ms,
  text: timeText,
};

export const SIZE: Metric = {
  label: "Size",
  description: "Bytes of weights, with their scales",
  figures: (row) => row.weight_bytes,
  text: byteText,
};

export const RESULTS: Metric = {
  ...SIZE,
  label: "Results",
  description: "Bytes that a layer computes for others",
  figures: (row) => row.result_bytes,
};

export const ERROR: Metric = {
  label: "Error",
  description: "The largest own error of a node, from a dump of taper check",
  figures: ({ error }) => both((side) => (error[side] === "Infinity" ? Infinity : error[side])),
  text: numberText,
};

export const METRICS = [TIME, SIZE, RESULTS, ERROR];

export class Change {
  /** Undefined if it cannot be told. */
  readonly amount: number | undefined;

  constructor(
    readonly metric: Metric,
    readonly figures: Both<number | null>,
    /** It is within the spread of the runs. */
    readonly isNoise = false,
  ) {
    const { before, after } = figures;
    // A float baseline is seldom checked, so its unknown error counts as none.
    const start = metric === ERROR ? (before ?? 0) : before;
    if (start !== null && after !== null) this.amount = start === after ? 0 : after - start;
  }

  static of(metric: Metric, row: Row): Change {
    return new Change(metric, metric.figures(row), metric === TIME && row.ms.within_spread);
  }

  /** The amount, or 0 if it is unknown or may be noise. */
  get certainAmount(): number {
    return this.isNoise ? 0 : (this.amount ?? 0);
  }

  /** Such as -0.75. */
  get fraction(): number | undefined {
    const { before, after } = this.figures;
    const fraction = before === null || after === null ? NaN : after / before - 1;
    return Number.isFinite(fraction) ? fraction : undefined;
  }

  get texts(): Both<string> {
    const { figures, metric } = this;
    return both((side) => (figures[side] === null ? "–" : metric.text(figures[side])));
  }

  /** Such as "−1.20 ms", or "≈ +3.00 µs" for noise. */
  get amountText(): string {
    if (!this.amount) return this.amount === 0 ? "0" : "–";
    return `${this.isNoise ? "≈ " : ""}${signed(this.amount, this.metric.text)}`;
  }

  get percentText(): string {
    const { fraction } = this;
    if (!fraction) return fraction === 0 ? "0%" : "";
    if (Math.abs(fraction) < 0.0005) return "<0.1%";
    return signed(100 * fraction, (percent) => `${percent.toFixed(percent < 999.95 ? 1 : 0)}%`);
  }
}

export function signed(value: number, text: (size: number) => string): string {
  return `${value < 0 ? "−" : "+"}${text(Math.abs(value))}`;
}
