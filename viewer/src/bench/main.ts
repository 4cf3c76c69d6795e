// The page of `taper bench report`.
import { at, unique } from "../arrays";
import { type Child, chooser, fill, html } from "../dom";
import { countText } from "../format";
import { icon } from "../icons";
import { themeButton } from "../theme";
import { changeTable } from "./changes";
import { type Commit, type Metric, METRICS, type Report, shortName } from "./data";
import { engineCharts } from "./engines";
import { historyCharts } from "./history";

function describe(commit: Commit): string {
  const date = commit.time === undefined ? [] : [new Date(commit.time * 1000).toDateString()];
  const machines = unique(commit.entries.map((result) => result.machine));
  return [commit.name, ...date, ...machines].join(" · ");
}

function section(id: string, title: string, note: string, ...content: Child[]): HTMLElement {
  return html("section", { id }, html("h2", {}, title), html("p", "muted", note), ...content);
}

function sections({ commits, threshold }: Report, position: number, metric: Metric): Child[] {
  const commit = at(commits, position);
  const base = commits[position - 1];
  const cards = (charts: Child[]) => html("div", "cards", ...charts);
  return [
    base &&
      section(
        "changes",
        "Changes",
        `From ${shortName(base)} to ${shortName(commit)}. Less is better.`,
        ...changeTable(base, commit, metric, threshold),
      ),
    section(
      "engines",
      "Engines side by side",
      `${describe(commit)}. Bars are against each model's best, and ± is one standard deviation.`,
      cards(engineCharts(commit, metric)),
    ),
    commits.length > 1
      ? section(
          "history",
          "History",
          `${countText(commits.length, "run")}, oldest first: ▲ regressed, ▼ improved, ✕ failed, ` +
            "✓ fixed. Each line has its own scale, and opens to its figures.",
          cards(historyCharts(commits, metric)),
        )
      : section("history", "Changes and history", "Give the results of several runs to see them."),
  ];
}

function show(report: Report): void {
  const { commits } = report;
  const results = commits.flatMap((commit) => commit.entries);
  const measured = METRICS.filter(
    ({ key }) => key === "latency" || results.some((result) => result.figures[key]),
  );
  const main = html("main");
  const draw = () =>
    fill(main, sections(report, commit.selectedIndex, at(measured, metric.selectedIndex)));
  const titles = measured.map(({ title }) => title);
  const metric = chooser("Metric", titles, 0, draw);
  const commit = chooser("Commit", commits.map(shortName), commits.length - 1, draw);
  const header = html(
    "header",
    {},
    html("span", "brand", icon("logo"), "taper"),
    html("h1", {}, "Benchmarks"),
    metric,
    commit,
    themeButton(),
  );
  document.title = "Benchmarks · taper";
  document.body.append(header, main);
  draw();
}

show(JSON.parse(document.getElementById("data")?.textContent ?? "") as Report);
