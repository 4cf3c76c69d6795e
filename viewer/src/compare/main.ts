// The page of `taper inspect --baseline`. Each method's views are made when it is first chosen.
import { at, entry } from "../arrays";
import { button, chooser, fill, html } from "../dom";
import { countText } from "../format";
import { coloringButtons } from "../graph/legend";
import { icon } from "../icons";
import { Signal, State } from "../state";
import { themeButton } from "../theme";
import { Choices } from "./choices";
import { both, type Method, type Page } from "./data";
import { details } from "./details";
import { linkedGraphs } from "./graphs";
import { Pair } from "./pair";
import { layerSearch } from "./search";
import { layerTable } from "./table";
import { totals } from "./totals";

/** A phone has room for the table or the graphs. It sets `data-view` on the panes. */
function viewButtons(panes: HTMLElement): HTMLElement {
  const view = new Signal("Layers");
  view.watch((name) => (panes.dataset.view = name));
  const choice = (name: string) => {
    const element = button({}, () => view.set(name), name);
    view.watch((chosen) => (element.ariaPressed = String(chosen === name)));
    return element;
  };
  const attributes = { class: "toolbar colorings views", role: "group", "aria-label": "Show" };
  return html("div", attributes, choice("Layers"), choice("Graphs"));
}

function workspace(page: Page, method: Method) {
  const { files, file_bytes } = page.comparison;
  const pair = new Pair(page, method);
  const choices = new Choices(pair);
  const titles = both((side) => {
    const runs = method.runs[side];
    return runs > 0 ? `${files[side]}, ${countText(runs, "call")}` : files[side];
  });
  const panes = html(
    "div",
    "panes",
    linkedGraphs(pair, choices, titles),
    layerTable(pair, choices),
    details(pair, choices),
  );
  const metrics = coloringButtons(
    new State(pair.models.after, choices.coloring),
    choices.colorings,
  );
  const strip = html("div", "summary", totals(method, file_bytes), metrics, viewButtons(panes));
  return { choices, search: layerSearch(pair, choices), parts: [strip, panes] };
}

function show(page: Page): void {
  const { methods, files, warnings } = page.comparison;
  const searchSlot = html("div", "search-slot");
  const main = html("main");
  const workspaces = new Map<Method, ReturnType<typeof workspace>>();
  let choices: Choices | undefined;
  const choose = (index: number) => {
    const method = at(methods, index);
    const current = entry(workspaces, method, () => workspace(page, method));
    choices = current.choices;
    fill(searchSlot, [current.search]);
    fill(main, current.parts);
  };

  // A method that ran is of most interest, and one that only gives a constant of least.
  const interest = ({ runs, layers }: Method) =>
    Math.sign(runs.before) + Math.sign(runs.after) + Math.sign(layers.length);
  const first = methods.indexOf(
    at(
      methods.toSorted((a, b) => interest(b) - interest(a)),
      0,
    ),
  );
  const names = methods.map(({ name }) => name);
  const title = files.before === files.after ? files.after : `${files.before} → ${files.after}`;
  const header = html(
    "header",
    {},
    html("span", "brand", icon("logo"), "taper"),
    html("h1", {}, title),
    names.length > 1 && chooser("Method", names, first, choose),
    searchSlot,
    themeButton(),
  );
  document.title = `${page.after.runName} · taper`;
  document.body.append(header, ...warnings.map((text) => html("p", { role: "alert" }, text)), main);
  choose(first);

  document.addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLInputElement) return;
    if (event.key === "Escape") choices?.row.set(undefined);
    if (event.key === "/") {
      event.preventDefault();
      searchSlot.querySelector("input")?.select();
    }
  });
}

show(JSON.parse(document.getElementById("data")?.textContent ?? "") as Page);
