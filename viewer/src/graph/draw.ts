// Turns the part of a layout that is near the screen into SVG.
import { at, unique } from "../arrays";
import type { Scale } from "../colors";
import { type Child, fill, svg } from "../dom";
import type { Model } from "../model";
import { fit, FONTS, type Kept, widthOf } from "../text_fit";
import { runsOf, shapeOf, subtitleOf, titleOf } from "./captions";
import { overlaps, type Rect } from "./geometry";
import { ancestorsOf, type Box, type Group, isOpen } from "./hierarchy";
import { CARD, HEADER, type Layout, layoutOf, type Wire } from "./layout";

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
  model: Model;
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
        class: `box ${box.node?.data.kind.replace("body", "clause") ?? box.kind} ${isOpen(box) ? "frame" : "card"}`,
        transform: `translate(${rect.x} ${rect.y})`,
        role: box.kind === "leaf" ? "img" : "group",
        "aria-label": box.kind === "leaf" ? box.node.data.name : box.name,
      });
      shape.classList.toggle("odd", ancestorsOf(box).length % 2 === 0);
      if (box.nodes.some((node) => node.data.isFirstWrong)) shape.classList.add("wrong");
      if (box.node?.data.kind === "body" && box.node.neverRan) shape.classList.add("unused");
      const inner = { ...near, x: near.x - rect.x, y: near.y - rect.y };
      fill(shape, isOpen(box) ? frame(box, rect, contents(box, inner), style) : card(box, style));
      drawing.boxes.set(element.appendChild(shape), box);
    }
    if (group.node?.isBranch) element.append(...alternatives(layout));
    return element;
  }

  drawing.element.append(contents(root, region));
  return drawing;
}

/** An "or" between each two bodies of a branch. */
function alternatives({ rects }: Layout): SVGGElement[] {
  const bodies = [...rects]
    .filter(([box]) => box.node?.data.kind === "body")
    .map(([, rect]) => rect);
  bodies.sort((a, b) => a.x - b.x);
  return bodies.slice(1).map((right, k) => {
    const left = at(bodies, k);
    const [x, y] = [(left.x + left.width + right.x) / 2, right.y + right.height / 2];
    const mark = [svg("circle", { r: 11 }), svg("text", { y: 3.5 }, "or")];
    return svg("g", { class: "or", transform: `translate(${x} ${y})` }, ...mark);
  });
}

/** From the side of a writer to that of its state, which comes earlier in the drawing. */
export function writeShape(writer: Rect, state: Rect): SVGGElement {
  const side = ({ x, y, width, height }: Rect) => ({ x: x + width, y: y + height / 2 });
  const [from, to] = [side(writer), side(state)];
  const bow = Math.max(from.x, to.x) + 56;
  const path = `M${from.x} ${from.y}C${bow} ${from.y} ${bow} ${to.y} ${to.x + ARROW} ${to.y}`;
  const head = svg("path", { class: "tip", d: `M${to.x} ${to.y}l${ARROW} -3.5v7z` });
  return svg("g", { class: "write" }, svg("path", { d: path }), head);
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

/** A line with text at each end. That on the right may take a `part` of it. */
function textLine(
  [x, y, end]: [x: number, y: number, end: number],
  left: [text: string, font: keyof typeof FONTS, keep?: Kept],
  right: [text: string, font: keyof typeof FONTS],
  part = 0.55,
): Child[] {
  const rightText = fit(right[0], FONTS[right[1]], (end - x) * part);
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
    // A finger needs more than the part that lights up.
    svg("rect", { class: "reach", width: TOGGLE_WIDTH, height }),
    svg("rect", { x: 6, y: height / 2 - 10, width: 20, height: 20, rx: 6 }),
    svg("path", { d: `M0 ${height / 2}${chevron}` }),
  );
}

/** A path says most at its end, and a phrase at its start. */
function keptOf(text: string): Kept {
  return text.includes(" ") ? "start" : "end";
}

function card(box: Box, { model, scale, hasText }: Style): Child[] {
  const paint = scale.paint(box.nodes);
  const isLeaf = box.kind === "leaf";
  const outline = { ...CARD, rx: isLeaf && !box.node.isOperator ? CARD.height / 2 : RADIUS };
  const shapes = [
    !isLeaf && svg("rect", { class: "stack", ...outline, x: 6, y: 4, width: CARD.width - 12 }),
    svg("rect", { class: "body", ...outline }),
    paint?.color && svg("rect", { class: "paint", ...outline, fill: paint.color }),
  ];
  if (!hasText) return shapes;

  const [title, subtitle] = [titleOf(box), subtitleOf(box, model)];
  const inset = outline.rx > RADIUS ? INSET + 8 : INSET;
  const [x, end] = [isLeaf ? inset : TOGGLE_WIDTH, CARD.width - inset];
  return [
    svg("title", {}, isLeaf ? box.node.data.name : box.name),
    ...shapes,
    ...textLine(
      [x, 21, end],
      [title, "title", isLeaf ? "start" : keptOf(title)],
      [paint?.label ?? "", paint?.color ? "figure" : "small"],
    ),
    ...textLine([x, 37, end], [subtitle, "small", keptOf(subtitle)], [shapeOf(box), "small"]),
    !isLeaf && toggle(box, CARD.height),
  ];
}

function frame(group: Group, { width, height }: Rect, contents: Child, style: Style): Child[] {
  const runs = group.node?.data.kind === "body" ? runsOf(group.node, style.model) : "";
  const label = unique([runs, style.scale.paint(group.nodes)?.label])
    .filter(Boolean)
    .join(" · ");
  const title = titleOf(group);
  const line = () =>
    textLine(
      [TOGGLE_WIDTH, 21, width - INSET],
      [title, "title", keptOf(title)],
      [label, "figure"],
      runs ? 0.75 : undefined,
    );
  return [
    svg("rect", { class: "body", width, height, rx: RADIUS + 4 }),
    contents,
    ...(style.hasText ? [...line(), toggle(group, HEADER)] : []),
  ];
}
