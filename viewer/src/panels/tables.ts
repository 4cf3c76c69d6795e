// The tables of nodes, operator types, modules and tensors. A search narrows each of them.
import { most } from "../arrays";
import { COLORINGS, typeColors } from "../colors";
import type { Statistics, Summary } from "../data";
import { html, meter, swatch } from "../dom";
import {
  byteText,
  numberOf,
  numberText,
  shareText,
  shortType,
  symbolsText,
  timeText,
  wholeText,
} from "../format";
import { memoryOf, type Model, namesOf, type Node, timeOf } from "../model";
import type { State } from "../state";
import { remarkOn, type Statistic, statisticText } from "../values";
import { type Column, Table } from "./table";

const NO_VALUE = -Number.MAX_VALUE;

function text<Row>(
  name: string,
  key: (row: Row) => string,
  style: Column<Row>["style"] = "muted",
): Column<Row> {
  return { name, key, style };
}

function minor<Row>(column: Column<Row>): Column<Row> {
  return { ...column, isMinor: true };
}

/** Rows without a value are blank, and sort below all others. */
function figure<Row>(
  name: string,
  value: (row: Row) => number | undefined,
  format: (value: number) => string,
): Column<Row> {
  const cell = (row: Row) => {
    const known = value(row);
    return [known !== undefined && format(known)];
  };
  return { name, key: (row) => value(row) ?? NO_VALUE, cell, style: "number" };
}

/** Bars are scaled to the longest. */
function share<Row>(rows: readonly Row[], time: (row: Row) => number, whole: number): Column<Row> {
  const longest = most(rows, time, Number.MIN_VALUE);
  const cell = (row: Row) =>
    time(row) > 0 ? [meter(time(row) / longest), shareText(time(row), whole)] : [];
  return { name: "Share", key: time, cell, style: "bar" };
}

/** How the times in a table add up to the call. */
function remainderText({ data, nodes, time, hasTimes }: Model): string {
  if (!hasTimes) return "";
  const between = `${timeText(data.timeBetweenNodes)} between them (${shareText(data.timeBetweenNodes, time)})`;
  return `${timeText(timeOf(nodes))} in nodes + ${between} = ${timeText(time)} per call`;
}

function tableOfNodes(
  state: State,
  nodes: Node[],
  columns: Column<Node>[],
  sortedBy: Column<Node> | undefined,
  footnote: string,
) {
  const table = new Table(columns, sortedBy, (node) => state.selectNode(node), footnote);
  state.matches.watch((matches) =>
    table.setRows(nodes.filter((node) => matches?.has(node) ?? true)),
  );
  state.selection.watch((selection) => table.mark((node) => selection?.nodes.has(node) ?? false));
  return table.element;
}

export function nodeTable(state: State): HTMLElement {
  const { operators, engines, hasTimes, hasErrors, time } = state.model;
  const colorOf = typeColors(state.model);
  const name: Column<Node> = {
    ...text("Node", (node) => node.data.name, "text"),
    cell: (node) => [
      swatch(colorOf(node.data.op)),
      node.data.name,
      hasTimes && node.held.length > 0 && html("span", "muted", " overhead"),
    ],
  };
  const typical = figure<Node>("Time", (node) => node.data.time, timeText);
  const error = figure<Node>("Error", (node) => node.error, numberText);
  const module = text<Node>("Module", (node) => node.data.module, "muted path");
  const source = text<Node>("Source", (node) => node.place);
  const hasSources = operators.some((node) => node.place);
  const hasModules = operators.some((node) => node.data.module);
  const columns: Column<Node>[] = [
    name,
    ...(hasTimes ? [typical, share(operators, (node) => node.time, time)] : []),
    ...(hasErrors ? [error] : []),
    ...(hasModules ? [module] : []),
    ...(hasSources ? [hasModules ? minor(source) : source] : []),
    text("Shape", (node) => shortType(node.value?.type ?? "")),
    figure("Memory", (node) => memoryOf([node]), byteText),
    ...(engines.length > 1 ? [minor(text<Node>("Engine", (node) => node.engine))] : []),
  ];
  const sortedBy =
    state.coloring.value === COLORINGS.error ? error : hasTimes ? typical : undefined;
  return tableOfNodes(state, operators, columns, sortedBy, remainderText(state.model));
}

export function tensorTable(state: State): HTMLElement {
  const { nodes, data } = state.model;
  const tensors = nodes.filter((node) => !node.isOperator && node.data.kind !== "body");
  const spread = (name: string, statistic: Statistic): Column<Node> => ({
    name,
    key: ({ value }) => (value?.spread ? numberOf(value.spread[statistic]) : NO_VALUE),
    cell: ({ value }) => [value && statisticText(value, statistic, true)],
    style: "number",
  });
  const notesOn = ({ value, writers }: Node) => {
    const writing = writers.length > 0 && `written by ${namesOf(writers)}`;
    return [value && remarkOn(value), writing].filter(Boolean).join(", ");
  };
  const columns: Column<Node>[] = [
    text("Tensor", (node) => node.data.name, "path"),
    text("Kind", (node) => node.data.kind),
    text("Type", (node) => node.value?.type ?? ""),
    figure("Size", (node) => node.value?.bytes, byteText),
    spread("Min", "min"),
    spread("Mean", "mean"),
    spread("Max", "max"),
    ...(tensors.some(notesOn) ? [text("Notes", notesOn)] : []),
  ];
  return tableOfNodes(state, tensors, columns, undefined, symbolsText(data.symbols));
}

function tableOfSummaries(state: State, kind: string, rows: Summary[], name: Column<Summary>) {
  const { model } = state;
  const statistic = (title: string, field: keyof Statistics) =>
    figure<Summary>(title, (row) => (row.times.count > 0 ? row.times[field] : undefined), timeText);
  const total = figure<Summary>(
    "Time",
    (row) => (row.times.count > 0 ? row.time : undefined),
    timeText,
  );
  const timed = [
    total,
    share(rows, (row) => row.time, model.time),
    statistic("Mean", "mean"),
    statistic("Min", "min"),
    minor(statistic("p10", "p10")),
    minor(statistic("p90", "p90")),
    statistic("Max", "max"),
  ];
  const columns: Column<Summary>[] = [
    name,
    figure("Count", (row) => row.nodes.length, wholeText),
    ...(model.hasTimes ? timed : []),
    figure("Memory", (row) => memoryOf(model.nodesAt(row.nodes)), byteText),
  ];
  const choose = (row: Summary) => state.selectNodes(kind, row.name, model.nodesAt(row.nodes));
  const table = new Table(
    columns,
    model.hasTimes ? total : undefined,
    choose,
    kind === "operator" ? remainderText(model) : "",
  );
  state.matches.watch((matches) => {
    const hasMatch = (row: Summary) => model.nodesAt(row.nodes).some((node) => matches?.has(node));
    table.setRows(matches ? rows.filter(hasMatch) : rows);
  });
  state.selection.watch((chosen) =>
    table.mark((row) => chosen?.kind === kind && chosen.name === row.name),
  );
  return table.element;
}

export function typeTable(state: State): HTMLElement {
  const colorOf = typeColors(state.model);
  return tableOfSummaries(state, "operator", state.model.data.byType, {
    ...text("Operator", (row) => row.name, "text"),
    cell: (row) => [swatch(colorOf(row.name)), row.name],
  });
}

export function moduleTable(state: State): HTMLElement {
  const name = text<Summary>("Module", (row) => row.name, "path");
  return tableOfSummaries(state, "module", state.model.data.byModule, name);
}
