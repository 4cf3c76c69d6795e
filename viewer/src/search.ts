// The search box, which marks what it finds and steps through it.
import { at } from "./arrays";
import { html } from "./dom";
import { Finder } from "./finder";
import { wholeText } from "./format";
import { icon } from "./icons";
import type { Node } from "./model";
import type { State } from "./state";

export function searchBox(state: State): HTMLElement {
  const input = html("input", {
    type: "search",
    placeholder: "Search modules, shapes, source",
    "aria-label": "Search",
    spellcheck: false,
    autocapitalize: "off",
  });
  const count = html("output", { "aria-label": "Matches" }, "/");
  let finder: Finder | undefined;
  let found: Node[] = [];
  let position = -1;

  input.addEventListener("input", () => {
    const isSearching = input.value.trim() !== "";
    found = (finder ??= new Finder(state.model)).find(input.value);
    position = -1;
    count.textContent = isSearching ? `${wholeText(found.length)} found` : "/";
    state.matches.set(isSearching ? new Set(found) : undefined);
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
