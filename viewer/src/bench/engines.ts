// One commit's engines side by side: a chart of bars for each model, and one for all of them.
import { least, sum } from "../arrays";
import { type Child, html } from "../dom";
import { countText } from "../format";
import { type Commit, engineOf, groupBy, type Metric, type Result } from "./data";
import { RatioScale, ratioText } from "./scale";
import { reasonOf } from "./verdicts";

/** Engines differ by factors, where commits differ by percents. */
const KNEE = 1;

interface Bar {
  engine: string;
  /** Over the least in its chart. */
  ratio: number;
  note: string;
}

const ranked = (bars: Bar[]) => bars.sort((a, b) => a.ratio - b.ratio);

function barsOf(results: readonly Result[], metric: Metric): Bar[] {
  const best = least(results, (result) => result.figures[metric.key]?.value ?? Infinity);
  return results.flatMap((result) => {
    const figure = result.figures[metric.key];
    if (!figure) return [];
    const { value, deviation } = figure;
    const spread = deviation > 0 && value > 0 ? ` ±${((100 * deviation) / value).toFixed(0)}%` : "";
    const ratio = value === best ? 1 : value / best;
    return [{ engine: engineOf(result), ratio, note: metric.text(value) + spread }];
  });
}

function geometricMeans(bars: readonly Bar[]): Bar[] {
  const finite = bars.filter((bar) => Number.isFinite(bar.ratio));
  return [...groupBy(finite, (bar) => bar.engine)].map(([engine, own]) => ({
    engine,
    ratio: Math.exp(sum(own, (bar) => Math.log(bar.ratio)) / own.length),
    note: countText(own.length, "model"),
  }));
}

function failureRow(result: Result): Child {
  const verdict = html("span", "values outcome bad", "failed");
  return html("div", "bar", html("span", "label", engineOf(result)), verdict, reasonOf(result));
}

export function engineCharts(commit: Commit, metric: Metric): Child[] {
  const models = [...groupBy(commit.entries, (result) => result.model)].map(([name, results]) => ({
    name,
    bars: barsOf(results, metric),
    failures: results.filter((result) => result.failure !== undefined),
  }));
  const all = models.flatMap((model) => model.bars);
  if (models.length > 1) {
    const name = "All models, as a geometric mean";
    models.unshift({ name, bars: geometricMeans(all), failures: [] });
  }
  const scale = new RatioScale(
    all.map((bar) => bar.ratio),
    KNEE,
  );
  const barRow = ({ engine, ratio, note }: Bar) =>
    html(
      "div",
      "bar",
      html("span", "label", engine),
      html("span", "values", note),
      html("span", "percent", ratioText(ratio)),
      scale.track(ratio),
    );
  return models.map(({ name, bars, failures }) =>
    html(
      "section",
      "card",
      html("div", "heading", html("h3", "label", name), scale.axis()),
      ...ranked(bars).map(barRow),
      ...failures.map(failureRow),
    ),
  );
}
