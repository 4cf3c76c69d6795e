import { clamp } from "./arrays";
import { html } from "./dom";
import { onDrag } from "./drag";

/** Two panes, in a row or a column, with a divider that can be dragged. */
export function split(direction: "row" | "column", first: HTMLElement, second: HTMLElement) {
  const divider = html("div", { class: "divider", role: "separator" });
  const element = html("div", `split ${direction}`, first, divider, second);
  onDrag(divider, (dx, dy) => {
    const fraction =
      direction === "row"
        ? (first.offsetWidth + dx) / element.offsetWidth
        : (first.offsetHeight + dy) / element.offsetHeight;
    first.style.flexBasis = `${100 * clamp(fraction, 0.1, 0.9)}%`;
  });
  return element;
}
