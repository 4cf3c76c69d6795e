// All the figures of the selection or, without one, the notes on the comparison.
import { unique } from "../arrays";
import { type Child, fill, html } from "../dom";
import { countText } from "../format";
import { iconButton } from "../icons";
import type { Choices } from "./choices";
import type { Layer, Row, Side } from "./data";
import { Change, METRICS } from "./metrics";
import { isLayer, type Pair } from "./pair";

function line(name: string, ...cells: string[]): HTMLElement {
  const cell = (text: string) => html("span", { role: "cell", title: text }, text);
  return html(
    "div",
    { role: "row" },
    html("span", { role: "rowheader" }, name),
    ...cells.map(cell),
  );
}

function figures(row: Row): Child[] {
  const heading = (name: string) => html("span", { role: "columnheader" }, name);
  const headings = ["", "Before", "After", "Change", "Percent"].map(heading);
  const lines = METRICS.map((metric) => {
    const { texts, amountText, percentText, figures } = Change.of(metric, row);
    const isKnown = (figures.before ?? figures.after) !== null;
    return isKnown && line(metric.label, texts.before, texts.after, amountText, percentText);
  });
  return [html("div", { role: "row" }, ...headings), ...lines];
}

/** Such as "dequantize, mm on cpu". */
function nodesText(pair: Pair, layer: Layer, side: Side): string {
  const nodes = pair.nodesOf(layer, side).toSorted((a, b) => a.index - b.index);
  const kernels = unique(nodes.flatMap((node) => node.data.kernel ?? [])).join(", ");
  const titles = unique(nodes.map((node) => node.title)).join(", ");
  return kernels ? `${titles}, run as ${kernels}` : titles || "nothing";
}

function layerFacts(pair: Pair, layer: Layer): Child[] {
  const fact = (name: string, value: Child) =>
    value ? [html("dt", {}, name), html("dd", {}, value)] : [];
  return [
    html(
      "dl",
      "facts",
      ...fact("Before", nodesText(pair, layer, "before")),
      ...fact("After", nodesText(pair, layer, "after")),
      ...fact(layer.source, layer.source && html("code", {}, layer.code)),
    ),
  ];
}

function rowDetails(pair: Pair, row: Row, close: () => void): Child[] {
  const { length } = pair.layersOf(row);
  return [
    html(
      "div",
      "heading",
      html("h2", { title: row.name }, row.name),
      row.status !== "both" && html("span", "badge", row.status),
      html(
        "span",
        "muted",
        isLayer(row) ? row.operators : length > 0 && countText(length, "layer"),
      ),
      iconButton("close", "Clear the selection", close),
    ),
    html("div", { class: "figures", role: "table" }, ...figures(row)),
    ...(isLayer(row) ? layerFacts(pair, row) : []),
  ];
}

/** Commands in a note are between backticks. */
function note(text: string): HTMLElement {
  const parts = text.split("`").map((part, k) => (k % 2 === 1 ? html("code", {}, part) : part));
  return html("p", { role: "note" }, ...parts);
}

export function details(pair: Pair, choices: Choices): HTMLElement {
  const element = html("section", { class: "details", "aria-label": "Details" });
  const close = () => choices.row.set(undefined);
  choices.row.watch((row) =>
    fill(element, row ? rowDetails(pair, row, close) : pair.method.notes.map(note)),
  );
  return element;
}
