// Turns the part of a layout that is near the screen into SVG.
import { at } from "../arrays";
import type { Scale } from "../colours";
import { type Child, fill, svg } from "../dom";
import { countText, shortType } from "../format";
import type { Node } from "../model";
import { fit, FONTS, widthOf } from "../text_fit";
import type { Rect } from "./arrange";
import { overlaps } from "./camera";
import { type Box, type Group, isOpen } from "./hierarchy";
import { CARD, HEADER, layoutOf, type Wire } from "./layout";

const INSET = 12;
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
    const element = svg("g");
    for (const wire of layout.wires) {
      const [top, bottom] = [at(wire.stretches, 0).top, wire.stretches.at(-1)?.bottom ?? 0];
      const bounds = {
        x: 0,
        y: Math.min(top, bottom),
        width: layout.width,
        height: Math.abs(bottom - top),
      };
      if (overlaps(near, bounds)) drawing.wires.set(element.appendChild(wireShape(wire)), wire);
    }
    for (const [box, rect] of layout.rects) {
      if (!overlaps(near, rect)) continue;
      const shape = svg("g", {
        class: `box ${box.node?.data.kind ?? box.kind} ${isOpen(box) ? "frame" : "card"}`,
        transform: `translate(${rect.x} ${rect.y})`,
        role: box.kind === "leaf" ? "img" : "group",
        "aria-label": box.kind === "leaf" ? box.node.data.name : box.name,
      });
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

function wireShape({ stretches, isRouted, hasHead }: Wire): SVGGElement {
  const first = at(stretches, 0);
  let path = `M${first.x} ${first.top}V${first.bottom}`;
  let last = first;
  for (const next of stretches.slice(1)) {
    const middle = (last.bottom + next.top) / 2;
    path += `C${last.x} ${middle} ${next.x} ${middle} ${next.x} ${next.top}V${next.bottom}`;
    last = next;
  }
  return svg(
    "g",
    { class: isRouted ? "wire" : "wire unrouted" },
    svg("path", { d: path }),
    hasHead && svg("circle", { cx: last.x, cy: last.bottom, r: 3.5 }),
  );
}

/** A line with text at each end. That on the right may take up to `share` of it. */
function textLine(
  [x, y, end]: [x: number, y: number, end: number],
  left: [text: string, font: keyof typeof FONTS, keep?: string],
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

/** The type of the last value that it gives. */
function typeOf(box: Box): string {
  const last = box.nodes.findLast((node) => node.data.results.length > 0);
  const output = box.node?.data.kind === "output" ? box.node : undefined;
  const [, result = 0] = output?.data.operands[0] ?? [];
  return shortType((output?.producers[0] ?? last)?.data.results[result]?.type ?? "");
}

function subtitleOf(node: Node): string {
  return node.isOperator ? node.data.module || node.data.name : node.data.kind;
}

function card(box: Box, { scale, hasText }: Style): Child[] {
  const paint = scale.paint(box.nodes);
  const isLeaf = box.kind === "leaf";
  const outline = { ...CARD, rx: isLeaf && !box.node.isOperator ? CARD.height / 2 : RADIUS };
  const shapes = [
    !isLeaf && svg("rect", { class: "stack", ...outline, x: 6, y: 4, width: CARD.width - 12 }),
    svg("rect", { class: "body", ...outline }),
    paint && svg("rect", { class: "paint", ...outline, fill: paint.colour }),
  ];
  if (!hasText) return shapes;

  const inset = outline.rx > RADIUS ? INSET + 8 : INSET;
  const [x, end] = [isLeaf ? inset : TOGGLE_WIDTH, CARD.width - inset];
  const title = isLeaf ? box.node.title : box.name;
  const subtitle = isLeaf ? subtitleOf(box.node) : countText(box.nodes.length, "node");
  return [
    svg("title", {}, isLeaf ? box.node.data.name : box.name),
    ...shapes,
    ...textLine(
      [x, 21, end],
      [title, "title", isLeaf ? "start" : "end"],
      [paint?.label ?? "", "figure"],
    ),
    ...textLine([x, 37, end], [subtitle, "small", "end"], [typeOf(box), "small"]),
    !isLeaf && toggle(box, CARD.height),
  ];
}

function frame(group: Group, { width, height }: Rect, contents: Child, style: Style): Child[] {
  const label = style.scale.paint(group.nodes)?.label ?? "";
  const line = () =>
    textLine([TOGGLE_WIDTH, 21, width - INSET], [group.name, "title", "end"], [label, "figure"]);
  return [
    svg("rect", { class: "body", width, height, rx: RADIUS + 4 }),
    contents,
    ...(style.hasText ? [...line(), toggle(group, HEADER)] : []),
  ];
}
