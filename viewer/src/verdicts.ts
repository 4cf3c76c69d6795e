// What `taper check` concluded, above all else on the page.
import type { Graph } from "./data";
import { button, type Child, html } from "./dom";

function wrongNodeOf(graph: Graph) {
  return graph.nodes.find((node) => node.isFirstWrong);
}

export function hasFailed(graph: Graph): boolean {
  return graph.verdict?.isRight === false || wrongNodeOf(graph) !== undefined;
}

/** The graph that a reader came for: one with a wrong node, one that failed, or one that ran. */
export function firstGraph(graphs: readonly Graph[]): number {
  const reasons = [wrongNodeOf, hasFailed, (graph: Graph) => graph.runs.length > 0];
  return reasons.map((reason) => graphs.findIndex(reason)).find((index) => index >= 0) ?? 0;
}

/** The verdict on the graph that is `shown`, and the way to each other one that failed. */
export function verdictBanner(
  graphs: readonly Graph[],
  shown: Graph,
  showFault: (index: number) => void,
): Child {
  const isFailure = graphs.some(hasFailed);
  if (!isFailure && !shown.verdict) return false;
  const links = graphs.map((graph, index) => {
    const target = graph === shown ? wrongNodeOf(graph)?.name : graph.name;
    return hasFailed(graph) && target && button({}, () => showFault(index), `Show ${target}`);
  });
  let conclusion = "Check passed";
  if (isFailure) conclusion = hasFailed(shown) ? "Check failed" : "Check failed in another method";
  return html(
    "div",
    {
      class: `verdict ${isFailure ? "failed" : "passed"}`,
      role: "status",
      "aria-label": "Verdict",
    },
    html("strong", {}, conclusion),
    html("p", { tabindex: 0 }, isFailure === hasFailed(shown) && shown.verdict?.text),
    ...links,
  );
}
