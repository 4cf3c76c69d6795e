// Runs the examples of docs/web.md in Chromium, on small models with the same inputs and outputs.
import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createServer } from "vite";
import { launchChromium } from "../tools/chromium.ts";
import { serve } from "../tools/server.ts";
import { makeProject, openPage, ROOT } from "./support.js";

const MANUAL = readFileSync(join(ROOT, "docs/web.md"), "utf8");
const blocksOf = (language) =>
  [...MANUAL.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(
    ([, text]) => text,
  );

/** Only Python can store a file of labels, and these tests do without the wheel. */
const LABELS = String.raw`new TextEncoder().encode("red\ngreen\nblue")`;

/** What each script prints. The worker is started by the page. */
const PRINTED = {
  "classify.js": ["green"],
  "call.js": ["[1, 10] 10"],
  "generate.js": ["four", "five", "six", "max_tokens"],
  "page.js": ["10"],
};

test("the manual's examples", async (t) => {
  const root = makeProject(t);
  const library = "node_modules/@huggingface/tokenizers";
  cpSync(join(ROOT, "web", library), join(root, library), { recursive: true });
  const scripts = new Map(blocksOf("js").map((text) => [/^\/\/ (\S+)/.exec(text)[1], text]));
  assert.deepEqual(new Set(scripts.keys()), new Set([...Object.keys(PRINTED), "worker.js"]));
  for (const [name, text] of scripts) {
    writeFileSync(join(root, name), text.replace('model.file("labels.txt")', LABELS));
    writeFileSync(join(root, `${name}.html`), `<script type="module" src="${name}"></script>`);
  }
  writeFileSync(join(root, "tag.html"), blocksOf("html").join(""));

  const vite = await (await createServer({ root, server: { port: 0 } })).listen();
  const [browser, plain] = await Promise.all([launchChromium(), serve({ "": root })]);
  const pages = Object.entries(PRINTED).map(([name, lines]) => [
    `${vite.resolvedUrls.local[0]}${name}.html`,
    lines,
  ]);
  t.after(() => Promise.all([browser.close(), vite.close(), plain.close()]));
  for (const [url, lines] of [...pages, [`${plain.url}/tag.html`, ["forward"]]]) {
    await t.test(url.split("/").at(-1), async (subtest) => {
      const { promise, resolve, reject } = Promise.withResolvers();
      const printed = [];
      const prepare = (page) =>
        page.on("pageerror", reject).on("console", (message) => {
          if (message.type() !== "log") return;
          if (printed.push(message.text()) === lines.length) resolve(printed);
        });
      await openPage(subtest, browser, url, { prepare });
      assert.deepEqual(await promise, lines);
    });
  }
});
