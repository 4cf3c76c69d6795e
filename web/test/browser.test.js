// The package in Chromium, in each way that a page may get it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import * as vite from "vite";
import { launchChromium } from "../tools/chromium.ts";
import { ISOLATION, serve, textRoute } from "../tools/server.ts";
import { assertClose, expected, makeProject, MODELS, openPage, PACKAGE, ROOT } from "./support.js";

const known = expected();
const browser = await launchChromium();
after(() => browser.close());

/** Runs in a page or a worker. */
async function exercise({ load }) {
  const { x } = await (await fetch("/expected.json")).json();
  const open = (name) => load(`/${name}.pte`, { threads: 2 });
  const models = await Promise.all(["model", "int8", "chat", "large"].map(open));
  const [model, int8, chat, large] = models;
  const [[last]] = await large.run({ at: [4_999_999] });
  const tokens = [];
  for await (const token of chat.generate([6], { temperature: 0.01 })) tokens.push(token);
  const [[scores], [rounded]] = [await model.run({ x }), await int8.run({ x })];
  for (const one of models) one.dispose();
  return { threads: model.threads, scores: [...scores], rounded: [...rounded], tokens, last };
}

function verify(result, threads) {
  assertClose(result.scores, known.scores);
  assertClose(result.rounded, known.int8, 0.03);
  assert.deepEqual([result.threads, result.tokens, result.last], [threads, [7, 8, 9], 4_999_999]);
}

async function site(t, html, headers, routes = {}) {
  const index = textRoute("text/html", `<!doctype html><link rel="icon" href="data:,">${html}`);
  const server = await serve(
    { "": MODELS, "index.html": index, taper: PACKAGE, ...routes },
    headers,
  );
  t.after(server.close);
  return server;
}

const MODULE_TAG = `<script type="module">
  import * as taper from "/taper/index.js";
  Object.assign(window, { taper });
</script>`;

async function visit(t, server, settings) {
  return openPage(t, browser, `${server.url}/index.html`, settings);
}

const modulesSent = (server) => [...server.sent.keys()].filter((path) => path.endsWith(".wasm"));

const policy = (workers) => ({
  "Content-Security-Policy": `script-src 'self' 'unsafe-inline' 'wasm-unsafe-eval'; worker-src ${workers}`,
});

for (const [name, headers, threads] of [
  ["an isolated page", { ...ISOLATION, ...policy("blob:") }, 2],
  ["a page that is not isolated", {}, 1],
  ["an isolated page that forbids workers", { ...ISOLATION, ...policy("'none'") }, 1],
]) {
  test(name, async (t) => {
    const server = await site(t, MODULE_TAG, headers);
    verify(await (await visit(t, server)).evaluate(`(${exercise})(taper)`), threads);
    assert.deepEqual(modulesSent(server), ["/taper/taper-relaxed.wasm"]);
  });
}

test("a browser without relaxed SIMD, which reserves little memory", async (t) => {
  const prepare = (page) =>
    page.addInitScript(() => {
      WebAssembly.validate = () => false;
      WebAssembly.Memory = class extends WebAssembly.Memory {
        constructor(limits) {
          if (limits.maximum > 4096) throw new RangeError("Out of memory");
          super(limits);
        }
      };
    });
  const server = await site(t, MODULE_TAG, ISOLATION);
  verify(await (await visit(t, server, { prepare })).evaluate(`(${exercise})(taper)`), 2);
  assert.deepEqual(modulesSent(server), ["/taper/taper.wasm"]);
});

const ASK_WORKER = `new Promise((resolve, reject) => {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject });
})`;
const workerScript = (from) =>
  `import * as taper from "${from}"; (${exercise})(taper).then(postMessage, reportError);`;

for (const [headers, threads] of [
  [ISOLATION, 2],
  [{}, 1],
]) {
  test(`a worker, with ${threads} thread(s)`, async (t) => {
    const routes = { "worker.js": textRoute("text/javascript", workerScript("/taper/index.js")) };
    const html = `<script type="module">window.result = ${ASK_WORKER}</script>`;
    const page = await visit(t, await site(t, html, headers, routes));
    verify(await page.evaluate("result"), threads);
  });
}

test("script tags from another origin", async (t) => {
  const open = {
    "Access-Control-Allow-Origin": "*",
    "Cross-Origin-Resource-Policy": "cross-origin",
  };
  const cdn = await serve({ taper: PACKAGE }, open);
  t.after(cdn.close);
  const tags = [
    `<script src="${cdn.url}/taper/taper.js"></script>`,
    MODULE_TAG.replace("/taper/", `${cdn.url}/taper/`),
  ];
  for (const tag of tags) {
    const server = await site(t, tag, ISOLATION);
    verify(await (await visit(t, server)).evaluate(`(${exercise})(taper)`), 2);
    assert.deepEqual(modulesSent(server), []);
  }
});

test("a server with wrong types, and one with a page for what is missing", async (t) => {
  const wasm = readFileSync(join(PACKAGE, "taper-relaxed.wasm"));
  const routes = {
    untyped: textRoute("text/plain", wasm),
    app: textRoute("text/html", "<!doctype html>"),
  };
  const page = await visit(t, await site(t, MODULE_TAG, {}, routes));
  const attempt = (url, options) =>
    page.evaluate(
      (call) =>
        taper.load(...call).then(
          () => "loaded",
          (error) => `${error.kind}: ${error}`,
        ),
      [url, options],
    );
  assert.equal(await attempt("model.pte", { wasmFolder: "/untyped/" }), "loaded");
  assert.match(await attempt("model.pte", { wasmFolder: "/app" }), /^unsupported: .*wasmFolder/s);
  assert.match(
    await attempt("/app/model.pte"),
    /^invalid_file: TaperError: .*app\/model.pte.*web page/,
  );
  assert.match(await attempt("absent.pte"), /^io: .*absent.pte: the server answered 404/);
});

test("the page paints while tokens are generated", async (t) => {
  const page = await visit(t, await site(t, MODULE_TAG));
  const [frames, tokens] = await page.evaluate(async () => {
    const model = await taper.load("chat.pte");
    let [frames, tokens] = [0, 0];
    const count = () => requestAnimationFrame(() => ++frames < 3 && count());
    count();
    while (frames < 3 && tokens < 100_000) {
      const answer = model.generate([0]);
      while (!(await answer.next()).done) ++tokens;
    }
    return [frames, tokens];
  });
  assert.equal(frames, 3, `after ${tokens} tokens`);
});

test("a trap ends its own model alone", async (t) => {
  const page = await visit(t, await site(t, MODULE_TAG, ISOLATION));
  const kinds = await page.evaluate(async () => {
    const memories = [];
    WebAssembly.Memory = class extends WebAssembly.Memory {
      constructor(limits) {
        memories.push(super(limits));
      }
    };
    const open = () => taper.load("state.pte", { threads: 1 });
    const [broken, sound] = [await open(), await open()];
    new Uint8Array(memories[0].buffer).fill(0xf0);
    const kindOf = (model) =>
      model.run([[1, 2]]).then(
        () => "ran",
        (error) => error.kind,
      );
    return [await kindOf(broken), await kindOf(broken), await kindOf(sound)];
  });
  assert.deepEqual(kinds, ["crashed", "crashed", "ran"]);
});

test("Vite serves it and builds it, with no settings for it and no warnings", async (t) => {
  const root = makeProject(t, "public");
  const main = `import * as taper from "taper-pte";
    window.results = Promise.all([(${exercise})(taper), ${ASK_WORKER}]);`;
  writeFileSync(join(root, "package.json"), "{}");
  writeFileSync(join(root, "main.js"), main);
  writeFileSync(join(root, "worker.js"), workerScript("taper-pte"));
  writeFileSync(join(root, "index.html"), '<script type="module" src="main.js"></script>');
  const warnings = [];
  // That one only says that the machine is busy.
  const note = (text) => text.includes("PLUGIN_TIMINGS") || warnings.push(text);
  const customLogger = { ...vite.createLogger("silent"), warn: note, warnOnce: note, error: note };
  const settings = {
    root,
    customLogger,
    logLevel: "warn",
    server: { port: 0, headers: ISOLATION },
  };

  const development = await (await vite.createServer(settings)).listen();
  t.after(() => development.close());
  await vite.build(settings);
  const built = await serve({ "": join(root, "dist") }, ISOLATION);
  t.after(built.close);
  for (const url of [development.resolvedUrls.local[0], `${built.url}/index.html`]) {
    const page = await openPage(t, browser, url);
    for (const result of await page.evaluate("results")) verify(result, 2);
  }
  assert.deepEqual(warnings, []);
});

test("its types suit a strict project", (t) => {
  const file = join(makeProject(t), "main.mts");
  writeFileSync(
    file,
    `import { load } from "taper-pte";
    using model = await load("model.pte", { threads: 2 });
    const { scores } = await model.run<{ scores: Float32Array }>({ x: { data: [1n], shape: [1] } });
    export const numbers: number[] = [...scores, ...scores.shape];
    for await (const token of model.generate([1])) numbers.push(token);
    // @ts-expect-error
    await model.run({ x: "text" });`,
  );
  const flags = [
    "--strict",
    "--noEmit",
    "--module",
    "nodenext",
    "--target",
    "es2022",
    "--skipDefaultLibCheck",
  ];
  const tsc = join(ROOT, "web/node_modules/.bin/tsc");
  execFileSync(process.execPath, [tsc, ...flags, file], {
    cwd: join(file, ".."),
    stdio: "inherit",
  });
});
