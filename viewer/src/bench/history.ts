// A line across the commits for each entry, which opens to the figures and verdicts on it.
import { at, least, most } from "../arrays";
import { type Child, html, svg } from "../dom";
import {
  byId,
  type Change,
  type Commit,
  engineOf,
  groupBy,
  type Metric,
  type Result,
  shortName,
  valueText,
} from "./data";
import { changeText, lookOf, reasonOf, verdictLabel } from "./verdicts";

/** A line's height stands for at least this ratio, so that noise looks flat. */
const LEAST_RANGE = 1.5;

/** An entry at one commit. */
interface Step {
  commit: Commit;
  result?: Result;
  change?: Change;
}

/** On a logarithmic scale of its own. It breaks where there is no figure. */
function sparkline(steps: readonly Step[], metric: Metric): SVGElement {
  const levels = steps.map(({ result }) => Math.log(result?.figures[metric.key]?.value ?? NaN));
  const finite = levels.filter(Number.isFinite);
  const [low, high] = [least(finite, Number), most(finite, Number, -Infinity)];
  const range = Math.max(high - low, Math.log(LEAST_RANGE));
  const hasLevel = (k: number) => Number.isFinite(levels[k]);
  const x = (k: number) => `${(100 * (k + 0.5)) / steps.length}%`;
  const y = (k: number) =>
    `${50 - (hasLevel(k) ? (60 * (at(levels, k) - (low + high) / 2)) / range : 0)}%`;

  const lines = steps.map(
    (_, k) =>
      hasLevel(k - 1) &&
      hasLevel(k) &&
      svg("line", { x1: x(k - 1), y1: y(k - 1), x2: x(k), y2: y(k) }),
  );
  const marks = steps.map(({ result, change }, k) => {
    const { tone, sign } = lookOf(result?.failure === undefined ? change?.verdict : "failed");
    if (tone === "bad" || tone === "good")
      return svg("text", { class: tone, x: x(k), y: y(k) }, sign);
    return result?.figures[metric.key] && svg("circle", { cx: x(k), cy: y(k), r: 2 });
  });
  return svg("svg", { class: "sparkline", "aria-hidden": true }, ...lines, ...marks);
}

function stepRow({ commit, result, change }: Step, metric: Metric): HTMLElement {
  return html(
    "div",
    "step",
    html("code", "label", shortName(commit)),
    html("span", "values", valueText(result, metric)),
    change && html("span", "percent", changeText(change)),
    change && verdictLabel(change),
    reasonOf(result),
  );
}

function series(latest: Result, steps: readonly Step[], metric: Metric): HTMLElement {
  const ends = [0, steps.length - 1].map((k) => valueText(at(steps, k).result, metric));
  const summary = html(
    "summary",
    {},
    html("span", "label", engineOf(latest)),
    html("span", "values", ends.join(" → ")),
    sparkline(steps, metric),
  );
  const details = html("details", "series", summary);
  const list = () => {
    const known = steps.filter((step) => step.result ?? step.change);
    details.append(...known.map((step) => stepRow(step, metric)));
  };
  details.addEventListener("toggle", list, { once: true });
  return details;
}

export function historyCharts(commits: readonly Commit[], metric: Metric): Child[] {
  const indexes = commits.map((commit) => ({
    commit,
    results: byId(commit.entries),
    changes: byId(commit.comparisons?.[metric.key].changes),
  }));
  const stepsOf = ({ id }: Result) =>
    indexes.map(({ commit, results, changes }) => ({
      commit,
      result: results.get(id),
      change: changes.get(id),
    }));
  // An entry is followed by its id, and goes by its latest name.
  const latest = [...byId(commits.flatMap((commit) => commit.entries)).values()];
  return [...groupBy(latest, (result) => result.model)].map(([model, results]) =>
    html(
      "section",
      "card",
      html("h3", "label", model),
      ...results.map((result) => series(result, stepsOf(result), metric)),
    ),
  );
}
