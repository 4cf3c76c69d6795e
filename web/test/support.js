import assert from "node:assert/strict";
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
/** Where `make web-test` installs the tarball. */
export const PACKAGE = join(ROOT, "web/node_modules/taper-pte");
/** What make_models.py wrote. */
export const MODELS = join(ROOT, "build-wasm/models");

export const expected = () => JSON.parse(readFileSync(join(MODELS, "expected.json")));

/** Within `tolerance` times the largest expected magnitude. */
export function assertClose(actual, wanted, tolerance = 1e-5) {
  assert.equal(actual.length, wanted.length);
  const bound = tolerance * Math.max(...wanted.map(Math.abs));
  for (const [k, value] of wanted.entries())
    assert.ok(Math.abs(actual[k] - value) <= bound, `element ${k} is ${actual[k]}, not ${value}`);
}

/** A temporary folder with the package installed, and the models in `modelFolder`. */
export function makeProject(t, modelFolder = ".") {
  const folder = mkdtempSync(join(tmpdir(), "taper-web-"));
  t.after(() => rmSync(folder, { recursive: true }));
  cpSync(PACKAGE, join(folder, "node_modules/taper-pte"), { recursive: true });
  cpSync(MODELS, join(folder, modelFolder), { recursive: true });
  return folder;
}

/** The test fails if the page has an uncaught error. `prepare` gets the page before it loads. */
export async function openPage(t, browser, url, { prepare, ...settings } = {}) {
  const context = await browser.newContext(settings);
  const errors = [];
  context.on("weberror", (event) => errors.push(event.error()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(errors, []);
  });
  const page = await context.newPage();
  await prepare?.(page);
  await page.goto(url);
  return page;
}
