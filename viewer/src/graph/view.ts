// The graph's pane: keeps the drawing in step with the state, and takes clicks and keys.
import { type Coloring, COLORINGS, type Scale } from "../colors";
import { fill, html, svg } from "../dom";
import { symbolsText } from "../format";
import { iconButton } from "../icons";
import type { Node } from "../model";
import type { Selection, State } from "../state";
import { Camera } from "./camera";
import { draw, type Drawing, writeShape } from "./draw";
import { contains, overlaps, type Rect } from "./geometry";
import {
  ancestorsOf,
  type Box,
  boxesIn,
  cardsIn,
  type Group,
  hierarchyOf,
  isOpen,
  shownAs,
} from "./hierarchy";
import { frameAround, rectOf, setOpen } from "./layout";
import { coloringButtons, legendOf } from "./legend";
import { bulkOf, closeAll, openAll, openAround, openAtFirst } from "./opening";

const ZOOM_STEP = 1.3;
const SMALLEST_SCALE_WITH_TEXT = 0.25;

export class GraphView {
  readonly element: HTMLElement;
  /** Told when the person opens or closes a group or, without `nodes`, all of them. */
  onToggle: ((isOpen: boolean, nodes?: readonly Node[]) => void) | undefined;
  private readonly stage = svg("g");
  private readonly screen = svg("svg", { tabindex: 0, "aria-label": "Drawing" }, this.stage);
  private readonly legend = html("div", {
    class: "toolbar legend",
    role: "note",
    "aria-label": "Legend",
  });
  private readonly whereabouts = html("div", { class: "toolbar whereabouts", role: "status" });
  private readonly camera = new Camera(this.screen, () => this.follow());
  private readonly root: Group;
  private readonly boxOfNode = new Map<Node, Box>();
  private readonly writes: [writer: Box, state: Box][] = [];
  private scale: Scale | undefined;
  private drawn: (Drawing & { region: Rect; hasText: boolean }) | undefined;
  /** The box that stands for the selection. */
  private chosen: Box | undefined;
  /** While the selection comes from a click on the drawing, which must not move under it. */
  private isPointing = false;
  private hasToggled = false;
  private isLayingOut = false;

  /** It has a button for each of the `colorings`, and opens to about `firstCards` cards. */
  constructor(
    private readonly state: State,
    colorings: readonly Coloring[] = Object.values(COLORINGS),
    firstCards?: number,
  ) {
    this.root = hierarchyOf(state.model);
    for (const box of boxesIn(this.root)) if (box.node) this.boxOfNode.set(box.node, box);
    for (const [node, box] of this.boxOfNode) {
      for (const written of node.writes.flatMap((target) => this.boxOfNode.get(target) ?? [])) {
        this.writes.push([box, written]);
      }
    }
    openAtFirst(this.root, firstCards);

    const tools = html(
      "div",
      "toolbar tools",
      iconButton("expand", "Expand all", () => this.toggleAll(true)),
      iconButton("collapse", "Collapse all", () => this.toggleAll(false)),
      iconButton("minus", "Zoom out (Ctrl and wheel)", () => this.camera.zoom(1 / ZOOM_STEP)),
      iconButton("plus", "Zoom in (Ctrl and wheel)", () => this.camera.zoom(ZOOM_STEP)),
      iconButton("fit", "Fit", () => this.camera.fit(rectOf(this.root))),
    );
    this.element = html(
      "section",
      "graph",
      this.screen,
      colorings.length > 0 && coloringButtons(state, colorings),
      tools,
      this.legend,
      this.whereabouts,
    );

    this.screen.addEventListener("click", (event) => this.onClick(event));
    this.screen.addEventListener("keydown", (event) => this.onKey(event));
    state.coloring.watch(() => {
      this.forget();
      this.follow();
    });
    state.matches.watch(() => this.mark());

    // The camera can find nothing until the pane has a size.
    let hasSize = false;
    state.selection.watch((selection) => {
      if (hasSize) this.onSelection(selection);
    });
    new ResizeObserver(() => {
      if (hasSize) {
        this.follow();
        return;
      }
      if (this.element.clientWidth === 0) return;
      hasSize = true;
      this.showStart();
      this.onSelection(state.selection.value);
    }).observe(this.element);
  }

  /** Opens or closes the innermost group that holds all the nodes or, without any, every group. */
  setOpen(isOpen: boolean, nodes?: readonly Node[]): void {
    if (!nodes) {
      if (isOpen) void this.expandAll();
      else this.collapseAll();
      return;
    }
    const drawn = nodes.filter((node) => this.boxOfNode.has(node));
    const box = drawn[0] && this.boxOfNode.get(drawn[0]);
    if (!box) return;
    const holdsAll = (group: Group) => {
      const inside = new Set(group.nodes);
      return drawn.every((node) => inside.has(node));
    };
    const group = [...(box.kind === "leaf" ? [] : [box]), ...ancestorsOf(box)].find(holdsAll);
    if (!group?.parent) return;
    if (isOpen) openAround(group);
    setOpen(group, isOpen);
    this.forget();
    this.camera.focus(rectOf(shownAs(group)), rectOf(shownAs(group)));
  }

  private showStart(): void {
    const bulk = bulkOf(this.root);
    const first = cardsIn(bulk)[0] ?? bulk;
    this.camera.fitReadably(rectOf(this.root), rectOf(shownAs(first)));
  }

  /** After a change to what is open, or to its colors. */
  private forget(): void {
    this.scale = undefined;
    this.drawn = undefined;
  }

  /** Moves the drawing with the camera. Only what is within a screen of the view exists. */
  private follow(): void {
    const { view, scale: zoom, transform } = this.camera;
    if (this.isLayingOut || view.width === 0) return;
    this.stage.setAttribute("transform", transform);
    fill(this.whereabouts, [html("bdi", {}, frameAround(this.root, view)?.name)]);
    const hasText = zoom >= SMALLEST_SCALE_WITH_TEXT;
    if (this.drawn?.hasText === hasText && contains(this.drawn.region, view)) return;

    if (!this.scale) {
      const shown = cardsIn(this.root).map((card) => card.nodes);
      this.scale = this.state.coloring.value.scale(this.state.model, shown);
      fill(this.legend, [...legendOf(this.scale), symbolsText(this.state.model.data.symbols)]);
    }
    const { x, y, width, height } = view;
    const region = { x: x - width, y: y - height, width: 3 * width, height: 3 * height };
    const style = { model: this.state.model, scale: this.scale, hasText };
    this.drawn = { ...draw(this.root, region, style), region, hasText };
    fill(this.stage, [this.drawn.element, ...this.writesIn(region)]);
    this.mark();
  }

  /** Arrows from writers to their states. They lead backwards, so they are no part of a layout. */
  private writesIn(region: Rect): SVGGElement[] {
    return this.writes.flatMap(([writer, state]) => {
      if (shownAs(writer) === shownAs(state)) return [];
      const [from, to] = [rectOf(shownAs(writer)), rectOf(shownAs(state))];
      return overlaps(region, from) || overlaps(region, to) ? writeShape(from, to) : [];
    });
  }

  /** Shows the selection and the search's matches on what is drawn. */
  private mark(): void {
    const selected = this.state.selection.value?.nodes;
    const matches = this.state.matches.value;
    const holdsAny = (box: Box, nodes: ReadonlySet<Node> | undefined) =>
      nodes !== undefined &&
      box.nodes.some(
        (node) =>
          nodes.has(node) ||
          node.producers.some((from) => nodes.has(from) && !this.boxOfNode.has(from)),
      );
    const isInChosen = (box: Box) => ancestorsOf(box).some((group) => group === this.chosen);
    for (const [{ classList }, box] of this.drawn?.boxes ?? []) {
      const isCard = !isOpen(box);
      const standsFor = isCard && !isInChosen(box) && holdsAny(box, selected);
      classList.toggle("selected", box === this.chosen || standsFor);
      classList.toggle("faded", isCard && matches !== undefined && !holdsAny(box, matches));
    }
    for (const [element, { ends }] of this.drawn?.wires ?? []) {
      const crosses = ends.some((n) => selected?.has(n)) && ends.some((n) => !selected?.has(n));
      // Wires can share a route, so the selected ones go on top.
      if (element.classList.toggle("selected", crosses)) element.parentNode?.append(element);
    }
  }

  private boxFor({ group, node, nodes, kind }: Selection): Box | undefined {
    if (group) return group;
    if (node) return this.boxOfNode.get(node) ?? this.boxOfNode.get(node.consumers[0] ?? node);
    if (kind !== "module") return undefined;
    const [first] = nodes;
    const box = first && this.boxOfNode.get(first);
    // The outermost box that holds nothing but the module.
    const isWithin = (outer: Box) =>
      outer.nodes.every((inner) => nodes.has(inner) || !inner.isOperator);
    return box && (ancestorsOf(box).slice(0, -1).findLast(isWithin) ?? box);
  }

  private onSelection(selection: Selection | undefined): void {
    this.chosen = selection && this.boxFor(selection);
    if (this.chosen && !this.isPointing) {
      const hasOpened = openAround(this.chosen);
      const [rect, frame] = [rectOf(this.chosen), rectOf(this.chosen.parent ?? this.root)];
      if (hasOpened) {
        this.forget();
        this.camera.focus(rect, frame);
      } else {
        this.camera.reveal(rect, frame);
      }
    }
    this.mark();
  }

  private select(box: Box | undefined): void {
    if (box?.node) {
      this.state.selectNode(box.node);
    } else if (box && box.kind !== "leaf") {
      const { kind, name, nodes } = box;
      this.state.selection.set({ kind, name, nodes: new Set(nodes), group: box });
    } else {
      this.state.selection.set(undefined);
    }
  }

  /** Keeps the middle of the group's top where it is on the screen. */
  private toggle(group: Group): void {
    const before = rectOf(group);
    setOpen(group, !group.isOpen);
    const after = rectOf(group);
    const dx = before.x + before.width / 2 - after.x - after.width / 2;
    this.forget();
    this.camera.pan(dx * this.camera.scale, (before.y - after.y) * this.camera.scale);
    if (!group.isOpen) this.camera.reveal(after);
    this.onToggle?.(group.isOpen, group.nodes);
  }

  private toggleAll(isOpen: boolean): void {
    this.setOpen(isOpen);
    this.onToggle?.(isOpen);
  }

  private async expandAll(): Promise<void> {
    this.isLayingOut = this.element.inert = true;
    await openAll(this.root, (done) =>
      fill(this.legend, [`Laying out: ${Math.round(100 * done)}%`]),
    );
    this.isLayingOut = this.element.inert = false;
    this.forget();
    this.showStart();
  }

  private collapseAll(): void {
    closeAll(this.root);
    this.forget();
    this.showStart();
  }

  private onClick({ target, detail: clicks }: MouseEvent): void {
    // A toggle moves the drawing, so the rest of a double click would hit something else.
    if (!(target instanceof Element) || (clicks > 1 && this.hasToggled)) return;
    const box = this.drawn?.boxes.get(target.closest(".box") ?? target);
    this.hasToggled = clicks === 2 || target.closest(".toggle") !== null;
    if (box && box.kind !== "leaf" && this.hasToggled) this.toggle(box);
    this.isPointing = true;
    this.select(box);
    this.isPointing = false;
  }

  /** Selects the card that holds the first node outside the selection on one side of it. */
  private step(side: "producers" | "consumers"): void {
    const inside = new Set(this.chosen?.nodes);
    const neighbors = [...inside].flatMap((node) => node[side]).filter((node) => !inside.has(node));
    const next = this.chosen
      ? neighbors.flatMap((node) => this.boxOfNode.get(node) ?? [])[0]
      : cardsIn(this.root)[0];
    if (next) this.select(shownAs(next));
  }

  private onKey(event: KeyboardEvent): void {
    const group = this.chosen?.kind === "leaf" ? undefined : this.chosen;
    const actions: Partial<Record<string, () => void>> = {
      ArrowUp: () => this.step("producers"),
      ArrowDown: () => this.step("consumers"),
      ArrowLeft: () => this.select(this.chosen?.parent?.parent ? this.chosen.parent : this.chosen),
      ArrowRight: () => this.select(group?.children[0] ?? this.chosen),
      Enter: () => {
        if (group && shownAs(group) === group) this.toggle(group);
      },
      "+": () => this.camera.zoom(ZOOM_STEP),
      "=": () => this.camera.zoom(ZOOM_STEP),
      "-": () => this.camera.zoom(1 / ZOOM_STEP),
      "0": () => this.camera.fit(rectOf(this.root)),
    };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}
