// A scale of ratios on which 3% and 88 times can both be seen, and bars on it.
import { clamp, least, most } from "../arrays";
import { html } from "../dom";

/** In the order in which they get room. */
const TICKS = [1, 2, 0.5, 1.1, 0.9, 100, 0.01, 10, 0.1];
/** The least distance between two labels, as a share of the scale. */
const TICK_ROOM = 0.15;

const PERCENT = new Intl.NumberFormat("en", { style: "percent", signDisplay: "exceptZero" });

function spanning(element: HTMLElement, from: number, to: number): HTMLElement {
  element.style.left = `${100 * Math.min(from, to)}%`;
  element.style.width = `${100 * Math.abs(to - from)}%`;
  return element;
}

export function ratioText(ratio: number): string {
  return Number.isFinite(ratio) ? `${ratio.toFixed(ratio < 10 ? 2 : 0)}×` : "";
}

export class RatioScale {
  private readonly low: number;
  private readonly high: number;
  private readonly ticks: number[] = [];

  /**
   * It reaches 1, 2 and all the ratios but 0 and infinity, which go to its ends. Their logarithms
   * are drawn in proportion up to about `knee`, and ever closer beyond it.
   */
  constructor(
    ratios: readonly number[],
    private readonly knee: number,
  ) {
    const finite = ratios.filter((ratio) => ratio > 0 && ratio < Infinity);
    const highest = most(finite, Number, 2);
    this.low = least(finite, Number, 1);
    this.high = highest > 5 ? 10 ** Math.ceil(Math.log10(highest)) : highest;
    for (const tick of TICKS) {
      const isClear = (other: number) => Math.abs(this.at(other) - this.at(tick)) >= TICK_ROOM;
      if (tick >= this.low && tick <= this.high && this.ticks.every(isClear)) this.ticks.push(tick);
    }
  }

  private at(ratio: number): number {
    const warp = (value: number) => Math.asinh(Math.log(value) / this.knee);
    return clamp((warp(ratio) - warp(this.low)) / (warp(this.high) - warp(this.low)), 0, 1);
  }

  private mark(kind: string, ratio: number, label?: string): HTMLElement {
    return spanning(html("span", kind, label), this.at(ratio), this.at(ratio));
  }

  axis(): HTMLElement {
    const label = (tick: number) =>
      tick < 2 && this.low < 1 ? PERCENT.format(tick - 1) : `${tick}×`;
    return html("span", "axis", ...this.ticks.map((tick) => this.mark("tick", tick, label(tick))));
  }

  /** A bar from 1 to the ratio. */
  track(ratio: number): HTMLElement {
    const grid = this.ticks.map((tick) => this.mark(tick === 1 ? "grid origin" : "grid", tick));
    const bar = spanning(html("span", "fill"), this.at(1), this.at(ratio));
    return html("span", "track", ...grid, bar);
  }
}
