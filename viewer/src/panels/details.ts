// The panel that describes the selection, or the whole graph if there is none.
import { sum } from "../arrays";
import type { Inspection } from "../data";
import { type Child, fill, html } from "../dom";
import { byteText, countText, shareText, timeText, wholeText } from "../format";
import { iconButton } from "../icons";
import { bytesOf, constantsOf, type Node, timeOf } from "../model";
import type { Selection, State } from "../state";
import { breakdowns } from "./breakdowns";
import { nodeDetails } from "./node_details";
import { nodeLink, section, shortList, symbolFacts, tiles, timeFacts } from "./parts";

function heading(kind: string, name: string, note: string, ...tools: Child[]): HTMLElement {
  const parts = [html("span", "badge", kind), html("h2", {}, name), html("span", "muted", note)];
  return html("div", "heading", ...parts, ...tools);
}

function overview(state: State, { file, format }: Inspection): Child[] {
  const { data, nodes, operators, engines } = state.model;
  const constants = bytesOf(nodes.filter((node) => node.data.kind === "constant"));
  const hasRuns = data.times.count > 0;
  const states = nodes.filter((node) => node.writers.length > 0);
  const stateLink = (node: Node) => nodeLink(state, node, node.value?.type ?? "");
  const figures = tiles([
    ["Time per call", hasRuns && timeText(data.time)],
    ["Between nodes", hasRuns && timeText(data.timeBetweenNodes)],
    ["Nodes", wholeText(operators.length)],
    ["Constants", constants > 0 && byteText(constants)],
    ["Arena", data.arenas.length > 0 && byteText(sum(data.arenas, (arena) => arena.bytes))],
    ["File", byteText(file.bytes)],
    ["Engine", state.model.hasTimes && engines.length === 1 && engines[0]],
  ]);
  return [
    heading("graph", data.name, `${file.name} · ${format}`),
    figures,
    html(
      "div",
      "columns",
      ...breakdowns(state, operators, data.timeBetweenNodes),
      symbolFacts(data.symbols),
      section("State", shortList(states, stateLink, 4)),
      timeFacts(data.times),
    ),
  ];
}

function groupDetails(state: State, nodes: Node[]): Child[] {
  const { hasTimes, time } = state.model;
  const figures = tiles([
    ["Time", hasTimes && timeText(timeOf(nodes))],
    ["Share", hasTimes && shareText(timeOf(nodes), time)],
    ["Results", byteText(bytesOf(nodes))],
    ["Constants", byteText(bytesOf(constantsOf(nodes)))],
  ]);
  const link = (node: Node) => nodeLink(state, node, hasTimes ? timeText(node.time) : node.data.op);
  const members = section(
    "Nodes",
    shortList(
      nodes.toSorted((a, b) => b.time - a.time),
      link,
      6,
    ),
  );
  return [figures, html("div", "columns", ...breakdowns(state, nodes), members)];
}

function selectionDetails(state: State, { kind, name, node, nodes }: Selection): Child[] {
  const close = iconButton("close", "Back to the overview", () => state.selection.set(undefined));
  return [
    heading(kind, name, node?.data.op ?? countText(nodes.size, "node"), close),
    ...(node ? nodeDetails(state, node) : groupDetails(state, [...nodes])),
  ];
}

export function detailsPanel(state: State, inspection: Inspection): HTMLElement {
  const panel = html("section", { class: "details", "aria-label": "Details" });
  state.selection.watch((selection) => {
    fill(panel, selection ? selectionDetails(state, selection) : overview(state, inspection));
    panel.scrollTop = 0;
  });
  return panel;
}
