// Puts the page together. Each graph's views are made when it is first chosen, and then kept.
import { at, entry } from "./arrays";
import type { Inspection } from "./data";
import { chooser, fill, html } from "./dom";
import { GraphView } from "./graph/view";
import { icon } from "./icons";
import { Model } from "./model";
import { arenaPanel } from "./panels/arena";
import { detailsPanel } from "./panels/details";
import { filePanel } from "./panels/file";
import { moduleTable, nodeTable, tensorTable, typeTable } from "./panels/tables";
import { tabs } from "./panels/tabs";
import { timelinePanel } from "./panels/timeline";
import { searchBox } from "./search";
import { split } from "./splitter";
import { State } from "./state";
import { themeButton } from "./theme";

interface Workspace {
  state: State;
  search: HTMLElement;
  panes: HTMLElement;
}

function workspace(inspection: Inspection, index: number): Workspace {
  const state = new State(new Model(at(inspection.graphs, index)));
  if (state.model.firstWrong) state.selectNode(state.model.firstWrong);
  const views = tabs([
    ["Nodes", () => nodeTable(state)],
    ["Operators", () => typeTable(state)],
    ["Modules", () => moduleTable(state)],
    ["Tensors", () => tensorTable(state)],
    ["Timeline", () => timelinePanel(state)],
    ["Arena", () => arenaPanel(state)],
    ["File", () => filePanel(inspection.file)],
  ]);
  const side = split("column", detailsPanel(state, inspection), views);
  const panes = split("row", new GraphView(state).element, side);
  return { state, search: searchBox(state), panes };
}

function show(inspection: Inspection): void {
  const searchSlot = html("div", "search-slot");
  const main = html("main");
  const workspaces = new Map<number, Workspace>();
  let current: Workspace | undefined;
  const choose = (index: number) => {
    current = entry(workspaces, index, () => workspace(inspection, index));
    fill(searchSlot, [current.search]);
    fill(main, [current.panes]);
  };

  const names = inspection.graphs.map((graph) => graph.name);
  // The method that ran is the one of interest.
  const first = Math.max(
    inspection.graphs.findIndex((graph) => graph.runs.length > 0),
    0,
  );
  const header = html(
    "header",
    {},
    html("span", "brand", icon("logo"), "taper"),
    html("h1", {}, inspection.runName),
    names.length > 1 && chooser("Graph", names, first, choose),
    searchSlot,
    themeButton(),
  );
  document.title = `${inspection.runName} · taper`;
  const warnings = inspection.warnings.map((text) => html("p", { role: "alert" }, text));
  document.body.append(header, ...warnings, main);
  if (names.length > 0) choose(first);
  else main.append(filePanel(inspection.file));

  document.addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLInputElement) return;
    if (event.key === "Escape") current?.state.selection.set(undefined);
    if (event.key === "/") {
      event.preventDefault();
      current?.search.querySelector("input")?.select();
    }
  });
}

show(JSON.parse(document.getElementById("data")?.textContent ?? "") as Inspection);
