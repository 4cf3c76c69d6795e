// What `taper bench compare` says of a commit and the one before it.
import { type Child, html } from "../dom";
import { byId, type Change, type Commit, type Metric, valueText } from "./data";
import { RatioScale, ratioText } from "./scale";
import { changeText, lookOf, reasonOf, verdictLabel } from "./verdicts";

/** Changes of a few percent matter. */
const KNEE = 0.05;
/** More rows than this with no news are folded away. */
const MOST_QUIET_ROWS = 12;

const ratioOf = ({ change = 0 }: Change) => 1 + (change ?? Infinity);

function noiseText({ noise }: Change): string {
  if (noise === undefined) return "";
  return noise === null ? "?" : `±${(100 * noise).toFixed(1)}%`;
}

export function changeTable(
  base: Commit,
  commit: Commit,
  metric: Metric,
  threshold: number,
): Child[] {
  if (!commit.comparisons) return [];
  const { summary, warnings, changes } = commit.comparisons[metric.key];
  const [before, after] = [byId(base.entries), byId(commit.entries)];
  const scale = new RatioScale([0.5, ...changes.map(ratioOf)], KNEE);
  const row = (change: Change) => {
    const [old, now] = [before.get(change.id), after.get(change.id)];
    const ratio = ratioOf(change);
    const factor = ratio >= 2 && Number.isFinite(ratio) && html("small", {}, ratioText(ratio));
    return html(
      "div",
      `change ${lookOf(change.verdict).tone}`,
      html("span", "label", (now ?? old)?.name),
      html("span", "values", `${valueText(old, metric)} → ${valueText(now, metric)}`),
      html("span", "percent", factor, changeText(change)),
      html("span", "noise", noiseText(change)),
      change.change !== undefined && scale.track(ratio),
      verdictLabel(change),
      reasonOf(now) ?? reasonOf(old, "Before: "),
    );
  };
  const heading = html(
    "div",
    "heading",
    html("span", "label", "Benchmark"),
    html("span", "values", "Base → new"),
    html("span", "percent", "Change"),
    html("span", "noise", "Noise"),
    scale.axis(),
    html("span", "outcome", "Verdict"),
  );
  const isQuiet = (change: Change) =>
    change.verdict === "not measured" ||
    (change.change !== undefined && Math.abs(change.change ?? Infinity) <= threshold);
  const quiet = changes.filter(isQuiet);
  const rows =
    quiet.length <= MOST_QUIET_ROWS
      ? changes.map(row)
      : [
          ...changes.filter((change) => !isQuiet(change)).map(row),
          html(
            "details",
            {},
            html("summary", {}, `${quiet.length} more, with no change beyond the threshold`),
            ...quiet.map(row),
          ),
        ];
  return [
    html("p", "summary", summary),
    ...warnings.map((warning) => html("p", { role: "alert" }, warning)),
    html("div", "card", heading, ...rows),
  ];
}
