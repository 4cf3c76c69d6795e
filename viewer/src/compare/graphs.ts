// The two graphs. What is selected, opened or closed in one is in the other too.
import { GraphView } from "../graph/view";
import { html } from "../dom";
import type { Node } from "../model";
import { type Selection, State } from "../state";
import type { Choices } from "./choices";
import { type Both, both, type Row, type Side, SIDES } from "./data";
import { isLayer, type Pair } from "./pair";

const OTHER = { before: "after", after: "before" } as const;
/** Half a screen holds few cards, and closed modules show best where the changes are. */
const FIRST_CARDS = 12;

/** A node stands for its layer, and a box for the layers that it leads. */
function rowFor(pair: Pair, side: Side, { node, nodes, name }: Selection): Row | undefined {
  const [first] = [...nodes].flatMap((inner) => pair.layerOf(inner) ?? []);
  if (node && nodes.size === 1) return first;
  return pair.rowOf(pair.layersLedBy([...nodes], side), side, name) ?? first;
}

function select(pair: Pair, side: Side, state: State, row: Row | undefined): void {
  const layers = row ? pair.layersOf(row) : [];
  let nodes = layers.flatMap((layer) => pair.nodesOf(layer, side));
  if (row && !isLayer(row) && pair.modules.get(row.name) === row) {
    // A module's box also holds glue that counts for the layers around it.
    const inside = state.model.operators.filter(({ data }) =>
      `${data.module}.`.startsWith(`${row.name}.`),
    );
    if (inside.length > 0) nodes = inside;
  }
  if (row && nodes.length > 0) state.selectNodes("module", row.name, nodes);
  else state.selection.set(undefined);
}

/** The nodes of the other graph whose box stands for a box of this one. */
function counterparts(pair: Pair, side: Side, nodes: readonly Node[]): Node[] {
  return pair.layersLedBy(nodes, side).flatMap((layer) => {
    const others = pair.nodesOf(layer, OTHER[side]);
    const [lead] = others;
    return others.filter((n) => n.data.module === lead?.data.module && n.holder === lead.holder);
  });
}

export function linkedGraphs(pair: Pair, choices: Choices, titles: Both<string>): HTMLElement {
  const states = both((side) => new State(pair.models[side], choices.coloring));
  const views = both((side) => new GraphView(states[side], [], FIRST_CARDS));
  /** While a selection is being passed on, where it was made. */
  let origin: Side | "elsewhere" | undefined;
  const passOn = (from: Side | "elsewhere", act: () => void) => {
    origin = from;
    act();
    origin = undefined;
  };

  for (const side of SIDES) {
    states[side].selection.watch((selection) => {
      if (!origin) passOn(side, () => choices.row.set(selection && rowFor(pair, side, selection)));
    });
    choices.found.watch((layers) => {
      const nodes = layers && [...layers].flatMap((layer) => pair.nodesOf(layer, side));
      states[side].matches.set(nodes && new Set(nodes));
    });
    views[side].onToggle = (isOpen, nodes) => {
      const others = nodes && counterparts(pair, side, nodes);
      // The innermost box around a single node would be a wider one.
      if (!others || others.length > 1) views[OTHER[side]].setOpen(isOpen, others);
    };
  }
  choices.row.watch((row) => {
    const followers = SIDES.filter((side) => side !== origin);
    passOn("elsewhere", () => {
      for (const side of followers) select(pair, side, states[side], row);
    });
  });

  const pane = (side: Side, label: string) =>
    html(
      "section",
      { class: "side", "aria-label": label },
      html("h2", { title: titles[side] }, html("span", "badge", label), titles[side]),
      views[side].element,
    );
  return html("div", "sides", pane("before", "Before"), pane("after", "After"));
}
