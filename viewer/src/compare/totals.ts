// The strip of totals.
import { html } from "../dom";
import { colorOf } from "./colors";
import type { Both, Method } from "./data";
import { Change, ERROR, SIZE, TIME } from "./metrics";

function tile(name: string, change: Change): HTMLElement {
  const { figures, texts, percentText, isNoise } = change;
  const chip = isNoise
    ? html("span", { class: "chip", title: "Within the runs' own spread" }, `≈ ${percentText}`)
    : html("span", "chip", percentText);
  chip.style.background = colorOf(change, figures.before ?? 0);
  const isKnown = (figures.before ?? figures.after) !== null;
  return html(
    "div",
    { role: "group", "aria-label": name },
    html("dt", {}, name, percentText && chip),
    html(
      "dd",
      {},
      html("span", "muted", isKnown ? `${texts.before} → ` : "not measured"),
      isKnown && texts.after,
    ),
  );
}

export function totals({ total }: Method, fileBytes: Both<number>): HTMLElement {
  return html(
    "dl",
    { class: "totals", "aria-label": "Totals" },
    tile("Time per call", Change.of(TIME, total)),
    tile("File", new Change(SIZE, fileBytes)),
    tile("Weights", Change.of(SIZE, total)),
    tile("Output error", Change.of(ERROR, total)),
  );
}
