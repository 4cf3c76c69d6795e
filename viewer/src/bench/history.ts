// A chart for each model, with a line across the commits for each of its entries.
import { at, most } from "../arrays";
import { type Child, html, svg, swatch } from "../dom";
import {
  type Commit,
  engineOf,
  type Figure,
  figureText,
  groupBy,
  type Metric,
  type Palette,
  type Result,
  shortName,
} from "./data";

const WIDTH = 520;
const HEIGHT = 200;
const MARGIN = { left: 64, right: 8, top: 10, bottom: 22 };
const MOST_LABELS = 6;

interface Point extends Figure {
  result: Result;
  position: number;
}

/** The distance between grid lines: round in the unit that the labels will have. */
function gridStep(highest: number, metric: Metric): number {
  const rough = highest / 4 || 1;
  if (metric.key === "memory" || metric.key === "size") return 2 ** Math.ceil(Math.log2(rough));
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}

function chart(commits: readonly Commit[], lines: Point[][], metric: Metric, palette: Palette) {
  const highest = most(lines.flat(), (point) => point.mean + point.deviation);
  const step = gridStep(highest, metric);
  const steps = Math.max(Math.ceil(highest / step), 1);
  const [left, right] = [MARGIN.left, WIDTH - MARGIN.right];
  const bottom = HEIGHT - MARGIN.bottom;
  const x = (position: number) => left + ((right - left) * (position + 0.5)) / commits.length;
  const y = (value: number) => bottom - ((bottom - MARGIN.top) * value) / (step * steps);

  const drawing = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" });
  for (let k = 0; k <= steps; k++) {
    const level = y(k * step);
    drawing.append(
      svg("line", { class: "grid", x1: left, x2: right, y1: level, y2: level }),
      svg("text", { class: "level", x: left - 8, y: level }, metric.text(k * step)),
    );
  }
  for (let k = commits.length - 1; k >= 0; k -= Math.ceil(commits.length / MOST_LABELS)) {
    const label = shortName(at(commits, k)).slice(0, 12);
    drawing.append(svg("text", { class: "commit", x: x(k), y: HEIGHT - 5 }, label));
  }
  for (const points of lines) {
    const engine = engineOf(at(points, points.length - 1).result);
    const path = points.map((point) => `${x(point.position)},${y(point.mean)}`).join(" ");
    const line = svg(
      "g",
      { class: "series", color: palette(engine) },
      svg("polyline", { points: path }),
    );
    for (const point of points) {
      const { mean, deviation, position, result } = point;
      const [y1, y2] = [y(Math.max(mean - deviation, 0)), y(mean + deviation)];
      const tip = `${engine}\n${at(commits, position).name}: ${figureText(point, metric)}\n${result.machine}`;
      line.append(
        svg("line", { x1: x(position), x2: x(position), y1, y2 }),
        svg("circle", { cx: x(position), cy: y(mean), r: 3 }, svg("title", {}, tip)),
      );
    }
    drawing.append(line);
  }
  return drawing;
}

export function historyCharts(
  commits: readonly Commit[],
  metric: Metric,
  palette: Palette,
): Child[] {
  const points = commits.flatMap((commit, position) =>
    commit.entries.flatMap((result) => {
      const figure = result.figures[metric.key];
      return figure ? [{ ...figure, result, position }] : [];
    }),
  );
  // An entry is followed by its id, and goes by its latest name.
  const lines = [...groupBy(points, (point) => point.result.id).values()];
  const latest = (line: Point[]) => at(line, line.length - 1).result;
  return [...groupBy(lines, (line) => latest(line).model)].map(([model, own]) => {
    const keys = own.map((line) => {
      const engine = engineOf(latest(line));
      return html("span", "name", swatch(palette(engine)), engine);
    });
    const legend = html("div", "legend", ...keys);
    return html(
      "section",
      "card",
      html("h3", "name", model),
      chart(commits, own, metric, palette),
      legend,
    );
  });
}
