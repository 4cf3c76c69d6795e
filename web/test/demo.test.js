// Draws on the demo's page, with a mouse and with a finger.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createServer } from "vite";
import { launchChromium } from "../tools/chromium.ts";
import { openPage } from "./support.js";

// SVG paths in a square of 100. Each "M" starts a stroke.
const DRAWINGS = [
  [0, "M50 12 C20 12 20 88 50 88 C80 88 80 12 48 14"],
  [0, "M55 20 C10 15 10 85 50 82 C90 80 88 22 50 22"],
  [1, "M50 12 L50 88"],
  [1, "M56 15 L47 85"],
  [1, "M35 35 L55 14 L55 88"],
  [2, "M28 30 C32 5 78 10 70 38 C64 58 40 70 26 86 L78 86"],
  [2, "M32 28 C45 8 72 18 62 45 C55 65 25 95 25 78 C28 62 55 88 78 82"],
  [3, "M30 20 C60 0 88 40 46 48 C92 50 68 105 26 80"],
  [3, "M30 16 L68 16 L45 44 C85 44 75 100 28 82"],
  [4, "M38 12 L24 58 L78 58 M62 28 L62 90"],
  [4, "M60 12 L22 64 L80 64 M60 12 L60 90"],
  [4, "M30 15 L28 52 L70 50 M70 14 L68 88"],
  [5, "M36 14 L32 46 C85 28 85 105 28 82 M36 14 L72 14"],
  [5, "M72 15 L35 17 L33 45 C80 38 80 98 30 84"],
  [6, "M64 12 C20 30 22 90 52 88 C84 84 72 36 32 62"],
  [6, "M55 10 C30 35 25 85 50 86 C78 86 76 45 36 66"],
  [7, "M26 16 L76 16 L44 88"],
  [7, "M26 16 L74 16 L48 88 M38 52 L78 52"],
  [8, "M66 22 C50 0 14 26 50 48 C92 74 56 100 36 84 C14 64 76 44 66 22"],
  [8, "M50 12 C25 12 25 46 50 46 C75 46 75 12 50 12 M50 46 C18 46 18 88 50 88 C82 88 82 46 50 46"],
  [9, "M68 24 C50 -2 14 30 36 48 C54 58 68 40 68 24 C72 60 72 100 32 84"],
  [9, "M68 22 C48 0 16 30 36 46 C54 54 68 38 68 22 L64 90"],
];

const vite = await createServer({ root: `${import.meta.dirname}/../demo`, server: { port: 0 } });
const [browser] = await Promise.all([launchChromium(), vite.listen()]);
after(() => Promise.all([browser.close(), vite.close()]));

/** Gives the points of each stroke, as shares of the pad's side. */
function strokesOf(outline) {
  return outline.split(/(?=M)/).map((stroke) => {
    const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
    path.setAttribute("d", stroke);
    const count = Math.ceil(path.getTotalLength() / 10);
    return Array.from({ length: count + 1 }, (_, k) => {
      const { x, y } = path.getPointAtLength((k * path.getTotalLength()) / count);
      return { x: x / 100, y: y / 100 };
    });
  });
}

async function readsDrawings(t, settings, drawings, size, drawStroke) {
  const page = await openPage(t, browser, vite.resolvedUrls.local[0], settings);
  await page.getByText("The model is ready.").waitFor();
  const input = await page.context().newCDPSession(page);
  const read = [];
  for (const [, outline] of drawings) {
    await page.dispatchEvent("#clear", "click");
    assert.equal(await page.textContent("#digit"), "");
    const box = await page.locator("#pad").boundingBox();
    const side = size * box.width;
    for (const stroke of await page.evaluate(strokesOf, outline)) {
      await drawStroke(
        input,
        stroke.map(({ x, y }) => ({ x: box.x + side * x, y: box.y + side * y })),
      );
    }
    read.push(Number(await page.textContent("#digit")));
  }
  assert.deepEqual(
    read,
    drawings.map(([digit]) => digit),
  );
}

test("reads digits that a mouse draws", (t) =>
  readsDrawings(t, {}, DRAWINGS, 1, async (input, points) => {
    const send = (type, point) =>
      input.send("Input.dispatchMouseEvent", { type, button: "left", ...point });
    await send("mousePressed", points[0]);
    for (const point of points) await send("mouseMoved", point);
    await send("mouseReleased", points.at(-1));
  }));

test("reads small digits that a finger draws in a corner, on a phone", (t) => {
  const phone = { viewport: { width: 360, height: 640 }, hasTouch: true, isMobile: true };
  const some = DRAWINGS.filter((_, k) => k % 5 === 0);
  return readsDrawings(t, phone, some, 0.6, async (input, points) => {
    const send = (type, touchPoints) =>
      input.send("Input.dispatchTouchEvent", { type, touchPoints });
    await send("touchStart", [points[0]]);
    for (const point of points) await send("touchMove", [point]);
    await send("touchEnd", []);
  });
});
