// The search box, which finds nodes by name, operator, module, type, engine or source.
import { at } from "./arrays";
import { html } from "./dom";
import { wholeText } from "./format";
import { icon } from "./icons";
import { type Node, placeOf } from "./model";
import type { State } from "./state";

function textOf(node: Node): string {
  const { name, op, module, results, kernel } = node.data;
  const types = results.map((result) => result.type);
  const source = node.origins.flatMap((o) => [placeOf(o), o.code, o.module, o.op]);
  return [name, op, module, node.engine, kernel, ...types, ...source].join("\n").toLowerCase();
}

export function searchBox(state: State): HTMLElement {
  const input = html("input", {
    type: "search",
    placeholder: "Search nodes, modules, source",
    "aria-label": "Search",
    spellcheck: false,
  });
  const count = html("output", { "aria-label": "Matches" }, "/");
  let texts: string[] | undefined;
  let found: Node[] = [];
  let position = -1;

  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const isMatch = (texts ??= state.model.nodes.map(textOf)).map(
      (text) => words.length > 0 && words.every((word) => text.includes(word)),
    );
    found = state.model.nodes.filter((node) => isMatch[node.index]);
    // Weights come first in a graph, but are seldom what is sought.
    found.sort((a, b) => Number(b.isOperator) - Number(a.isOperator));
    position = -1;
    count.textContent = words.length > 0 ? `${wholeText(found.length)} found` : "/";
    state.matches.set(words.length > 0 ? new Set(found) : undefined);
  });

  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || found.length === 0) return;
    position =
      (event.shiftKey ? Math.max(position, 0) - 1 + found.length : position + 1) % found.length;
    count.textContent = `${wholeText(position + 1)} of ${wholeText(found.length)}`;
    state.selectNode(at(found, position));
  });

  return html("label", "search", icon("search"), input, count);
}
