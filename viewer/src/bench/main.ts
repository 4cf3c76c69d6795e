// The page of `taper bench report`.
import { at, unique } from "../arrays";
import { categoryColor } from "../colors";
import { chooser, fill, html } from "../dom";
import { countText } from "../format";
import { icon } from "../icons";
import { themeButton } from "../theme";
import { type Commit, engineOf, METRICS, shortName } from "./data";
import { engineCharts } from "./engines";
import { historyCharts } from "./history";

function describe(commit: Commit): string {
  const date = commit.time === undefined ? [] : [new Date(commit.time * 1000).toDateString()];
  const machines = unique(commit.entries.map((result) => result.machine));
  return [commit.name, ...date, ...machines].join(" · ");
}

function show(commits: Commit[]): void {
  const results = commits.flatMap((commit) => commit.entries);
  const measured = METRICS.filter(
    ({ key }) => key === "latency" || results.some((result) => result.figures[key]),
  );
  const engines = unique(results.map(engineOf));
  const palette = (engine: string) => categoryColor(engines.indexOf(engine), 0.9);
  const main = html("main");
  let metric = at(measured, 0);
  let commit = at(commits, commits.length - 1);

  const draw = () => {
    const history = commits.length > 1 ? historyCharts(commits, metric, palette) : [];
    const span =
      commits.length > 1
        ? `${countText(commits.length, "commit")}, oldest first.`
        : "Give the results of several commits to see it.";
    fill(main, [
      html("h2", {}, "Engines side by side"),
      html(
        "p",
        "muted",
        `${describe(commit)}. Less is better, and a whisker is one standard deviation.`,
      ),
      html("div", { class: "cards", id: "engines" }, ...engineCharts(commit, metric, palette)),
      html("h2", {}, "History"),
      html("p", "muted", span),
      html("div", { class: "cards", id: "history" }, ...history),
    ]);
  };
  const header = html(
    "header",
    {},
    html("span", "brand", icon("logo"), "taper"),
    html("h1", {}, "Benchmarks"),
    chooser(
      "Metric",
      measured.map(({ title }) => title),
      0,
      (index) => {
        metric = at(measured, index);
        draw();
      },
    ),
    chooser("Commit", commits.map(shortName), commits.length - 1, (index) => {
      commit = at(commits, index);
      draw();
    }),
    themeButton(),
  );
  document.title = "Benchmarks · taper";
  document.body.append(header, main);
  draw();
}

show(JSON.parse(document.getElementById("data")?.textContent ?? "") as Commit[]);
