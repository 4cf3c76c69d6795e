// The choice of what colours the graph, and the key to its colours.
import type { Scale } from "../colours";
import { button, type Child, html, swatch } from "../dom";
import type { Colouring, State } from "../state";

export function colouringButtons(state: State): HTMLElement {
  const { hasTimes, hasErrors } = state.model;
  const choice = (colouring: Colouring, label: string, title: string, isKnown = true) => {
    const element = button({ title }, () => state.colouring.set(colouring), label);
    element.disabled = !isKnown;
    state.colouring.watch((chosen) => (element.ariaPressed = String(chosen === colouring)));
    return element;
  };
  return html(
    "div",
    { class: "toolbar colourings", role: "group", "aria-label": "Colour by" },
    choice("time", "Time", "Mean time in a call, from the dump given to --et_dump", hasTimes),
    choice("memory", "Memory", "Bytes of results, and of the constants that are read"),
    choice("engine", "Engine", "What ran each node, or else its delegate"),
    choice("error", "Error", "Each node's own error, from a dump of taper check", hasErrors),
  );
}

export function legendOf({ legend }: Scale): Child[] {
  if (Array.isArray(legend)) {
    return legend.map(({ colour, label }) => html("span", {}, swatch(colour), label));
  }
  const ramp = swatch(`linear-gradient(to right, ${legend.ramp.join()})`);
  ramp.classList.add("ramp");
  return [html("span", {}, legend.low, ramp, legend.high)];
}
