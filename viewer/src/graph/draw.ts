// Turns the part of a layout that is near the screen into SVG.
import { at } from "../arrays";
import type { Scale } from "../colors";
import { type Child, fill, svg } from "../dom";
import { countText, relativeModule, shortType } from "../format";
import { fit, FONTS, type Kept, widthOf } from "../text_fit";
import { overlaps, type Rect } from "./geometry";
import { ancestorsOf, type Box, type Group, isOpen } from "./hierarchy";
import { CARD, HEADER, layoutOf, type Wire } from "./layout";

const INSET = 12;
const ARROW = 6;
const RADIUS = 9;
const TOGGLE_WIDTH = 30;

export interface Drawing {
  element: SVGGElement;
  boxes: Map<Element, Box>;
  wires: Map<Element, Wire>;
}

export interface Style {
  scale: Scale;
  /** Far out, text cannot be read, and would take most of the time. */
  hasText: boolean;
}

export function draw(root: Group, region: Rect, style: Style): Drawing {
  const drawing: Drawing = { element: svg("g"), boxes: new Map(), wires: new Map() };

  /** `near` is the region, in the group's coordinates. */
  function contents(group: Group, near: Rect): SVGGElement {
    const layout = layoutOf(group);
    const wires = svg("g");
    const element = svg("g", {}, wires);
    for (const wire of layout.wires) {
      const [top, bottom] = [at(wire.segments, 0).top, wire.segments.at(-1)?.bottom ?? 0];
      const bounds = {
        x: 0,
        y: Math.min(top, bottom),
        width: layout.width,
        height: Math.abs(bottom - top),
      };
      if (overlaps(near, bounds)) drawing.wires.set(wires.appendChild(wireShape(wire)), wire);
    }
    for (const [box, rect] of layout.rects) {
      if (!overlaps(near, rect)) continue;
      const shape = svg("g", {
        class: `box ${box.node?.data.kind ?? box.kind} ${isOpen(box) ? "frame" : "card"}`,
        transform: `translate(${rect.x} ${rect.y})`,
        role: box.kind === "leaf" ? "img" : "group",
        "aria-label": box.kind === "leaf" ? box.node.data.name : box.name,
      });
      shape.classList.toggle("odd", ancestorsOf(box).length % 2 === 0);
      if (box.nodes.some((node) => node.data.isFirstWrong)) shape.classList.add("wrong");
      const inner = { ...near, x: near.x - rect.x, y: near.y - rect.y };
      fill(shape, isOpen(box) ? frame(box, rect, contents(box, inner), style) : card(box, style));
      drawing.boxes.set(element.appendChild(shape), box);
    }
    return element;
  }

  drawing.element.append(contents(root, region));
  return drawing;
}

function wireShape({ segments, isRouted, hasHead }: Wire): SVGGElement {
  const first = at(segments, 0);
  let path = `M${first.x} ${first.top}V${first.bottom}`;
  let last = first;
  // A straight line would hide behind the column of cards that it skips.
  const bow = isRouted ? 0 : 0.72 * CARD.width;
  for (const next of segments.slice(1)) {
    const top = next.top - ARROW;
    const middle = (last.bottom + top) / 2;
    const [leaving, arriving] = isRouted ? [middle, middle] : [last.bottom, top];
    path += `C${last.x + bow} ${leaving} ${next.x + bow} ${arriving} ${next.x} ${top}V${next.bottom}`;
    last = next;
  }
  return svg(
    "g",
    { class: isRouted ? "wire" : "wire unrouted" },
    svg("path", { d: path }),
    hasHead && svg("path", { class: "head", d: `M${last.x} ${last.bottom}l-3.5 ${-ARROW}h7z` }),
  );
}

/** A line with text at each end. That on the right may take about half of it. */
function textLine(
  [x, y, end]: [x: number, y: number, end: number],
  left: [text: string, font: keyof typeof FONTS, keep?: Kept],
  right: [text: string, font: keyof typeof FONTS],
): Child[] {
  const rightText = fit(right[0], FONTS[right[1]], (end - x) * 0.55);
  const room = end - x - widthOf(rightText, FONTS[right[1]]) - 8;
  return [
    svg("text", { class: left[1], x, y }, fit(left[0], FONTS[left[1]], room, left[2])),
    svg("text", { class: `${right[1]} right`, x: end, y }, rightText),
  ];
}

function toggle(group: Group, height: number): SVGGElement {
  const label = `${group.isOpen ? "Collapse" : "Expand"} ${group.name}`;
  const chevron = group.isOpen ? "m12 -2l4 4l4 -4" : "m14 -4l4 4l-4 4";
  return svg(
    "g",
    { class: "toggle", role: "button", "aria-label": label },
    svg("rect", { x: 6, y: height / 2 - 10, width: 20, height: 20, rx: 6 }),
    svg("path", { d: `M0 ${height / 2}${chevron}` }),
  );
}

/** The shape of the last value that leaves it. */
function shapeOf({ nodes }: Box): string {
  const inside = new Set(nodes);
  const last = nodes.findLast((node) => node.consumers.some((reader) => !inside.has(reader)));
  return shortType((last ?? nodes.at(-1))?.value?.type ?? "");
}

/** A module's path, without what the frames around the box have said. */
function pathFrom(box: Box, module: string): string {
  const outer = ancestorsOf(box).find((group) => group.kind === "module" && group.parent);
  return outer ? relativeModule(module, outer.name) : module;
}

function titleOf(box: Box): string {
  if (box.kind === "leaf") return box.node.title;
  return box.kind === "module" ? pathFrom(box, box.name) : box.name;
}

function subtitleOf(box: Box): string {
  if (box.kind !== "leaf") return countText(box.nodes.length, "node");
  const { isOperator, data, place } = box.node;
  return isOperator ? pathFrom(box, data.module) || place || data.name : data.kind;
}

function card(box: Box, { scale, hasText }: Style): Child[] {
  const paint = scale.paint(box.nodes);
  const isLeaf = box.kind === "leaf";
  const outline = { ...CARD, rx: isLeaf && !box.node.isOperator ? CARD.height / 2 : RADIUS };
  const shapes = [
    !isLeaf && svg("rect", { class: "stack", ...outline, x: 6, y: 4, width: CARD.width - 12 }),
    svg("rect", { class: "body", ...outline }),
    paint?.color && svg("rect", { class: "paint", ...outline, fill: paint.color }),
  ];
  if (!hasText) return shapes;

  const inset = outline.rx > RADIUS ? INSET + 8 : INSET;
  const [x, end] = [isLeaf ? inset : TOGGLE_WIDTH, CARD.width - inset];
  return [
    svg("title", {}, isLeaf ? box.node.data.name : box.name),
    ...shapes,
    ...textLine(
      [x, 21, end],
      [titleOf(box), "title", isLeaf ? "start" : "end"],
      [paint?.label ?? "", paint?.color ? "figure" : "small"],
    ),
    ...textLine([x, 37, end], [subtitleOf(box), "small", "end"], [shapeOf(box), "small"]),
    !isLeaf && toggle(box, CARD.height),
  ];
}

function frame(group: Group, { width, height }: Rect, contents: Child, style: Style): Child[] {
  const label = style.scale.paint(group.nodes)?.label ?? "";
  const line = () =>
    textLine(
      [TOGGLE_WIDTH, 21, width - INSET],
      [titleOf(group), "title", "end"],
      [label, "figure"],
    );
  return [
    svg("rect", { class: "body", width, height, rx: RADIUS + 4 }),
    contents,
    ...(style.hasText ? [...line(), toggle(group, HEADER)] : []),
  ];
}
