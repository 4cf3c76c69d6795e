// Which groups are open.
import { sum } from "../arrays";
import { ancestorsOf, type Box, boxesIn, cardsIn, type Group } from "./hierarchy";
import { layoutOf, setOpen } from "./layout";

/** About as many cards as can be taken in at once. */
const FIRST_CARDS = 24;
/** Milliseconds of layout, after which the page gets a turn. */
const SLICE = 50;

function groupsAmong(boxes: Box[]): Group[] {
  return boxes.filter((box) => box.kind !== "leaf");
}

/** The innermost group with most of the graph's nodes, such as a transformer's list of layers. */
export function bulkOf(root: Group, within = root): Group {
  const inner = groupsAmong(within.children).find(
    (g) => g.kind !== "list" && 2 * g.nodes.length > root.nodes.length,
  );
  return inner ? bulkOf(root, inner) : within;
}

/** Opens the bulk of the graph, and then whole levels while they are small. */
export function openAtFirst(root: Group, mostCards = FIRST_CARDS): void {
  const bulk = bulkOf(root);
  for (const group of [bulk, ...ancestorsOf(bulk)]) setOpen(group, true);
  for (;;) {
    const cards = cardsIn(root);
    const closed = groupsAmong(cards).filter((group) => group.kind !== "list");
    const count = cards.length + sum(closed, (group) => group.children.flatMap(cardsIn).length - 1);
    if (closed.length === 0 || count > mostCards) {
      // Ranges say nothing about a model, so one of them shows what they are.
      if (closed[0]?.kind === "range") setOpen(closed[0], true);
      return;
    }
    for (const group of closed) setOpen(group, true);
  }
}

/** Returns whether anything was closed. */
export function openAround(box: Box): boolean {
  const closed = ancestorsOf(box).filter((group) => !group.isOpen);
  for (const group of closed) setOpen(group, true);
  return closed.length > 0;
}

export function closeAll(root: Group): void {
  // A branch or a loop opens with its bodies.
  for (const group of groupsAmong(boxesIn(root).slice(1))) {
    setOpen(group, group.node?.data.kind === "body");
  }
}

/** Lays out the groups a few at a time, and reports the fraction that is done. */
export async function openAll(root: Group, report: (done: number) => void): Promise<void> {
  const groups = groupsAmong(boxesIn(root)).reverse();
  for (const group of groups) setOpen(group, true);
  let pause = performance.now() + SLICE;
  for (const [k, group] of groups.entries()) {
    layoutOf(group);
    if (performance.now() < pause) continue;
    report(k / groups.length);
    await new Promise((resume) => setTimeout(resume));
    pause = performance.now() + SLICE;
  }
}
