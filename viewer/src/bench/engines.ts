// One commit's engines side by side: a chart of bars for each model, and one for all of them.
import { least, most, sum } from "../arrays";
import { type Child, html } from "../dom";
import { countText } from "../format";
import {
  type Commit,
  engineOf,
  type Figure,
  figureText,
  groupBy,
  type Metric,
  type Palette,
} from "./data";

interface Bar extends Figure {
  engine: string;
  /** The mean over the least in its chart. */
  ratio: number;
}

function barRow(
  bar: Bar,
  longest: number,
  color: string,
  value: string,
  note: string,
  tip: string,
) {
  const percent = (amount: number) => `${longest > 0 ? (100 * amount) / longest : 0}%`;
  const fill = html("span", "fill");
  fill.style.width = percent(bar.mean);
  fill.style.background = color;
  const spread = html("span", "spread");
  const low = Math.max(bar.mean - bar.deviation, 0);
  spread.style.left = percent(low);
  spread.style.width = percent(bar.mean + bar.deviation - low);
  return html(
    "div",
    { class: "bar", title: tip },
    html("span", "name", bar.engine),
    html("span", "track", fill, bar.deviation > 0 && spread),
    html("span", "amount", value),
    html("span", "amount muted", note),
  );
}

function ratioText(ratio: number): string {
  return Number.isFinite(ratio) ? `${ratio.toFixed(ratio < 10 ? 2 : 0)}×` : "";
}

function ranked(bars: Omit<Bar, "ratio">[]): Bar[] {
  const best = least(bars, (bar) => bar.mean);
  return bars.map((bar) => ({ ...bar, ratio: bar.mean / best })).sort((a, b) => a.mean - b.mean);
}

function overall(bars: readonly Bar[], palette: Palette): HTMLElement {
  const groups = groupBy(
    bars.filter((bar) => Number.isFinite(bar.ratio)),
    (bar) => bar.engine,
  );
  const means = ranked(
    [...groups].map(([engine, own]) => ({
      engine,
      mean: Math.exp(sum(own, (bar) => Math.log(bar.ratio)) / own.length),
      deviation: 0,
    })),
  );
  const longest = most(means, (bar) => bar.mean);
  const rows = means.map((bar) => {
    const models = countText(groups.get(bar.engine)?.length ?? 0, "model");
    return barRow(bar, longest, palette(bar.engine), ratioText(bar.mean), models, bar.engine);
  });
  const caption = html("span", "muted", " against each model's best, as a geometric mean");
  return html("section", "card overall", html("h3", {}, "All models", caption), ...rows);
}

export function engineCharts(commit: Commit, metric: Metric, palette: Palette): Child[] {
  const all: Bar[] = [];
  const cards = [...groupBy(commit.entries, (result) => result.model)].map(([model, results]) => {
    const bars = ranked(
      results.flatMap((result) => {
        const figure = result.figures[metric.key];
        return figure ? [{ ...figure, engine: engineOf(result) }] : [];
      }),
    );
    all.push(...bars);
    const longest = most(bars, (bar) => bar.mean + bar.deviation);
    const rows = bars.map((bar) => {
      const tip = `${bar.engine}: ${figureText(bar, metric)}`;
      return barRow(
        bar,
        longest,
        palette(bar.engine),
        metric.text(bar.mean),
        ratioText(bar.ratio),
        tip,
      );
    });
    const failures = results
      .filter((result) => result.failure !== undefined)
      .map((result) =>
        html(
          "details",
          "failure",
          html("summary", {}, `${engineOf(result)} failed`),
          html("code", {}, result.failure),
        ),
      );
    return html("section", "card", html("h3", "name", model), ...rows, ...failures);
  });
  return [cards.length > 1 && overall(all, palette), ...cards];
}
