import { entry } from "../arrays";
import { button, fill, html } from "../dom";
import { Signal } from "../state";

export type Tab = [name: string, make: () => HTMLElement];

/** Each panel is made when it is first shown. */
export function tabs(panels: readonly Tab[]): HTMLElement {
  const list = html("div", { role: "tablist" });
  const body = html("div", { role: "tabpanel" });
  const made = new Map<number, HTMLElement>();
  const chosen = new Signal(0);
  for (const [index, [name, make]] of panels.entries()) {
    const tab = list.appendChild(button({ role: "tab" }, () => chosen.set(index), name));
    chosen.watch((shown) => {
      tab.ariaSelected = String(shown === index);
      if (shown === index) fill(body, [entry(made, index, make)]);
    });
  }
  return html("section", "tabs", list, body);
}

/** Stands in for a panel that has nothing to show. */
export function emptyPanel(fact: string, advice: string): HTMLElement {
  return html("div", "empty", html("strong", {}, fact), html("span", {}, advice));
}
