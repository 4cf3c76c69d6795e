// Has dagre place rectangles from top to bottom, and route the links between them.
import { at, entry, least, most } from "../arrays";

export type Point = dagre.Point;

export interface Size {
  width: number;
  height: number;
}

export interface Rect extends Point, Size {}

/** A port is where a link crosses the top or the bottom of the drawing. */
export type Item = Size | "entry" | "exit";
/** Positions in the list of items. */
export type Link = [from: number, to: number];

/** A vertical stretch through one rank. Links bend only between ranks, where nothing lies. */
export interface Stretch {
  x: number;
  top: number;
  bottom: number;
}

export interface Arrangement extends Size {
  rects: Rect[];
  /** For each link, a stretch for each rank from its start to its end, unless it has no route. */
  routes: (Stretch[] | undefined)[];
}

const SPACING = { nodesep: 24, edgesep: 16, ranksep: 28 };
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

/** The shortest links, as far as the budget goes. */
function routable(links: Link[], span: (link: Link) => number): Set<Link> {
  const forwards = links.filter((link) => link[0] < link[1]).sort((a, b) => span(a) - span(b));
  let [crossings, count] = [0, 0];
  // Dense neighbours cost time too, though less.
  const fits = (link: Link) => (crossings += span(link) - 1) + ++count / 2 <= MOST_CROSSINGS;
  return new Set(forwards.filter(fits));
}

function arrangeAnew(items: Item[], links: Link[]): Arrangement {
  const ranks = ranksOf(items, links);
  const span = ([from, to]: Link) => at(ranks, to) - at(ranks, from);
  const routed = routable(links, span);
  const sizes = items.map((item) => (typeof item === "string" ? { width: 1, height: 1 } : item));

  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ ...SPACING });
  for (const [k, size] of sizes.entries()) graph.setNode(`${k}`, { ...size });
  for (const link of routed) {
    graph.setEdge(`${link[0]}`, `${link[1]}`, { minlen: span(link), weight: 1 });
  }
  dagre.layout(graph);

  const centres = sizes.map((_, k) => graph.node(`${k}`));
  const rankHeights = new Map<number, number>();
  for (const [k, { y }] of centres.entries()) {
    rankHeights.set(y, Math.max(rankHeights.get(y) ?? 0, at(sizes, k).height));
  }
  const stretches = ({ x, y }: Point): Stretch[] => {
    const height = rankHeights.get(y);
    return height === undefined ? [] : [{ x, top: y - height / 2, bottom: y + height / 2 }];
  };
  const routes = links.map((link) => {
    if (!routed.has(link)) return undefined;
    const bends = graph.edge(`${link[0]}`, `${link[1]}`).points.slice(1, -1);
    return [at(centres, link[0]), ...bends, at(centres, link[1])].flatMap(stretches);
  });
  const rects = sizes.map(({ width, height }, k) => {
    const { x, y } = at(centres, k);
    return { x: x - width / 2, y: y - height / 2, width, height };
  });

  // dagre's own bounds leave out the links.
  const parts = [...rects, ...routes.flatMap((route) => route ?? [])];
  const left = least(parts, (part) => part.x);
  for (const part of parts) part.x -= left;
  const width = most(parts, (part) => part.x + ("width" in part ? part.width : 0));
  return { rects, routes, width, height: most(rects, (rect) => rect.y + rect.height) };
}
