// Where the time of some nodes goes: by source line, by operator type and by engine.
import { at, entry, most } from "../arrays";
import { typeColors } from "../colors";
import { button, type Child, html, meter } from "../dom";
import { shareText, wholeText } from "../format";
import type { Node } from "../model";
import type { State } from "../state";
import { section, shortList } from "./parts";

const FIRST_ROWS = 5;

interface Class {
  name: string;
  members: Node[];
  /** Their time if the graph has any, and else their count. */
  weight: number;
}

function ranked(state: State, nodes: readonly Node[], classOf: (node: Node) => string): Class[] {
  const classes = new Map<string, Class>();
  for (const node of nodes.filter((node) => node.isOperator && classOf(node))) {
    const name = classOf(node);
    const found = entry(classes, name, () => ({ name, members: [], weight: 0 }));
    found.members.push(node);
    found.weight += state.model.hasTimes ? node.time : 1;
  }
  return [...classes.values()].filter((c) => c.weight > 0).sort((a, b) => b.weight - a.weight);
}

/** `remainder` is the time between the nodes, which makes their shares add up to the call. */
export function breakdowns(state: State, nodes: readonly Node[], remainder = 0): Child[] {
  const { hasTimes, time, engines } = state.model;
  const list = (
    kind: string,
    classOf: (node: Node) => string,
    label = (first: Node): Child[] => [classOf(first)],
    colorOf?: (name: string) => string,
  ) => {
    const classes = ranked(state, nodes, classOf);
    const longest = most(classes, ({ weight }) => weight);
    const row = ({ name, members, weight }: Class) =>
      button(
        { class: "link", title: name },
        () => state.selectNodes(kind, name, members),
        html("span", "name", ...label(at(members, 0))),
        meter(weight / longest, colorOf?.(name)),
        html("span", "amount", hasTimes ? shareText(weight, time) : wholeText(weight)),
      );
    return shortList(classes, row, FIRST_ROWS);
  };
  const codeOf = (node: Node) => node.origins[0]?.code ?? "";
  const lines = list(
    "line",
    (node) => node.place && `${node.place}  ${codeOf(node)}`,
    (node) => [html("span", "muted", node.place), html("code", {}, codeOf(node))],
  );
  const types = list("operator", (node) => node.data.op, undefined, typeColors(state.model));
  const share = html("span", "amount", shareText(remainder, time));
  const between =
    remainder > 0 && html("div", "item muted", html("span", "name", "between nodes"), share);
  return [
    section(hasTimes ? "Slowest lines" : "Lines", lines),
    section(hasTimes ? "Slowest operators" : "Operators", types, between),
    engines.length > 1 &&
      section(
        "Engines",
        list("engine", (node) => node.engine),
      ),
  ];
}
