// Races taper against other engines in Chromium, and prints the tables of docs/performance.md.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { type Browser, launchChromium } from "../../web/tools/chromium.ts";
import { ISOLATION, serve, type Server, textRoute } from "../../web/tools/server.ts";
import { ENGINES, type Heat, type time, type Timing } from "./engines.ts";

const HERE = import.meta.dirname;
const MODELS = "resnet18,mobilenet_v2,efficientnet_b0,vit_base,minilm,distilgpt2";
const USAGE = `node benchmarks/web/race.ts [OPTION...]
  --models A,B      of benchmarks/models.py: ${MODELS}
  --engines A,B     ${Object.keys(ENGINES).join(",")}
  --threads 1,2
  --rounds 3        each gives every engine a fresh page, in turn
  --seconds 1       of warming up in each, and again of timing
  --folder DIR      where the models are, or are to be exported
  --package DIR     the folder with taper's index.js and .wasm files
  --json FILE       writes every time that was measured
  -- COMMAND...     runs export.py, for the models that are missing`;

const PAGE = `<!doctype html><script type="importmap">
  { "imports": { "@litertjs/wasm-utils": "/peers/@litertjs/wasm-utils/dist/index.js" } }
</script><body>`;

/** A float32 engine with a larger error has not computed the model. */
const LARGEST_FLOAT_ERROR = 1e-3;

type Result = Heat & Timing & { round: number; wasmBytes: number };

const { values: options, positionals: exporter } = parseArgs({
  allowPositionals: true,
  options: {
    models: { type: "string", default: MODELS },
    engines: { type: "string", default: Object.keys(ENGINES).join(",") },
    threads: { type: "string", default: "1,2" },
    rounds: { type: "string", default: "3" },
    seconds: { type: "string", default: "1" },
    folder: { type: "string", default: join(HERE, "../../build-wasm/race") },
    package: { type: "string", default: join(HERE, "../../web/node_modules/taper-pte") },
    json: { type: "string" },
    help: { type: "boolean" },
  },
});
const models = options.models.split(",");
const engines = options.engines.split(",") as Heat["engine"][];
const threadCounts = options.threads.split(",").map(Number);

function exportMissing(): void {
  const files = [...new Set(engines.map((engine) => ENGINES[engine].file))];
  const has = (model: string, file: string) => existsSync(join(options.folder, `${model}.${file}`));
  const missing = models.filter((model) => !files.every((file) => has(model, file)));
  if (missing.length === 0) return;
  const [program, ...flags] = exporter;
  if (!program) throw new Error(`${options.folder} lacks files of ${missing.join(", ")}`);
  flags.push(...missing, "-o", options.folder, "--files", files.join(","));
  execFileSync(program, flags, { stdio: ["ignore", 2, 2] });
}

/** A new context shares no cache and no process with an earlier one. */
async function runHeat(browser: Browser, server: Server, heat: Heat): Promise<Timing> {
  const context = await browser.newContext();
  try {
    const page = await context.newPage();
    await page.goto(server.url);
    return await page.evaluate(
      async ([url, chosen]) => ((await import(url)) as { time: typeof time }).time(chosen),
      ["/engines.js", heat] as [string, Heat],
    );
  } finally {
    await context.close();
  }
}

async function race(browser: Browser, server: Server, model: string, threads: number) {
  const results: Result[] = [];
  let runners = engines;
  for (let round = 0; round < Number(options.rounds); ++round) {
    for (const engine of round % 2 === 0 ? runners : runners.toReversed()) {
      const heat = { engine, model, threads, seconds: Number(options.seconds) };
      const label = `${model}, ${engine}, ${threads} thread(s)`;
      server.sent.clear();
      try {
        const timing = await runHeat(browser, server, heat);
        if (!(timing.error < (/fp16|int8/.test(engine) ? Infinity : LARGEST_FLOAT_ERROR)))
          throw new Error(`its output is wrong by ${timing.error}`);
        const wasm = [...server.sent].filter(([path]) => path.endsWith(".wasm"));
        const wasmBytes = wasm.reduce((sum, [, size]) => sum + size, 0);
        results.push({ ...heat, ...timing, round, wasmBytes });
        console.error(`${label}: ${rounded(median(timing.calls))} ms`);
      } catch (error) {
        console.error(`${label} failed: ${String(error)}`);
        runners = runners.filter((other) => other !== engine);
        if (engine.startsWith("taper")) process.exitCode = 1;
      }
    }
  }
  return results.filter((result) => runners.includes(result.engine));
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? NaN) + (sorted[sorted.length >> 1] ?? NaN)) / 2;
}

function rounded(value: number): string {
  return String(Number(value.toPrecision(3)));
}

function printTable(title: string, header: string[], rows: string[][]): void {
  const rule = header.map((_, k) => (k === 0 ? "---" : "--:"));
  console.log(`${title}\n`);
  for (const row of [header, rule, ...rows]) console.log(`| ${row.join(" | ")} |`);
  console.log();
}

/** Has a column for each engine, and then for each peer its ratio to taper in the same format. */
function compare(title: string, results: Result[], figure: (rounds: Result[]) => number): void {
  const of = (model: string, engine: string): number =>
    figure(results.filter((result) => result.model === model && result.engine === engine));
  const pairs = engines
    .filter((engine) => !engine.startsWith("taper"))
    .map((peer) => [peer, peer.endsWith("int8") ? "taper-int8" : "taper"] as const)
    .filter(([, own]) => engines.includes(own));
  const ratios = pairs.map(([peer, own]) => models.map((m) => of(m, peer) / of(m, own)));
  const show = (value = NaN, text = rounded(value)): string => (value > 0 ? text : "fails");
  const rows = models.map((model, k) => [
    model,
    ...engines.map((engine) => show(of(model, engine))),
    ...ratios.map((column) => show(column[k], column[k]?.toFixed(2))),
  ]);
  const means = ratios.map((column) => {
    const logs = column.filter((ratio) => ratio > 0).map(Math.log);
    const mean = Math.exp(logs.reduce((sum, log) => sum + log, 0) / logs.length).toFixed(2);
    return logs.length < models.length ? `${mean} of ${logs.length}` : mean;
  });
  rows.push(["Geometric mean", ...engines.map(() => ""), ...means]);
  printTable(title, ["Model", ...engines, ...pairs.map((pair) => pair.join(" / "))], rows);
}

function report(results: Result[]): void {
  for (const threads of threadCounts) {
    const own = results.filter((result) => result.threads === threads);
    compare(`Milliseconds of the median call, on ${threads} thread(s)`, own, (rounds) =>
      median(rounds.map((round) => median(round.calls))),
    );
    compare(`Milliseconds to the first result, on ${threads} thread(s)`, own, (rounds) =>
      median(rounds.map((round) => round.firstResult)),
    );
  }
  const largest = (engine: string, field: "error" | "wasmBytes", model?: string): string => {
    const own = results.filter(
      (one) => one.engine === engine && (model ?? one.model) === one.model,
    );
    if (own.length === 0) return "fails";
    const value = Math.max(...own.map((result) => result[field]));
    return field === "error" ? value.toExponential(1) : value.toLocaleString("en");
  };
  printTable(
    "The relative error against PyTorch, and the size",
    ["Model", ...engines],
    [
      ...models.map((model) => [model, ...engines.map((name) => largest(name, "error", model))]),
      ["Bytes of WebAssembly", ...engines.map((engine) => largest(engine, "wasmBytes"))],
    ],
  );
}

async function main(): Promise<void> {
  exportMissing();
  const script = stripTypeScriptTypes(readFileSync(join(HERE, "engines.ts"), "utf8"));
  const routes = {
    "": textRoute("text/html", PAGE),
    "engines.js": textRoute("text/javascript", script),
    models: options.folder,
    taper: options.package,
    peers: join(HERE, "node_modules"),
  };
  const [browser, server] = await Promise.all([launchChromium(), serve(routes, ISOLATION)]);
  const results: Result[] = [];
  try {
    for (const model of models) {
      for (const threads of threadCounts)
        results.push(...(await race(browser, server, model, threads)));
    }
    console.log(`Chromium ${browser.version()}\n`);
  } finally {
    server.close();
    await browser.close();
  }
  if (options.json) writeFileSync(options.json, JSON.stringify(results));
  report(results);
}

if (options.help || !engines.every((engine) => engine in ENGINES)) {
  console.error(USAGE);
  process.exitCode = options.help ? 0 : 2;
} else {
  await main();
}
