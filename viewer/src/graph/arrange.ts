// Has dagre place rectangles from top to bottom, and route the links between them.
import { at, entry, least, most } from "../arrays";
import type { Point, Rect, Size } from "./geometry";

/** A port is where a link crosses the top or the bottom of the drawing. */
export type Item = Size | "entry" | "exit";
/** Positions in the list of items, and a number for the value that is carried. */
export type Link = [from: number, to: number, value?: number];

/** A vertical segment through one rank. Links bend only between ranks, where nothing lies. */
export interface Segment {
  x: number;
  top: number;
  bottom: number;
}

export interface Arrangement extends Size {
  rects: Rect[];
  /** For each link, a segment for each rank from its start to its end, unless it has no route. */
  routes: (Segment[] | undefined)[];
}

const SPACING = { nodesep: 24, edgesep: 16, ranksep: 30 };
/** dagre adds nodes wherever a link passes a rank. Links beyond this budget get no route. */
const MOST_CROSSINGS = 400;

/** Models repeat their layers, which then need only one layout. */
const known = new Map<string, Arrangement>();

/** Items must be in an order in which links lead forwards. Others get no route. */
export function arrange(items: Item[], links: Link[]): Arrangement {
  return entry(known, JSON.stringify([items, links]), () => arrangeAnew(items, links));
}

/** Each item is as high as it can be, but what merely prepares an operand sinks to its reader. */
function ranksOf(items: Item[], links: Link[]): number[] {
  const before = items.map((): number[] => []);
  const after = items.map((): number[] => []);
  for (const [from, to] of links.filter((link) => link[0] < link[1])) {
    at(before, to).push(from);
    at(after, from).push(to);
  }
  const ranks: number[] = [];
  const sinks: boolean[] = [];
  for (const [k, item] of items.entries()) {
    ranks.push(item === "entry" ? 0 : 1 + most(at(before, k), (from) => at(ranks, from)));
    const isFed = at(before, k).some((from) => !sinks[from] || at(after, from).length > 1);
    sinks.push(item !== "entry" && at(after, k).length > 0 && !isFed);
  }
  const last = most(ranks, (rank) => rank);
  for (const [k, item] of [...items.entries()].reverse()) {
    if (item === "exit") ranks[k] = last;
    else if (sinks[k]) ranks[k] = least(at(after, k), (to) => at(ranks, to)) - 1;
  }
  return ranks;
}

/** The long links that carry one value share the route of the longest, which is their trunk. */
function trunksOf(links: Link[], span: (link: Link) => number): Map<Link, Link> {
  const long = links.filter((link) => span(link) > 1).sort((a, b) => span(b) - span(a));
  const longest = new Map<string, Link>();
  return new Map(long.map((link) => [link, entry(longest, `${link[0]} ${link[2]}`, () => link)]));
}

/**
 * The links that dagre is given: the shortest, as far as the budget goes. Of those that follow a
 * trunk, it needs only the ones that hold the drawing together.
 */
function routable(links: Link[], trunks: Map<Link, Link>, span: (link: Link) => number): Set<Link> {
  const isBranch = (link: Link) => (trunks.get(link) ?? link) !== link;
  const forwards = links.filter((link) => link[0] < link[1]);
  forwards.sort((a, b) => Number(isBranch(a)) - Number(isBranch(b)) || span(a) - span(b));
  const joinedTo = new Map<number, number>();
  const pieceOf = (item: number): number => {
    const next = joinedTo.get(item);
    return next === undefined ? item : pieceOf(next);
  };
  const routed = new Set<Link>();
  let cost = 0;
  for (const link of forwards) {
    const [from, to] = [pieceOf(link[0]), pieceOf(link[1])];
    if (from === to && isBranch(link)) continue;
    // Dense neighbors cost time too, though less.
    cost += span(link) - 0.5;
    if (cost > MOST_CROSSINGS) break;
    routed.add(link);
    if (from !== to) joinedTo.set(to, from);
  }
  return routed;
}

function arrangeAnew(items: Item[], links: Link[]): Arrangement {
  const ranks = ranksOf(items, links);
  const span = ([from, to]: Link) => at(ranks, to) - at(ranks, from);
  const trunks = trunksOf(links, span);
  const routed = routable(links, trunks, span);
  const sizes = items.map((item) => (typeof item === "string" ? { width: 1, height: 1 } : item));

  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ ...SPACING });
  for (const [k, size] of sizes.entries()) graph.setNode(`${k}`, { ...size });
  for (const link of routed) {
    graph.setEdge(`${link[0]}`, `${link[1]}`, { minlen: span(link), weight: 1 });
  }
  dagre.layout(graph);

  const centers = sizes.map((_, k) => graph.node(`${k}`));
  const rankHeights = new Map<number, number>();
  for (const [k, { y }] of centers.entries()) {
    rankHeights.set(y, Math.max(rankHeights.get(y) ?? 0, at(sizes, k).height));
  }
  const segments = ({ x, y }: Point): Segment[] => {
    const height = rankHeights.get(y);
    return height === undefined ? [] : [{ x, top: y - height / 2, bottom: y + height / 2 }];
  };
  const routes = links.map((link) => {
    const guide = routed.has(link) ? link : trunks.get(link);
    const [start, end] = [at(centers, link[0]), at(centers, link[1])];
    if (!guide || !routed.has(guide) || end.y <= start.y) return undefined;
    const bends = graph.edge(`${guide[0]}`, `${guide[1]}`).points.slice(1, -1);
    return [start, ...bends.filter((bend) => bend.y < end.y), end].flatMap(segments);
  });
  const rects = sizes.map(({ width, height }, k) => {
    const { x, y } = at(centers, k);
    return { x: x - width / 2, y: y - height / 2, width, height };
  });

  // dagre's own bounds leave out the links.
  const parts = [...rects, ...routes.flatMap((route) => route ?? [])];
  const left = least(parts, (part) => part.x);
  for (const part of parts) part.x -= left;
  const width = most(parts, (part) => part.x + ("width" in part ? part.width : 0));
  return { rects, routes, width, height: most(rects, (rect) => rect.y + rect.height) };
}
