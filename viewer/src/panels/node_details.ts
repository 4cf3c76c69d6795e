// All that is known of one node.
import type { Field, Result } from "../data";
import { type Child, html } from "../dom";
import { byteText, numberOf, numberText, shareText, timeText, wholeText } from "../format";
import { runsOf } from "../graph/captions";
import { bytesOf, constantsOf, namesOf, type Node, type Origin, placeOf, timeOf } from "../model";
import type { State } from "../state";
import { remarkOn, statisticText } from "../values";
import { breakdowns } from "./breakdowns";
import {
  type Fact,
  factList,
  nodeLink,
  section,
  shortList,
  symbolFacts,
  tiles,
  timeFacts,
} from "./parts";

function source(origin: Origin): HTMLElement {
  const { file, code, module, op } = origin;
  const place = html("span", { title: file }, placeOf(origin) || op);
  const caption = html("div", "place", place, module && html("span", "muted", `in ${module}`));
  return html("div", "source", caption, code && html("code", {}, code));
}

function spreadFacts(result: Result): Child {
  const { type, spread } = result;
  const remark = remarkOn(result);
  if (!spread) return false;
  const deviation = numberOf(spread.deviation);
  const isNumeric = !type.startsWith("bool");
  return factList([
    ["min", statisticText(result, "min")],
    ["mean", statisticText(result, "mean")],
    ["max", statisticText(result, "max")],
    ["deviation", isNumeric && !Number.isNaN(deviation) && numberText(deviation)],
    ["zeros", isNumeric && wholeText(spread.zeros)],
    ["elements", remark || wholeText(spread.count)],
  ]);
}

/** A check marks several nodes where it cannot tell them apart. */
function blame(node: Node, nodes: readonly Node[]): string {
  const others = nodes.filter((other) => other.data.isFirstWrong && other !== node);
  const subject = others.length > 0 ? `This, or ${namesOf(others)},` : "This";
  return `${subject} is the first node that is wrong by its own fault.`;
}

function figures(state: State, node: Node): Fact[] {
  const { flops, bytesMoved } = node.data;
  const { error } = node;
  const nodes = node.withHeld();
  const time = timeOf(nodes);
  const isTimed = nodes.some((inner) => inner.data.times);
  const isFused = time === 0 && node.isFused;
  const rate = (amount?: number) =>
    !!amount && node.time > 0 && numberText(amount / node.time / 1e6);
  const constants = bytesOf(constantsOf(nodes));
  return [
    ["Time", isTimed && (isFused ? "fused" : timeText(time))],
    ["Share", isTimed && !isFused && shareText(time, state.model.time)],
    ["Overhead", node.held.length > 0 && node.time > 0 && timeText(node.time)],
    ["GFLOP/s", rate(flops)],
    ["GB/s", rate(bytesMoved)],
    ["Own error", error !== undefined && numberText(error)],
    ["Nodes", node.held.length > 0 && wholeText(nodes.slice(1).filter((n) => n.isOperator).length)],
    ["Size", node.resultBytes > 0 && byteText(node.resultBytes)],
    ["Constants", constants > 0 && byteText(constants)],
  ];
}

export function nodeDetails(state: State, node: Node): Child[] {
  const { data } = node;
  const { model } = state;
  const code = (fields: Field[]) =>
    factList(fields.map(([name, text]) => [model.text(name), html("code", {}, model.text(text))]));
  const operand = ([index, result]: [number, number]) => {
    const producer = model.nodes[index];
    return producer && nodeLink(state, producer, producer.data.results[result]?.type ?? "");
  };
  const result = ({ type, bytes }: Result) =>
    html("div", "item", html("span", "name", type), html("span", "muted", byteText(bytes)));
  const origins = node.origins.filter((origin) => origin.file || origin.op);
  const links = (title: string, nodes: Node[], note = (other: Node) => other.data.op) =>
    section(
      title,
      shortList(nodes, (other) => nodeLink(state, other, note(other))),
    );
  const types = [node, ...node.producers].flatMap((n) => n.data.results.map(({ type }) => type));
  const runs = runsOf(node, model);
  const bodies = node.held.filter((inner) => inner.data.kind === "body");
  const body = (inner: Node) => nodeLink(state, inner, runsOf(inner, model), inner.title);
  const placement = factList([
    ["module", data.module],
    ["engine", node.engine],
    ["kernel", data.kernel],
    ["inside", node.holder && nodeLink(state, node.holder, "")],
    ["instruction", data.instruction?.toString()],
    ["debug handle", data.debugHandle?.toString()],
  ]);
  return [
    data.isFirstWrong && html("p", "alert", blame(node, model.nodes)),
    runs && html("p", "remark", `This ${data.kind} ${runs}.`),
    tiles(figures(state, node)),
    html(
      "div",
      "columns",
      section(node.isBranch ? "Runs one of" : "Bodies", shortList(bodies, body)),
      links("Writes", node.writes, (written) => written.value?.type ?? ""),
      links("Written by", node.writers),
      ...breakdowns(state, node.withHeld().slice(1)),
      section(
        data.kind === "state" ? "Initial values" : "Values",
        ...data.results.map(spreadFacts),
      ),
      section("Source", shortList(origins, source)),
      section("Operands", shortList(data.operands, operand)),
      section("Results", shortList(data.results, result)),
      symbolFacts(model.symbolsIn(types)),
      links("Read by", node.consumers),
      node.held.length === 0 && !node.isFused && timeFacts(data.times),
      section("Arguments", code(data.arguments)),
      section("Placement", placement),
      section("Metadata", code(data.metadata)),
    ),
  ];
}
