// Puts the page together. Each graph's views are made when it is first chosen, and then kept.
import { at, entry } from "./arrays";
import type { Graph, Inspection } from "./data";
import { chooser, fill, html } from "./dom";
import { icon } from "./icons";
import { filePanel } from "./panels/file";
import { themeButton } from "./theme";
import { firstGraph, hasFailed, verdictBanner } from "./verdicts";
import { Workspace } from "./workspace";

function show(inspection: Inspection): void {
  const { graphs } = inspection;
  const searchSlot = html("div", "search-slot");
  const verdictSlot = html("div");
  const main = html("main");
  const workspaces = new Map<Graph, Workspace>();
  let current: Workspace | undefined;
  const choose = (index: number) => {
    const graph = at(graphs, index);
    current = entry(workspaces, graph, () => new Workspace(inspection, graph));
    menu.selectedIndex = index;
    fill(searchSlot, [current.search]);
    fill(verdictSlot, [verdictBanner(graphs, graph, showFault)]);
    fill(main, [current.element]);
  };
  const showFault = (index: number) => {
    choose(index);
    current?.showFault();
  };

  const names = graphs.map((graph) => (hasFailed(graph) ? `${graph.name} (wrong)` : graph.name));
  const menu = chooser("Graph", names, 0, choose);
  const header = html(
    "header",
    {},
    html("span", "brand", icon("logo"), "taper"),
    html("h1", {}, inspection.runName),
    names.length > 1 && menu,
    searchSlot,
    themeButton(),
  );
  document.title = `${inspection.runName} · taper`;
  const warnings = inspection.warnings.map((text) => html("p", { role: "alert" }, text));
  document.body.append(header, verdictSlot, ...warnings, main);
  if (names.length > 0) choose(firstGraph(graphs));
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
