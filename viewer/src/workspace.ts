// The views of one graph, arranged for the size of the screen.
import type { Graph, Inspection } from "./data";
import { fill, html } from "./dom";
import { GraphView } from "./graph/view";
import { Model } from "./model";
import { arenaPanel } from "./panels/arena";
import { detailsPanel } from "./panels/details";
import { filePanel } from "./panels/file";
import { moduleTable, nodeTable, tensorTable, typeTable } from "./panels/tables";
import { type Tab, tabs } from "./panels/tabs";
import { timelinePanel } from "./panels/timeline";
import { searchBox } from "./search";
import { split } from "./splitter";
import { State } from "./state";

/** A phone that is upright, and one on its side. Neither has room for three panes. */
const NARROW = matchMedia("(max-width: 760px)");
const SHORT = matchMedia("(max-height: 520px)");

export class Workspace {
  readonly state: State;
  readonly search: HTMLElement;
  readonly element = html("div", "workspace");

  constructor(inspection: Inspection, graph: Graph) {
    const state = (this.state = new State(new Model(graph)));
    this.search = searchBox(state);
    this.showFault();
    const drawing = new GraphView(state).element;
    const details = detailsPanel(state, inspection);
    const views: Tab[] = [
      ["Nodes", () => nodeTable(state)],
      ["Operators", () => typeTable(state)],
      ["Modules", () => moduleTable(state)],
      ["Tensors", () => tensorTable(state)],
      ["Timeline", () => timelinePanel(state)],
      ["Arena", () => arenaPanel(state)],
      ["File", () => filePanel(inspection.file)],
    ];
    const arrange = () => {
      // A divider may have been dragged in the last arrangement.
      drawing.style.flexBasis = details.style.flexBasis = "";
      const side =
        NARROW.matches || SHORT.matches
          ? tabs([["Details", () => details], ...views])
          : split("column", details, tabs(views));
      fill(this.element, [split(NARROW.matches ? "column" : "row", drawing, side)]);
    };
    arrange();
    for (const query of [NARROW, SHORT]) query.addEventListener("change", arrange);
  }

  /** Selects the first wrong node, if there is one. */
  showFault(): void {
    const { firstWrong } = this.state.model;
    if (firstWrong) this.state.selectNode(firstWrong);
  }
}
