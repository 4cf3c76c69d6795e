// Which part of the drawing is on screen: panning and zooming.
import { clamp } from "../arrays";
import { onDrag } from "../drag";
import { contains, type Point, type Rect } from "./geometry";

const SMALLEST_SCALE = 0.05;
const LARGEST_SCALE = 3;
/** Below this, labels are hard to read. */
const READABLE_SCALE = 0.85;
/** Labels may be this small, if that brings the whole width into view. */
const LEGIBLE_SCALE = 0.55;
/** Pixels around what is brought into view, which the toolbars need. */
const MARGIN = 52;

export class Camera {
  /** The point of the drawing at the top left of the screen. */
  private x = 0;
  private y = 0;
  scale = 1;

  constructor(
    private readonly screen: SVGSVGElement,
    private readonly onMove: () => void,
  ) {
    onDrag(
      screen,
      (dx, dy) => this.pan(dx, dy),
      (factor, about) => this.zoom(factor, about),
    );
    screen.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
  }

  get view(): Rect {
    const { clientWidth, clientHeight } = this.screen;
    const { x, y, scale } = this;
    return { x, y, width: clientWidth / scale, height: clientHeight / scale };
  }

  get transform(): string {
    return `scale(${this.scale}) translate(${-this.x} ${-this.y})`;
  }

  /** By pixels of the screen. */
  pan(dx: number, dy: number): void {
    this.x -= dx / this.scale;
    this.y -= dy / this.scale;
    this.onMove();
  }

  /** Keeps a point of the screen where it is. */
  zoom(factor: number, about?: Point): void {
    const { x, y } = about ?? { x: this.screen.clientWidth / 2, y: this.screen.clientHeight / 2 };
    const scale = clamp(this.scale * factor, SMALLEST_SCALE, LARGEST_SCALE);
    this.x += x / this.scale - x / scale;
    this.y += y / this.scale - y / scale;
    this.scale = scale;
    this.onMove();
  }

  /** Shows all of a rectangle, or its top if that would take a scale below `smallest`. */
  fit(rect: Rect, smallest = SMALLEST_SCALE): void {
    const down = (this.screen.clientHeight - 2 * MARGIN) / rect.height;
    this.scale = clamp(Math.min(this.scaleAcross(rect), down), smallest, 1);
    this.center(rect);
  }

  /** Shows the top of a rectangle at a readable scale, unless that would hide `start`. */
  fitReadably(rect: Rect, start: Rect): void {
    this.fit(rect, this.narrowed(READABLE_SCALE, rect));
    const withSequel = { ...start, height: this.view.height / 2 };
    if (!contains(this.view, rect) && !contains(this.view, withSequel)) this.center(withSequel);
  }

  /** Moves only if the rectangle is out of sight, behind a toolbar, or too small to read. */
  reveal(rect: Rect, frame = rect): void {
    const isReadable = this.scale * Math.min(rect.width, rect.height) >= 20;
    const { view } = this;
    const margin = MARGIN / this.scale;
    const clear = { ...view, y: view.y + margin, height: view.height - 2 * margin };
    if (!isReadable || !contains(clear, rect)) this.focus(rect, frame);
  }

  /** Shows the whole width of the frame around it too, if that fits. */
  focus(rect: Rect, frame: Rect): void {
    this.scale = this.narrowed(Math.max(this.scale, READABLE_SCALE), rect);
    this.center(frame.width < this.view.width ? { ...rect, x: frame.x, width: frame.width } : rect);
  }

  private scaleAcross(rect: Rect): number {
    return (this.screen.clientWidth - MARGIN) / rect.width;
  }

  /** The scale, or a smaller one that is still legible and shows the rectangle's whole width. */
  private narrowed(scale: number, rect: Rect): number {
    const across = this.scaleAcross(rect);
    return across >= LEGIBLE_SCALE ? Math.min(scale, across) : scale;
  }

  private center(rect: Rect): void {
    const { width, height } = this.view;
    this.x = rect.x + (rect.width - width) / 2;
    this.y = rect.y + Math.min((rect.height - height) / 2, -MARGIN / this.scale);
    this.onMove();
  }

  /** Browsers report a pinch as a wheel with Ctrl. */
  private onWheel(event: WheelEvent): void {
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.screen.getBoundingClientRect();
      const about = { x: event.clientX - left, y: event.clientY - top };
      this.zoom(Math.exp(-clamp(event.deltaY, -25, 25) / 100), about);
    } else {
      this.pan(-event.deltaX, -event.deltaY);
    }
  }
}
