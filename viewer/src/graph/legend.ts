// The choice of what colors the graph, and the key to its colors.
import type { Scale } from "../colors";
import { button, type Child, html, swatch } from "../dom";
import type { Coloring, State } from "../state";

export function coloringButtons(state: State): HTMLElement {
  const { hasTimes, hasErrors } = state.model;
  const choice = (coloring: Coloring, label: string, title: string, isKnown = true) => {
    const element = button({ title }, () => state.coloring.set(coloring), label);
    element.disabled = !isKnown;
    state.coloring.watch((chosen) => (element.ariaPressed = String(chosen === coloring)));
    return element;
  };
  return html(
    "div",
    { class: "toolbar colorings", role: "group", "aria-label": "Color by" },
    choice("time", "Time", "Mean time in a call, from the dump given to --etdump", hasTimes),
    choice("memory", "Memory", "Bytes of results, and of the constants that are read"),
    choice("engine", "Engine", "What ran each node, or else its delegate"),
    choice("error", "Error", "Each node's own error, from a dump of taper check", hasErrors),
  );
}

export function legendOf({ legend }: Scale): Child[] {
  if (Array.isArray(legend)) {
    return legend.map(({ color, label }) => html("span", {}, swatch(color), label));
  }
  const ramp = swatch(`linear-gradient(to right, ${legend.ramp.join()})`);
  ramp.classList.add("ramp");
  return [html("span", {}, legend.low, ramp, legend.high)];
}
