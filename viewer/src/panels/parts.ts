// What the details of a node, of several nodes and of a whole graph are made of.
import type { SizeSymbol, Statistics } from "../data";
import { button, type Child, fill, html, pathName } from "../dom";
import { countText, rangeText, timeText, wholeText } from "../format";
import type { Node } from "../model";
import type { State } from "../state";

/** A name and its value. Those without a value are left out. */
export type Fact = [name: string, value: Child];

export function section(title: string, ...children: Child[]): Child {
  const heading = html("h3", {}, title);
  return children.some(Boolean) && html("section", { "aria-label": title }, heading, ...children);
}

/** Large figures, in a row. */
export function tiles(facts: Fact[]): HTMLElement {
  const tile = ([name, value]: Fact) =>
    value && html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl", "tiles", ...facts.map(tile));
}

export function factList(facts: Fact[]): Child {
  const known = facts.filter(([, value]) => value);
  const list = html("dl", "facts");
  fill(
    list,
    known.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );
  return known.length > 0 && list;
}

export function timeFacts(times: Statistics | undefined): Child {
  if (!times || times.count < 2 || times.max === 0) return false;
  const names = ["min", "p10", "p90", "max"] as const;
  const cell = (name: (typeof names)[number]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, timeText(times[name])));
  return section(
    `Spread over ${countText(times.count, "call")}`,
    html("dl", "spread", ...names.map(cell)),
  );
}

export function symbolFacts(symbols: readonly SizeSymbol[]): Child {
  const ranges = factList(symbols.map((symbol) => [symbol.name, rangeText(symbol)]));
  const isBounded = symbols.every((symbol) => symbol.max !== null);
  const note = `Bytes are for the largest sizes${isBounded ? "" : ", or else the example's"}.`;
  return ranges && section("Dynamic sizes", ranges, html("p", "muted", note));
}

/** Shows the first few, and the rest on request. */
export function shortList<T>(items: readonly T[], show: (item: T) => Child, first = 8): Child {
  const list = html("div", "list", ...items.slice(0, first).map(show));
  const rest = items.length - first;
  if (rest > 0)
    list.append(button("more", () => fill(list, items.map(show)), `${wholeText(rest)} more`));
  return items.length > 0 && list;
}

export function nodeLink(
  state: State,
  node: Node,
  note: string,
  name = node.data.name,
): HTMLElement {
  const parts = [pathName(name), html("span", "muted", note)];
  return button("link", () => state.selectNode(node), ...parts);
}
