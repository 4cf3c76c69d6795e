// Nests a graph's nodes in groups that can be opened: modules, delegates, branches and loops.
import { at, entry } from "../arrays";
import { wholeText } from "../format";
import type { Model, Node } from "../model";

/** A layout takes quadratic time, so a group with more children is cut into ranges. */
const MOST_CHILDREN = 150;
const RANGE_STEP = 25;
const MOST_RANGES = 100;
/** More inputs or outputs than this would make a drawing too wide. */
const MOST_ENDS = 6;
/** Deeper modules are drawn in their ancestor at this depth. */
const DEEPEST_MODULE = 24;

export interface Leaf {
  kind: "leaf";
  node: Node;
  nodes: Node[];
  parent?: Group;
}

export interface Group {
  kind: "module" | "holder" | "range" | "list";
  name: string;
  /** The delegate, branch, loop or body that it stands for. */
  node?: Node;
  /** The path of the module that it, or all of a delegate, lies in. */
  module?: string;
  /** All that are drawn in it, at any depth. */
  nodes: Node[];
  /** Producers come before their consumers. */
  children: Box[];
  parent?: Group;
  isOpen: boolean;
}

export type Box = Leaf | Group;

/** A box that is yet to be put into modules. */
interface Member {
  box: Box;
  path: string[];
}

/**
 * A constant is listed with the calls that read it, as boxes for weights would swamp a drawing. The
 * jump that ends a body says no more than the body's frame.
 */
export function isDrawn({ data, consumers, holder, isJump, time }: Node): boolean {
  if (data.kind === "constant") return consumers[0]?.data.kind === "output";
  return !(isJump && data.operands.length === 0 && holder?.data.kind === "body" && time === 0);
}

function group(kind: Group["kind"], name: string, children: Box[], node?: Node): Group {
  const nodes = (node ? [node] : []).concat(children.flatMap((child) => child.nodes));
  const made: Group = { kind, name, node, nodes, children: inRanges(children), isOpen: false };
  for (const child of made.children) child.parent = made;
  return made;
}

function inRanges(boxes: Box[]): Box[] {
  if (boxes.length <= MOST_CHILDREN) return boxes;
  const size = RANGE_STEP * Math.max(2, Math.ceil(boxes.length / MOST_RANGES / RANGE_STEP));
  const ranges: Box[] = [];
  for (let start = 0; start < boxes.length; start += size) {
    const part = boxes.slice(start, start + size);
    const name = `${wholeText(start + 1)} to ${wholeText(start + part.length)}`;
    ranges.push(part.length > 1 ? group("range", name, part) : at(part, 0));
  }
  return ranges;
}

/** One call of a module, or a member that is in no module at this depth. */
interface Call {
  members: Member[];
  /** Above the position of each call that this one reads. */
  position: number;
  isRead: boolean;
}

/**
 * Gathers the members of each module at a depth. A module that reads what came from it, such as a
 * shared activation, starts another call, since one box for both would make a cycle.
 */
function callsOf(members: Member[], depth: number): Call[] {
  const calls: Call[] = [];
  const latest = new Map<string | undefined, Call>();
  const owners = new Map<Node, Call>();
  for (const [position, member] of members.entries()) {
    const name = member.path[depth];
    const read = member.box.nodes
      .flatMap((node) => node.producers)
      .flatMap((producer) => owners.get(producer) ?? []);
    let call = name === undefined ? undefined : latest.get(name);
    const limit = call?.isRead ? call.position : Infinity;
    if (!call || read.some((other) => other.position > limit)) {
      call = { members: [], position, isRead: false };
      calls.push(call);
      latest.set(name, call);
    }
    if (!call.isRead) call.position = position;
    call.members.push(member);
    for (const other of read) other.isRead ||= other !== call;
    for (const node of member.box.nodes) owners.set(node, call);
  }
  return calls.sort((a, b) => a.position - b.position);
}

/** A module with a single box in it is drawn as that box. */
function inModules(members: Member[], depth: number): Box[] {
  return callsOf(members, depth).map((call) => {
    const first = at(call.members, 0);
    if (call.members.length === 1) return first.box;
    const children = inModules(call.members, depth + 1);
    const name = first.path.slice(0, depth + 1).join(".");
    if (children.length === 1) return at(children, 0);
    return Object.assign(group("module", name, children), { module: name });
  });
}

function commonStart([first = [], ...others]: string[][]): string[] {
  return others.reduce((common, path) => {
    const end = common.findIndex((name, depth) => name !== path[depth]);
    return end < 0 ? common : common.slice(0, end);
  }, first);
}

function pathOf({ data }: Node): string[] {
  return data.module ? data.module.split(".", DEEPEST_MODULE) : [];
}

function memberOf(node: Node): Member {
  const held = membersOf(node.held);
  if (held.length === 0) return { box: { kind: "leaf", node, nodes: [node] }, path: pathOf(node) };
  // What has no source, such as a change of layout, must not take its holder out of a module.
  const placed = held.filter(({ box }) => box.nodes.some((inner) => inner.origins.length > 0));
  const path = commonStart(placed.map((member) => member.path));
  const { kind } = node.data;
  const children = kind === "control" ? held.map(({ box }) => box) : inModules(held, path.length);
  const box = group("holder", node.title, children, node);
  box.isOpen = kind === "body";
  if (kind === "delegate" && path.length > 0) box.module = path.join(".");
  return { box, path: kind === "control" && node.origins.length > 0 ? pathOf(node) : path };
}

/** State goes just before its first reader, and into the same module. */
function membersOf(nodes: Node[]): Member[] {
  const members: Member[] = [];
  const waiting = new Map<Node, Member[]>();
  for (const node of nodes.filter(isDrawn)) {
    const member = memberOf(node);
    const reader = node.consumers[0];
    if (node.data.kind === "state" && reader && reader.holder === node.holder) {
      entry(waiting, reader, () => []).push(member);
      continue;
    }
    for (const { box } of waiting.get(node) ?? []) members.push({ box, path: member.path });
    members.push(member);
  }
  return members;
}

/** Calls that only look at sizes, and on which nothing else depends. A compiler adds many. */
function sizeChecksIn(nodes: Node[]): Set<Node> {
  const found = new Set<Node>();
  for (const node of nodes.filter(({ data, holder }) => data.kind === "call" && !holder)) {
    const read = node.producers.filter(isDrawn);
    const isOfSizes = read.length > 0 && read.every((producer) => found.has(producer));
    if (node.title === "sym_size" || isOfSizes) found.add(node);
  }
  for (const node of [...found].reverse()) {
    const isNeeded = node.writes.length > 0 || node.consumers.some((next) => !found.has(next));
    if (isNeeded) found.delete(node);
  }
  return found;
}

/** The group that holds the whole graph. It is always open. */
export function hierarchyOf(model: Model): Group {
  const checks = sizeChecksIn(model.nodes);
  const members = membersOf(model.nodes.filter((node) => !node.holder && !checks.has(node)));
  const boxes = inModules(members, 0);
  const checkBoxes = [...checks].map((node) => memberOf(node).box);
  if (checks.size > 0) boxes.push(group("list", "checks of sizes", checkBoxes));
  const isEnd = (box: Box) => box.node?.data.kind === "input" || box.node?.data.kind === "output";
  const ends = (kind: "input" | "output") => {
    const found = boxes.filter((box) => box.node?.data.kind === kind);
    return found.length > MOST_ENDS ? [group("list", `${kind}s`, found)] : found;
  };
  const children = [...ends("input"), ...boxes.filter((box) => !isEnd(box)), ...ends("output")];
  const root = group("module", model.data.name, children);
  root.isOpen = true;
  return root;
}

export function isOpen(box: Box): box is Group & { isOpen: true } {
  return box.kind !== "leaf" && box.isOpen;
}

/** The box and all that are in it, parents first. */
export function boxesIn(box: Box): Box[] {
  return box.kind === "leaf" ? [box] : [box, ...box.children.flatMap(boxesIn)];
}

/** The boxes in it that are drawn closed. */
export function cardsIn(box: Box): Box[] {
  return isOpen(box) ? box.children.flatMap(cardsIn) : [box];
}

/** Innermost first. */
export function ancestorsOf(box: Box): Group[] {
  return box.parent ? [box.parent, ...ancestorsOf(box.parent)] : [];
}

/** The box, or the closed group that hides it. */
export function shownAs(box: Box): Box {
  return ancestorsOf(box).findLast((group) => !group.isOpen) ?? box;
}
