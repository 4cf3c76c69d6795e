// The choice of what colors the graph, and the key to its colors.
import type { Coloring, Scale } from "../colors";
import { button, type Child, html, swatch } from "../dom";
import type { State } from "../state";

export function coloringButtons(state: State, colorings: readonly Coloring[]): HTMLElement {
  const choice = (coloring: Coloring) => {
    const { label, description, suits } = coloring;
    const element = button({ title: description }, () => state.coloring.set(coloring), label);
    element.disabled = !suits(state.model);
    state.coloring.watch((chosen) => (element.ariaPressed = String(chosen === coloring)));
    return element;
  };
  return html(
    "div",
    { class: "toolbar colorings", role: "group", "aria-label": "Color by" },
    ...colorings.map(choice),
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
