// The memory plan: where in an arena each tensor lies, and for which steps of the program.
import { at, most } from "../arrays";
import { typeColors } from "../colors";
import type { Arena } from "../data";
import { chooser, fill, html } from "../dom";
import { byteText, countText, shareText, wholeText } from "../format";
import type { State } from "../state";
import { type Block, Chart, type Plot } from "./chart";
import { emptyPanel } from "./tabs";

/** For each node, the step at which it runs. Inputs are there from the first, outputs to the last. */
function stepsOf(state: State): number[] {
  const isStep = state.model.nodes.map((node) => node.isOperator && node.held.length === 0);
  let count = 0;
  return isStep.map((runs) => (runs ? count++ : Math.max(count - 1, 0)));
}

function plotOf(state: State, arena: Arena): Plot {
  const steps = stepsOf(state);
  const colorOf = typeColors(state.model);
  const blocks = arena.allocations.map(
    ({ value: [index, result], lastUse, offset, bytes }): Block => {
      const node = at(state.model.nodes, index);
      const [first, last] = [at(steps, index), at(steps, lastUse)];
      return {
        x: first,
        y: arena.bytes - offset - bytes,
        width: last - first + 1,
        height: bytes,
        color: colorOf(node.data.op),
        label: node.data.name,
        describe: () => [
          node.data.results[result]?.type ?? "",
          `${byteText(bytes)} at offset ${wholeText(offset)}`,
          `steps ${first} to ${last}`,
        ],
        choose: () => state.selectNode(node),
        isSelected: () => state.selection.value?.nodes.has(node) === true,
      };
    },
  );
  return {
    blocks,
    width: most(steps, (step) => step + 1),
    height: arena.bytes,
    xUnit: 1,
    xText: (step) => `step ${wholeText(step)}`,
    yLabels: [0, 0.25, 0.5, 0.75, 1].map((part) => [
      (1 - part) * arena.bytes,
      byteText(part * arena.bytes),
    ]),
  };
}

/** The most bytes that are in use at one step. Tensors that share bytes count once. */
function peakOf({ blocks, width }: Plot): { bytes: number; step: number } {
  const starting = Array.from({ length: width }, (): Block[] => []);
  for (const block of blocks) at(starting, block.x).push(block);
  let peak = { bytes: 0, step: 0 };
  let live: Block[] = [];
  for (const [step, fresh] of starting.entries()) {
    live = [...live.filter((block) => block.x + block.width > step), ...fresh].sort(
      (a, b) => a.y - b.y,
    );
    let [bytes, end] = [0, -Infinity];
    for (const { y, height } of live) {
      bytes += Math.max(y + height - Math.max(y, end), 0);
      end = Math.max(end, y + height);
    }
    if (bytes > peak.bytes) peak = { bytes, step };
  }
  return peak;
}

export function arenaPanel(state: State): HTMLElement {
  const { arenas } = state.model.data;
  if (arenas.length === 0) {
    return emptyPanel("No memory plan", "Only the methods of a compiled program have arenas.");
  }
  const chart = new Chart("Arena", plotOf(state, at(arenas, 0)));
  state.selection.watch(() => chart.paint());
  const summary = html("span");
  const choose = (index: number) => {
    const arena = at(arenas, index);
    const plot = plotOf(state, arena);
    const { bytes, step } = peakOf(plot);
    chart.setPlot(plot);
    fill(summary, [
      `${countText(arena.allocations.length, "tensor")}. `,
      `The peak, at step ${step}, uses ${byteText(bytes)} (${shareText(bytes, arena.bytes || 1)}).`,
    ]);
  };
  choose(0);
  const names = arenas.map((arena) => `${arena.name}: ${byteText(arena.bytes)}`);
  return html(
    "div",
    "panel",
    html("div", "caption", chooser("Arena", names, 0, choose), summary),
    chart.element,
  );
}
