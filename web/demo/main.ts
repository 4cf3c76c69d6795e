import { load, type Model } from "taper-pte";
import { draw, SIDE, type Stroke, toImage } from "./image.ts";

function element(id: string): HTMLElement {
  const found = document.getElementById(id);
  if (!found) throw new Error(`there is no #${id}`);
  return found;
}

function contextOf(id: string): CanvasRenderingContext2D {
  const context = (element(id) as HTMLCanvasElement).getContext("2d");
  if (!context) throw new Error("there is no canvas");
  return context;
}

const [pad, seen] = [contextOf("pad"), contextOf("seen")];
const bars = Array.from({ length: 10 }, (_, digit) =>
  Object.assign(document.createElement("li"), { textContent: String(digit) }),
);
element("bars").append(...bars);

let strokes: Stroke[] = [];
/** The stroke of each pointer that is down. */
const drawing = new Map<number, Stroke>();

function show(image: Float32Array, probabilities: ArrayLike<number>, digit?: number): void {
  seen.reset();
  seen.fillStyle = getComputedStyle(seen.canvas).color;
  for (const [k, ink] of image.entries()) {
    seen.globalAlpha = ink;
    seen.fillRect(k % SIDE, Math.floor(k / SIDE), 1, 1);
  }
  element("digit").textContent = digit === undefined ? "" : String(digit);
  for (const [k, bar] of bars.entries()) {
    bar.style.setProperty("--probability", String(probabilities[k] ?? 0));
    bar.classList.toggle("chosen", k === digit);
  }
}

async function read(model: Model): Promise<void> {
  if (strokes.length === 0) {
    show(new Float32Array(), []);
    return;
  }
  const image = toImage(strokes);
  const start = performance.now();
  const [digit, probabilities] = await model.run({ image });
  element("status").textContent = `Read by taper in ${(performance.now() - start).toFixed(1)} ms.`;
  show(image, probabilities as Float32Array, Number(digit?.[0]));
}

const loading = load("digits.pte", { threads: 1 });

function update(): void {
  pad.reset();
  pad.strokeStyle = getComputedStyle(pad.canvas).color;
  draw(pad, strokes, pad.canvas.width / 20);
  loading.then(read).catch(showError);
}

function showError(error: unknown): void {
  element("status").textContent = String(error);
}

function extend({ pointerId, offsetX, offsetY }: PointerEvent): void {
  const stroke = drawing.get(pointerId);
  if (!stroke) return;
  const scale = pad.canvas.width / pad.canvas.clientWidth;
  stroke.push({ x: offsetX * scale, y: offsetY * scale });
  update();
}

pad.canvas.onpointerdown = (event) => {
  if (event.button !== 0) return;
  const stroke: Stroke = [];
  strokes.push(stroke);
  drawing.set(event.pointerId, stroke);
  pad.canvas.setPointerCapture(event.pointerId);
  extend(event);
};
pad.canvas.onpointermove = extend;
pad.canvas.onpointerup = pad.canvas.onpointercancel = (event) => drawing.delete(event.pointerId);
element("clear").onclick = () => {
  strokes = [];
  update();
};

loading.then(() => (element("status").textContent = "The model is ready."), showError);
