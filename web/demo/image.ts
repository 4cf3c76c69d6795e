// Makes strokes into an image like those that examples/digits was trained on. Those were drawn with
// a thick pen, fill the height of 32 by 32 dots, and were then averaged in blocks of 4 by 4.

export type Stroke = { x: number; y: number }[];

export const SIDE = 8;
const DOTS = 32;
const BLOCK = DOTS / SIDE;
const PEN = 5;
/** The data set's digits have much the same width, however they were drawn. */
const WIDTH = 20;
/** A drawing is widened by at most this, so that a wobbling 1 stays a line. */
const MOST_STRETCH = 1.5;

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
  const scaleX = Math.min((WIDTH - PEN) / across.length, MOST_STRETCH * scaleY);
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
  return Float32Array.from({ length: SIDE * SIDE }, (_, k) => {
    const [left, top] = [BLOCK * (k % SIDE), BLOCK * Math.floor(k / SIDE)];
    const alphas = context.getImageData(left, top, BLOCK, BLOCK).data.filter((_, i) => i % 4 === 3);
    return alphas.reduce((sum, alpha) => sum + alpha, 0) / (255 * alphas.length);
  });
}
