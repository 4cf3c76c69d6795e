// How a change and its verdict are written. Nothing here judges: the report has the verdicts.
import { html } from "../dom";
import type { Change, Result } from "./data";

const TENTHS = new Intl.NumberFormat("en", {
  style: "percent",
  minimumFractionDigits: 1,
  signDisplay: "exceptZero",
});

/** Each class that has a color has a sign too. */
const LOOKS: Record<string, { tone: string; sign: string }> = {
  failed: { tone: "bad", sign: "✕" },
  "still failing": { tone: "bad", sign: "✕" },
  regressed: { tone: "bad", sign: "▲" },
  improved: { tone: "good", sign: "▼" },
  fixed: { tone: "good", sign: "✓" },
  "within noise": { tone: "unsure", sign: "?" },
};

export function lookOf(verdict = ""): { tone: string; sign: string } {
  return LOOKS[verdict] ?? { tone: "plain", sign: "" };
}

export function changeText({ change }: Change): string {
  if (change === undefined) return "";
  return change === null ? "+∞" : TENTHS.format(change);
}

export function verdictLabel({ verdict }: Change): HTMLElement {
  const { tone, sign } = lookOf(verdict);
  return html("span", { class: `outcome ${tone}`, "data-sign": sign }, verdict);
}

export function reasonOf(result: Result | undefined, prefix = ""): HTMLElement | undefined {
  return result?.failure ? html("code", "reason", prefix + result.failure) : undefined;
}
