// Makes strokes into an image like those that examples/digits was trained on. Those were drawn with
// a thick pen, fill the height of 32 by 32 dots, and were then averaged in blocks of 4 by 4.

export type Stroke = { x: number; y: number }[];

export const SIDE = 8;
const DOTS = 32;
const BLOCK = DOTS / SIDE;
const PEN = 6;
/** The data set's digits have much the same width, however they were drawn. */
const WIDTH = 21;

export function draw(
  context: CanvasPath & CanvasDrawPath & CanvasPathDrawingStyles,
  strokes: Stroke[],
  pen: number,
): void {
  context.lineWidth = pen;
  context.lineCap = context.lineJoin = "round";
  context.beginPath();
  for (const stroke of strokes) {
    if (stroke[0]) context.moveTo(stroke[0].x, stroke[0].y);
    for (const { x, y } of stroke) context.lineTo(x, y);
  }
  context.stroke();
}

function extentOf(values: number[]): { middle: number; length: number } {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  return { middle: (least + most) / 2, length: Math.max(most - least, 1) };
}

/** Gives 64 values, from 0 for paper to 1 for ink. */
export function toImage(strokes: Stroke[]): Float32Array {
  const across = extentOf(strokes.flat().map(({ x }) => x));
  const down = extentOf(strokes.flat().map(({ y }) => y));
  const scaleY = (DOTS - PEN) / down.length;
  const scaleX = Math.min((WIDTH - PEN) / across.length, scaleY);
  // What is narrower than that gets a broader pen, as the data set's ones have.
  const pen = PEN + (WIDTH - PEN - scaleX * across.length) / 3;
  const fitted = strokes.map((stroke) =>
    stroke.map(({ x, y }) => ({
      x: DOTS / 2 + (x - across.middle) * scaleX,
      y: DOTS / 2 + (y - down.middle) * scaleY,
    })),
  );

  const context = new OffscreenCanvas(DOTS, DOTS).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("there is no canvas");
  draw(context, fitted, pen);
  const alphas = context.getImageData(0, 0, DOTS, DOTS).data.filter((_, k) => k % 4 === 3);
  const image = new Float32Array(SIDE * SIDE);
  for (const [k, alpha] of alphas.entries()) {
    const block = Math.floor(k / DOTS / BLOCK) * SIDE + Math.floor((k % DOTS) / BLOCK);
    image[block] = (image[block] ?? 0) + alpha / (255 * BLOCK * BLOCK);
  }
  return image;
}
