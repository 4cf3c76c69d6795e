// Colors are translucent, so that one set suits both themes and text stays readable on them.
import { at, clamp, most, unique } from "./arrays";
import { byteText, numberText, timeText } from "./format";
import { errorOf, memoryOf, type Model, type Node, timeOf } from "./model";

const HUES = [222, 28, 160, 285, 345, 192, 50, 110, 255, 8];
export const NEUTRAL = "hsl(222 12% 56% / 0.4)";

/** The color of the category at a position in some list. */
export function categoryColor(position: number, opacity = 0.62): string {
  return position < 0 ? NEUTRAL : `hsl(${at(HUES, position % HUES.length)} 78% 58% / ${opacity})`;
}

/** Gives each operator type a color, which tables and charts share. */
export function typeColors(model: Model): (op: string) => string {
  const positions = new Map(model.data.byType.map((type, position) => [type.name, position]));
  return (op) => categoryColor(positions.get(op) ?? -1);
}

export interface Paint {
  /** Empty for a remark that is not on the scale. */
  color: string;
  /** The figure that the color stands for. */
  label: string;
}

export interface Scale {
  paint: (nodes: readonly Node[]) => Paint | undefined;
  legend: { ramp: string[]; low: string; high: string } | Paint[];
}

function ramp(fromHue: number, toHue: number): (fraction: number) => string {
  return (t) => `hsl(${fromHue + (toHue - fromHue) * t} 92% 56% / ${0.06 + 0.56 * t})`;
}

function rampLegend(color: (fraction: number) => string, low: string, high: string) {
  return { ramp: [0, 0.25, 0.5, 0.75, 1].map(color), low, high };
}

function linearScale(
  shown: readonly (readonly Node[])[],
  measure: (nodes: readonly Node[]) => number,
  text: (value: number) => string,
  color: (fraction: number) => string,
): Scale {
  const high = most(shown, measure);
  return {
    paint(nodes) {
      const value = measure(nodes);
      if (value <= 0) return undefined;
      return { color: color(Math.min(value / high, 1)), label: text(value) };
    },
    legend: rampLegend(color, "0", text(high)),
  };
}

function timeScale(shown: readonly (readonly Node[])[]): Scale {
  const { paint, legend } = linearScale(shown, timeOf, timeText, ramp(40, 6));
  const remark = (nodes: readonly Node[]) => {
    if (nodes.every((node) => node.isFused)) return { color: "", label: "fused" };
    return nodes.every((node) => node.neverRan) ? { color: "", label: "never ran" } : undefined;
  };
  return { paint: (nodes) => paint(nodes) ?? remark(nodes), legend };
}

/**
 * Logarithmic and fixed, from float32's rounding up, so that a sound program looks calm. A wrong
 * node is at the top whatever its error. If a check failed at no node, nothing is green.
 */
function errorScale({ data, firstWrong }: Model): Scale {
  const [low, high] = [1e-7, 1e-1];
  const color = ramp(data.verdict?.isRight === false && !firstWrong ? 50 : 150, -10);
  return {
    paint(nodes) {
      const error = errorOf(nodes);
      const label = error === undefined ? "wrong" : numberText(error);
      const isWrong = nodes.some((node) => node.data.isFirstWrong) || Number.isNaN(error);
      if (isWrong) return { color: color(1), label };
      if (error === undefined) return undefined;
      const fraction = Math.log(clamp(error, low, high) / low) / Math.log(high / low);
      return { color: color(fraction), label };
    },
    legend: rampLegend(color, `≤${numberText(low)}`, `≥${numberText(high)}`),
  };
}

function engineScale(model: Model): Scale {
  const paints = model.engines.map((label, position) => ({
    color: categoryColor(position, 0.3),
    label,
  }));
  return {
    paint(nodes) {
      const engines = unique(nodes.map((node) => node.engine)).filter(Boolean);
      if (engines.length > 1) return { color: NEUTRAL, label: "mixed" };
      return paints.find((paint) => paint.label === engines[0]);
    },
    legend: paints,
  };
}

/** A way to color a graph. */
export interface Coloring {
  label: string;
  description: string;
  suits: (model: Model) => boolean;
  /** `shown` has the nodes of each box that is drawn closed. */
  scale: (model: Model, shown: readonly (readonly Node[])[]) => Scale;
}

/** Times and sizes are scaled to the largest of the boxes that are shown. */
export const COLORINGS = {
  time: {
    label: "Time",
    description: "Time in a typical call, from the dump given to --etdump",
    suits: (model) => model.hasTimes,
    scale: (_, shown) => timeScale(shown),
  },
  memory: {
    label: "Memory",
    description: "Bytes of results, and of the constants that are read",
    suits: () => true,
    scale: (_, shown) => linearScale(shown, memoryOf, byteText, ramp(180, 228)),
  },
  engine: {
    label: "Engine",
    description: "What ran each node, or else its delegate",
    suits: () => true,
    scale: engineScale,
  },
  error: {
    label: "Error",
    description: "Each node's own error, from a dump of taper check",
    suits: (model) => model.hasErrors,
    scale: errorScale,
  },
} satisfies Record<string, Coloring>;

/** The coloring that says most about a graph. */
export function firstColoring(model: Model): Coloring {
  const hasFailed = model.firstWrong !== undefined || model.data.verdict?.isRight === false;
  if (hasFailed && model.hasErrors) return COLORINGS.error;
  return model.hasTimes ? COLORINGS.time : COLORINGS.memory;
}
