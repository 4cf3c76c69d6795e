// Lays out each open group by itself, so that the cost follows what is open, not the graph's size.
import { at, entry, least, most, unique } from "../arrays";
import type { Node } from "../model";
import { arrange, type Item, type Link, type Segment } from "./arrange";
import { contains, type Rect, type Size } from "./geometry";
import { ancestorsOf, type Box, type Group, isDrawn, isOpen } from "./hierarchy";

export const CARD: Size = { width: 236, height: 48 };
export const HEADER = 32;
const PADDING = 16;
/** How far the links from ports may reach up into the header. */
const PORT_DEPTH = 26;
/** Further values are drawn only as far as the group's frame. */
const MOST_PORTS = 12;

export interface Wire {
  segments: Segment[];
  /** False for a wire that goes directly to its end, behind whatever is in the way. */
  isRouted: boolean;
  /** False for a wire that goes on across a frame. */
  hasHead: boolean;
  /** The producers and consumers that it joins. */
  ends: Node[];
}

/** Positions are from the group's top left corner. */
export interface Layout extends Size {
  rects: Map<Box, Rect>;
  wires: Wire[];
  /** Where the value of each producer crosses the top and the bottom of the frame. */
  entries: Map<Node, number>;
  exits: Map<Node, number>;
}

/** A value on its way between two items of a group. */
interface Flow {
  from: number;
  to: number;
  producer: Node;
  consumers: Node[];
}

const layouts = new WeakMap<Group, Layout>();

export function layoutOf(group: Group): Layout {
  const layout = layouts.get(group) ?? layOut(group);
  layouts.set(group, layout);
  return layout;
}

export function setOpen(group: Group, open: boolean): void {
  if (group.isOpen === open) return;
  group.isOpen = open;
  for (const ancestor of ancestorsOf(group)) layouts.delete(ancestor);
}

/** Where a box is in the whole drawing. Its ancestors must be open. */
export function rectOf(box: Box): Rect {
  if (!box.parent) return { x: 0, y: 0, ...sizeOf(box) };
  const outer = rectOf(box.parent);
  const rect = layoutOf(box.parent).rects.get(box) ?? outer;
  return { ...rect, x: outer.x + rect.x, y: outer.y + rect.y };
}

/** The innermost open group that reaches from above the view to its middle. */
export function frameAround(outer: Group, view: Rect): Group | undefined {
  const upperMiddle = { x: view.x + view.width / 2, y: view.y, width: 0, height: view.height / 2 };
  const frame = outer.children.filter(isOpen).find((box) => contains(rectOf(box), upperMiddle));
  return frame && (frameAround(frame, view) ?? frame);
}

function sizeOf(box: Box): Size {
  const { width, height } = isOpen(box) ? layoutOf(box) : CARD;
  return { width, height };
}

/** The items of a group are its entries, then its children, then its exits. */
function flowsOf(group: Group): { entering: Node[]; leaving: Node[]; flows: Flow[] } {
  const owners = new Map(group.children.flatMap((box, k) => box.nodes.map((node) => [node, k])));
  const inside = [...owners.keys()];
  const isOutside = (node: Node) => !owners.has(node) && isDrawn(node);
  const read = unique(inside.flatMap((node) => node.producers));
  const entering = read.filter(isOutside).slice(0, MOST_PORTS);
  const leaving = inside.filter((node) => node.consumers.some(isOutside)).slice(0, MOST_PORTS);

  const itemOf = new Map([...owners].map(([node, k]) => [node, entering.length + k]));
  for (const [k, producer] of entering.entries()) itemOf.set(producer, k);
  const flows: Flow[] = [];
  for (const [producer, from] of itemOf) {
    const readers = new Map<number, Node[]>();
    const exit = leaving.indexOf(producer);
    for (const consumer of producer.consumers) {
      const child = owners.get(consumer) ?? (exit < 0 ? undefined : group.children.length + exit);
      if (child !== undefined) entry(readers, entering.length + child, () => []).push(consumer);
    }
    for (const [to, consumers] of readers) {
      if (to !== from) flows.push({ from, to, producer, consumers });
    }
  }
  // A jump leads to the bodies that it decides on.
  for (const [from, { node: jump }] of group.children.entries()) {
    if (!jump?.isJump) continue;
    for (const [to, { node: body }] of group.children.entries()) {
      if (to < from || body?.data.kind !== "body") continue;
      const ends = { from: entering.length + from, to: entering.length + to };
      flows.push({ ...ends, producer: jump, consumers: [body] });
    }
  }
  return { entering, leaving, flows };
}

/** Links that keep boxes without edges, such as a delegate's events, in a column. */
function columnLinks(itemCount: number, flows: Flow[]): Link[] {
  const linked = new Set(flows.flatMap((flow) => [flow.from, flow.to]));
  const loose = [...Array(itemCount).keys()].filter((item) => !linked.has(item));
  return loose.slice(1).map((item, k) => [at(loose, k), item]);
}

function layOut(group: Group): Layout {
  const { entering, leaving, flows } = flowsOf(group);
  const items: Item[] = [
    ...entering.map(() => "entry" as const),
    ...group.children.map(sizeOf),
    ...leaving.map(() => "exit" as const),
  ];
  const bundles = new Map<number, Flow[]>();
  for (const flow of flows) entry(bundles, flow.from * items.length + flow.to, () => []).push(flow);
  const values = new Map<Node, number>();
  const links = [...bundles.values()].map((bundle): Link => {
    const { from, to, producer } = at(bundle, 0);
    return [from, to, entry(values, producer, () => values.size)];
  });
  // The bodies of a branch are alternatives, which belong side by side.
  const column = group.node?.isBranch ? [] : columnLinks(items.length, flows);
  const arranged = arrange(items, [...links, ...column]);

  // Ports lie on the frame, and children within its padding.
  const inner = arranged.rects.slice(entering.length, items.length - leaving.length);
  const top = HEADER + PADDING - least(inner, (rect) => rect.y, PORT_DEPTH);
  const width = arranged.width + 2 * PADDING;
  const height = top + Math.max(arranged.height, PADDING + most(inner, (r) => r.y + r.height));
  const rects = arranged.rects.map((rect) => ({ ...rect, x: rect.x + PADDING, y: rect.y + top }));

  /** Where a value meets an item: at its port if it is an open group, and else in the middle. */
  const contact = (item: number, producer: Node, side: "entries" | "exits") => {
    const rect = at(rects, item);
    const box = group.children[item - entering.length];
    const port = box && isOpen(box) ? layoutOf(box)[side].get(producer) : undefined;
    const [ownY, frameY] = side === "exits" ? [rect.y + rect.height, 0] : [rect.y, height];
    const isEnd = box !== undefined && port === undefined;
    return { x: rect.x + (port ?? rect.width / 2), y: box ? ownY : frameY, isEnd };
  };

  const wires = new Map<string, Wire>();
  for (const [k, bundle] of [...bundles.values()].entries()) {
    const route = arranged.routes[k]?.map((segment) => ({
      x: segment.x + PADDING,
      top: segment.top + top,
      bottom: segment.bottom + top,
    }));
    for (const { from, to, producer, consumers } of bundle) {
      const [start, end] = [contact(from, producer, "exits"), contact(to, producer, "entries")];
      const segments = [
        { x: start.x, top: start.y, bottom: route?.[0]?.bottom ?? start.y },
        ...(route?.slice(1, -1) ?? []),
        { x: end.x, top: route?.at(-1)?.top ?? end.y, bottom: end.y },
      ];
      const make = () => ({ segments, isRouted: !!route, hasHead: end.isEnd, ends: [] });
      const { ends } = entry(wires, `${k} ${start.x} ${end.x}`, make);
      for (const node of [producer, ...consumers]) ends.push(node);
    }
  }

  const ports = (nodes: Node[], first: number) =>
    new Map(nodes.map((node, k) => [node, at(rects, first + k).x + 0.5]));
  return {
    width,
    height,
    rects: new Map(group.children.map((box, k) => [box, at(rects, entering.length + k)])),
    wires: [...wires.values()],
    entries: ports(entering, 0),
    exits: ports(leaving, items.length - leaving.length),
  };
}
