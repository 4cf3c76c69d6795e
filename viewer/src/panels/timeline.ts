// One call from left to right: its modules, its instructions, and the calls inside delegates.
import { at, most, unique } from "../arrays";
import { categoryColour, NEUTRAL, typeColours } from "../colours";
import type { Run } from "../data";
import { chooser, html } from "../dom";
import { shareText, timeText } from "../format";
import type { Node } from "../model";
import type { State } from "../state";
import { type Block, Chart, type Plot } from "./chart";
import { emptyPanel } from "./tabs";

const MOST_MODULE_LANES = 5;

interface Span {
  name: string;
  node: Node | undefined;
  depth: number;
  start: number;
  time: number;
}

function durationText(time: number, run: Run): string {
  return `${timeText(time)} · ${shareText(time, run.time)} of the call`;
}

/** A block for each stretch of consecutive spans that are in one module at a depth. */
function moduleBlocks(state: State, run: Run, spans: Span[], depth: number): Block[] {
  const blocks: Block[] = [];
  let open: Block | undefined;
  let openName = "";
  for (const { node, start, time } of spans) {
    const path = node?.data.module ? node.data.module.split(".", depth + 1) : [];
    const name = path.join(".");
    if (path.length <= depth) {
      open = undefined;
    } else if (open && openName === name) {
      open.width = start + time - open.x;
    } else {
      const { model } = state;
      const members = () => model.data.byModule.find((module) => module.name === name)?.nodes ?? [];
      const block: Block = {
        x: start,
        y: 1 + depth,
        width: time,
        height: 1,
        colour: categoryColour(0, 0.2),
        label: path.slice(/^\d+$/.test(at(path, depth)) ? -2 : -1).join("."),
        describe: () => [depth > 0 ? name : "", durationText(block.width, run)],
        choose: () => state.selectNodes("module", name, model.nodesAt(members())),
        isSelected: () => state.selection.value?.name === name && !state.selection.value.node,
      };
      blocks.push(block);
      [open, openName] = [block, name];
    }
  }
  return blocks;
}

function plotOf(state: State, run: Run): Plot {
  const { model } = state;
  const spans = run.spans.map(([name, index, depth, start, time]): Span => {
    return { name, node: model.nodes[index], depth, start, time };
  });
  const innermost = spans.filter(({ node, time }) => node?.held.length === 0 && time > 0);
  const modules = [...Array(MOST_MODULE_LANES).keys()]
    .map((depth) => moduleBlocks(state, run, innermost, depth))
    .filter((lane) => lane.length > 0);
  const laneOf = (depth: number) => (depth === 0 ? 0 : depth + modules.length);

  const colourOf = typeColours(model);
  const blockOf = ({ name, node, depth, start, time }: Span): Block => ({
    x: start,
    y: laneOf(depth),
    width: time,
    height: 1,
    colour: node ? colourOf(node.data.op) : NEUTRAL,
    label: node?.data.name ?? name,
    describe: () => [durationText(time, run), node?.data.module ?? "", node?.place ?? ""],
    choose: node && (() => state.selectNode(node)),
    isSelected: () => node !== undefined && state.selection.value?.nodes.has(node) === true,
  });
  const blocks = [...modules.flat(), ...spans.filter((span) => span.time > 0).map(blockOf)];

  const yLabels = unique(spans.map((span) => span.depth)).map((depth): [number, string] => [
    laneOf(depth) + 0.5,
    ["Call", "Instructions"][depth] ?? "In delegates",
  ]);
  if (modules.length > 0) yLabels.push([1.5, "Modules"]);
  return {
    blocks,
    width: most(blocks, (block) => block.x + block.width, run.time),
    height: most(blocks, (block) => block.y + 1),
    // More digits than elsewhere, so that ticks still differ when zoomed in.
    xText: (time) => `${Number(time.toPrecision(8))} ms`,
    yLabels,
    tallest: 34,
  };
}

export function timelinePanel(state: State): HTMLElement {
  const { runs, times } = state.model.data;
  if (runs.length === 0) {
    return emptyPanel(
      "No runs of this graph",
      "Record one with taper run --etdump, and pass it to --et_dump.",
    );
  }
  const median = runs.length >> 1;
  const chart = new Chart("Timeline", plotOf(state, at(runs, median)));
  state.selection.watch(() => chart.paint());
  const names = runs.map((run) => `Call ${run.number} of ${times.count}: ${timeText(run.time)}`);
  const caption = html(
    "div",
    "caption",
    chooser("Call", names, median, (index) => chart.setPlot(plotOf(state, at(runs, index)))),
    html("span", "hint", "Scroll to zoom, drag to pan, double-click to reset"),
  );
  return html("div", "panel", caption, chart.element);
}
