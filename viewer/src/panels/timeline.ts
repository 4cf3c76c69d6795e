// One call from left to right: its modules, its instructions, and the calls inside delegates.
import { at, most, sum } from "../arrays";
import { categoryColor, NEUTRAL, typeColors } from "../colors";
import type { Run } from "../data";
import { chooser, html } from "../dom";
import { relativeModule, shareText, timeText } from "../format";
import type { Node } from "../model";
import type { State } from "../state";
import { type Block, Chart, type Plot } from "./chart";
import { emptyPanel } from "./tabs";

const MOST_MODULE_LANES = 4;
const DEEPEST_MODULE = 16;
/** The finest step of a dump's clock, in milliseconds. */
const TICK = 1e-6;

type LaneBlock = Omit<Block, "y" | "height">;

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

/** A block for each run of consecutive spans that are in one module at a depth. */
function moduleBlocks(state: State, run: Run, spans: Span[], depth: number): LaneBlock[] {
  const blocks: LaneBlock[] = [];
  let open: LaneBlock | undefined;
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
      const block: LaneBlock = {
        x: start,
        width: time,
        color: categoryColor(0, 0.2),
        label: relativeModule(name, path.slice(0, -1).join(".")),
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

/** Leaves out wrappers, which fill the call with one block, and depths that few spans reach. */
function moduleLanes(state: State, run: Run, spans: Span[]): LaneBlock[][] {
  const lanes: LaneBlock[][] = [];
  for (let depth = 0; depth < DEEPEST_MODULE && lanes.length < MOST_MODULE_LANES; depth++) {
    const lane = moduleBlocks(state, run, spans, depth);
    const share = (block: LaneBlock) => block.width / run.time;
    if (sum(lane, share) < 0.1) break;
    if (most(lane, share) < 0.95) lanes.push(lane);
  }
  return lanes;
}

/** Spans that overlap, such as a delegate's phase and the calls in it, get lanes of their own. */
function stacked(spans: Span[]): Span[][] {
  const lanes: Span[][] = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start || b.time - a.time)) {
    const endOf = (last = span) => last.start + last.time;
    const lane = lanes.find((taken) => endOf(taken.at(-1)) <= span.start + TICK / 2);
    if (lane) lane.push(span);
    else lanes.push([span]);
  }
  return lanes;
}

function plotOf(state: State, run: Run): Plot {
  const { model } = state;
  const spans = run.spans
    .map(([name, index, depth, start, time]): Span => {
      return { name, node: model.nodes[index], depth, start, time };
    })
    .filter((span) => span.time > 0);
  const colorOf = typeColors(model);
  const blockOf = ({ name, node, start, time }: Span): LaneBlock => ({
    x: start,
    width: time,
    color: node ? colorOf(node.data.op) : NEUTRAL,
    label: name,
    describe: () => [durationText(time, run), node?.data.module ?? "", node?.place ?? ""],
    choose: node && (() => state.selectNode(node)),
    isSelected: () => node !== undefined && state.selection.value?.nodes.has(node) === true,
  });
  const lanesAt = (depth: number) =>
    stacked(spans.filter((span) => span.depth === depth)).map((lane) => lane.map(blockOf));
  const innermost = spans.filter(({ node }) => node?.held.length === 0 && node.origins.length > 0);
  const bands: [label: string, lanes: LaneBlock[][]][] = [
    ["Call", lanesAt(0)],
    ["Modules", moduleLanes(state, run, innermost)],
    ["Instructions", lanesAt(1)],
    ["In delegates", lanesAt(2)],
    ["On device", lanesAt(3)],
  ];

  const yLabels: Plot["yLabels"] = [];
  const lanes: LaneBlock[][] = [];
  for (const [label, band] of bands) {
    if (band.length > 0) yLabels.push([lanes.length + 0.5, label]);
    for (const lane of band) lanes.push(lane);
  }
  const blocks = lanes.flatMap((lane, y) => lane.map((block) => ({ ...block, y, height: 1 })));
  return {
    blocks,
    width: most(blocks, (block) => block.x + block.width, run.time),
    height: lanes.length,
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
      "Record one with taper run --etdump, and pass it to taper inspect.",
    );
  }
  const median = (runs.length - 1) >> 1;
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
