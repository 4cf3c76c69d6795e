// The search box, which finds the layers of the nodes that either graph's search would find.
import { html } from "../dom";
import { Finder } from "../finder";
import { wholeText } from "../format";
import { icon } from "../icons";
import type { Choices } from "./choices";
import { type Layer, SIDES } from "./data";
import type { Pair } from "./pair";

export function layerSearch(pair: Pair, choices: Choices): HTMLElement {
  const input = html("input", {
    type: "search",
    placeholder: "Search layers",
    "aria-label": "Search",
    spellcheck: false,
    autocapitalize: "off",
  });
  const count = html("output", { "aria-label": "Matches" }, "/");
  let finders: Finder[] | undefined;
  let found: Layer[] = [];

  input.addEventListener("input", () => {
    const query = input.value.trim();
    finders ??= SIDES.map((side) => new Finder(pair.models[side]));
    const nodes = finders.flatMap((finder) => finder.find(query));
    const layers = new Set(nodes.map((node) => pair.layerOf(node)));
    found = pair.method.layers.filter(
      (layer) => layers.has(layer) || layer.name === query || layer.status === query,
    );
    count.textContent = query ? `${wholeText(found.length)} found` : "/";
    choices.found.set(query ? new Set(found) : undefined);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || found.length === 0) return;
    const position = found.findIndex((layer) => layer === choices.row.value);
    const next = event.shiftKey ? Math.max(position, 0) - 1 : position + 1;
    choices.row.set(found.at(next % found.length));
  });
  return html("label", "search", icon("search"), input, count);
}
