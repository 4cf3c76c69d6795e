// All that is known of one node.
import type { Field, Result } from "../data";
import { type Child, html } from "../dom";
import { byteText, numberText, shareText, timeText, wholeText } from "../format";
import { bytesOf, constantsOf, type Node, type Origin, placeOf, timeOf } from "../model";
import type { State } from "../state";
import { breakdowns } from "./breakdowns";
import { type Fact, factList, nodeLink, section, shortList, tiles, timeFacts } from "./parts";

function source(origin: Origin): HTMLElement {
  const { file, code, module, op } = origin;
  const place = html("span", { title: file }, placeOf(origin) || op);
  const caption = html("div", "place", place, module && html("span", "muted", `in ${module}`));
  return html("div", "source", caption, code && html("code", {}, code));
}

function spreadFacts({ spread }: Result): Child {
  if (!spread) return false;
  return factList([
    ["min", numberText(spread.min)],
    ["mean", numberText(spread.mean)],
    ["max", numberText(spread.max)],
    ["deviation", numberText(spread.deviation)],
    ["zeros", wholeText(spread.zeros)],
    ["not finite", spread.notFinite > 0 && wholeText(spread.notFinite)],
  ]);
}

function figures(state: State, node: Node): Fact[] {
  const { flops, bytesMoved, error } = node.data;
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
    ["GFLOP/s", rate(flops)],
    ["GB/s", rate(bytesMoved)],
    ["Own error", error !== undefined && numberText(error)],
    ["Nodes", node.held.length > 0 && wholeText(nodes.filter((n) => n.isOperator).length - 1)],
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
  const placement = factList([
    ["module", data.module],
    ["engine", node.engine],
    ["kernel", data.kernel],
    ["inside", node.holder && nodeLink(state, node.holder, "")],
    ["instruction", data.instruction?.toString()],
    ["debug handle", data.debugHandle?.toString()],
  ]);
  return [
    data.isFirstWrong &&
      html("p", "alert", "This is the first node that is wrong by its own fault."),
    tiles(figures(state, node)),
    html(
      "div",
      "columns",
      ...breakdowns(state, node.withHeld().slice(1)),
      section("Source", shortList(origins, source)),
      section("Operands", shortList(data.operands, operand)),
      section("Results", shortList(data.results, result)),
      section(
        "Read by",
        shortList(node.consumers, (reader) => nodeLink(state, reader, reader.data.op)),
      ),
      node.held.length === 0 && !node.isFused && timeFacts(data.times),
      section("Values", ...data.results.map(spreadFacts)),
      section("Arguments", code(data.arguments)),
      section("Placement", placement),
      section("Metadata", code(data.metadata)),
    ),
  ];
}
