// The table of layers, which rolls up by module.
import { most, unique } from "../arrays";
import { type Child, chooser, fill, html } from "../dom";
import { type Column, Table } from "../panels/table";
import type { Choices } from "./choices";
import { colorOf, largestOf } from "./colors";
import type { Layer, Row, Side } from "./data";
import { Change, type Metric, TIME } from "./metrics";
import { isLayer, modulesAround, type Pair } from "./pair";

/** Scrolling to a row makes all those before it, which in a longer table would take seconds. */
const MOST_ROWS_TO_SCROLL = 1000;

/** Both ends of a path matter, so it wraps between its names. */
function breakable(path: string): Child[] {
  return path.split(/(?<=[.:+_])(?!\d)/).flatMap((name) => [name, html("wbr")]);
}

/** The largest changes lead, whichever way they go. Those that may be noise follow the others. */
function rankOf({ amount = 0, certainAmount }: Change): number {
  return Math.abs(certainAmount) || -1 / Math.abs(amount);
}

function columnsOf(metric: Metric, rows: readonly Row[]): Column<Row>[] {
  const change = (row: Row) => Change.of(metric, row);
  const largest = largestOf(rows.map(change));
  const figure = (name: string, side: Side): Column<Row> => ({
    name,
    key: (row) => metric.figures(row)[side] ?? -1,
    cell: (row) => [change(row).texts[side]],
    style: "number",
  });
  const chip = (row: Row): Child[] => {
    const own = change(row);
    const element = html("span", own.certainAmount ? "chip" : "chip muted", own.amountText);
    element.style.background = colorOf(own, largest);
    return [element];
  };
  const percent = (row: Row): Child[] => {
    const { percentText, certainAmount } = change(row);
    if (row.status !== "both") return [html("span", "badge", row.status)];
    return [html("span", certainAmount ? "" : "muted", percentText)];
  };
  return [
    { name: "Layer", key: (row) => row.name, cell: (row) => breakable(row.name), style: "text" },
    figure("Before", "before"),
    figure("After", "after"),
    {
      name: "Change",
      key: (row) => rankOf(change(row)),
      cell: chip,
      style: "number",
    },
    {
      name: "Percent",
      key: (row) => change(row).fraction ?? (row.status === "added" ? Infinity : 0),
      cell: percent,
      style: "number",
    },
  ];
}

export function layerTable(pair: Pair, choices: Choices): HTMLElement {
  const { layers, remainders } = pair.method;
  const slot = html("div", "panel");
  /** Modules are cut off at this depth, or not at all if it is 0. */
  let depth = 0;
  let rows: Row[] = [];
  let table: Table<Row> | undefined;

  const rolledUp = (layer: Layer) => pair.modulesOf(layer)[depth - 1] ?? layer;
  const list = () => {
    const found = choices.found.value;
    rows = found ? unique([...found].map(rolledUp)) : allRows();
    table?.setRows(rows);
    mark();
  };
  const allRows = (): Row[] => [...unique(layers.map(rolledUp)), ...remainders];
  const mark = () => {
    const row = choices.row.value;
    const chosen = new Set(row ? [row, ...pair.layersOf(row).map(rolledUp)] : []);
    table?.mark((each) => chosen.has(each));
    if (row && rows.length <= MOST_ROWS_TO_SCROLL)
      table?.reveal(isLayer(row) ? rolledUp(row) : row);
  };
  const rebuild = () => {
    const metric = choices.metric.value;
    const columns = columnsOf(metric, allRows());
    const footnote = metric === TIME ? "≈ marks a change that is within the runs' own spread." : "";
    const byChange = columns.find(({ name }) => name === "Change");
    table = new Table(columns, byChange, (row) => choices.row.set(row), footnote);
    fill(slot, [table.element]);
    list();
  };
  choices.found.watch(list);
  choices.row.watch(mark);
  choices.metric.watch(rebuild);

  const deepest = most(layers, (layer) => modulesAround(layer.module).length);
  const levels = Array.from({ length: deepest }, (_, k) => `Modules, level ${k + 1}`);
  const rollUp = chooser("Roll up", ["Each layer", ...levels], 0, (index) => {
    depth = index;
    rebuild();
  });
  const count = (status: Row["status"], word: string) => {
    const { length } = layers.filter((layer) => layer.status === status);
    return length > 0 ? `${length} ${word}` : [];
  };
  const counts = [count("both", "matched"), count("added", "added"), count("removed", "removed")];
  const caption = html(
    "div",
    "caption",
    deepest > 0 && rollUp,
    html("span", "hint", counts.flat().join(", ")),
  );
  return html("section", { class: "panel layers", "aria-label": "Layers" }, caption, slot);
}
