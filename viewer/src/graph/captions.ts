// What the boxes of a drawing say.
import { sum, unique } from "../arrays";
import { countText, relativeModule, shortType, symbolsText } from "../format";
import { memoryOf, type Model, namesOf, type Node, timeOf } from "../model";
import { ancestorsOf, type Box, type Group } from "./hierarchy";

/** A module's path, without what the frames around the box have said. */
function pathFrom(box: Box, module = ""): string {
  const outer = ancestorsOf(box).find((group) => group.module)?.module;
  return outer ? relativeModule(module, outer) : module;
}

/** A model may have dozens of delegates, so each is called after its module or its main parts. */
function delegateTitle(group: Group): string {
  const heaviestFirst = (a: Box, b: Box) =>
    timeOf(b.nodes) - timeOf(a.nodes) || memoryOf(b.nodes) - memoryOf(a.nodes);
  const modules = group.children.filter((box) => box.kind === "module");
  const parts = () => unique([...modules, ...group.children.toSorted(heaviestFirst)].map(titleOf));
  return pathFrom(group, group.module) || parts().join(", ");
}

export function titleOf(box: Box): string {
  if (box.kind === "leaf") return box.node.title;
  if (box.kind === "module") return pathFrom(box, box.name);
  if (box.node?.data.kind !== "delegate") return box.name;
  if (!box.isOpen) return delegateTitle(box);
  return [box.name, pathFrom(box, box.module)].filter(Boolean).join(" · ");
}

/** How often a body ran, if not in every call. */
export function runsOf(node: Node, model: Model): string {
  if (node.neverRan) return "never ran";
  const [ran, calls] = [node.runCount, model.data.times.count];
  return ran > 0 && ran < calls ? `ran in ${ran} of ${countText(calls, "call")}` : "";
}

export function subtitleOf(box: Box, model: Model): string {
  if (box.kind !== "leaf") {
    const count = sum(box.nodes, (node) => Number(node.isOperator && node !== box.node));
    const size = countText(count || box.nodes.length, "node");
    if (box.node?.data.kind === "delegate") return `${box.name.replace(/Backend$/, "")} · ${size}`;
    return box.node?.neverRan ? "never ran" : size;
  }
  const { isOperator, data, place, writes, writers, value } = box.node;
  if (writes.length > 0) return `writes ${namesOf(writes)}`;
  if (writers.length > 0) return `written by ${namesOf(writers)}`;
  if (isOperator) return pathFrom(box, data.module) || place || data.name;
  if (data.kind === "body") return "no calls";
  return [data.kind, symbolsText(model.symbolsIn([value?.type]))].filter(Boolean).join(" · ");
}

/** The shape of the last value that leaves it. */
export function shapeOf({ nodes }: Box): string {
  const inside = new Set(nodes);
  const last = nodes.findLast((node) => node.consumers.some((reader) => !inside.has(reader)));
  return shortType((last ?? nodes.at(-1))?.value?.type ?? "");
}
