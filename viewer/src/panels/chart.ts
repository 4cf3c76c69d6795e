// Blocks on a canvas, with a horizontal axis that can be zoomed and panned.
import { clamp } from "../arrays";
import { fill, html } from "../dom";
import { onDrag } from "../drag";
import { fit, FONTS, widthOf } from "../text_fit";
import { isDark } from "../theme";

/** In the units of the axes, with y growing downwards. */
export interface Block {
  x: number;
  y: number;
  width: number;
  height: number;
  color: string;
  label: string;
  /** The lines of its tooltip, after the label. */
  describe: () => string[];
  choose?: () => void;
  isSelected?: () => boolean;
}

export interface Plot {
  blocks: Block[];
  width: number;
  height: number;
  /** Ticks fall on multiples of this, if it is given. */
  xUnit?: number;
  xText: (x: number) => string;
  yLabels: [y: number, text: string][];
  /** The most pixels for one unit of y. */
  tallest?: number;
}

const AXIS_HEIGHT = 22;
const RIGHT_MARGIN = 16;
const TICK_SPACING = 90;
const DEEPEST_ZOOM = 1e5;
const SHORTEST_CUT_LABEL = 5;

/** The least of 1, 2, 5, 10, 20 and so on that is at least `size`. */
function roundStep(size: number): number {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * ([1, 2, 5].find((factor) => factor * power >= size) ?? 10);
}

export class Chart {
  readonly element: HTMLElement;
  private readonly canvas: HTMLCanvasElement;
  private readonly tooltip = html("div", { role: "tooltip", hidden: true });
  /** The part of the x axis that is shown. */
  private start = 0;
  private length = 1;
  /** Pixels of the element. Asking for them is too slow to do for each block. */
  private size = { width: 0, height: 0 };

  constructor(
    label: string,
    private plot: Plot,
  ) {
    const canvas = (this.canvas = html("canvas", { role: "img", "aria-label": label }));
    this.element = html("div", "chart", canvas, this.tooltip);
    this.setPlot(plot);
    onDrag(
      canvas,
      (dx) => this.show(this.start - dx / this.xScale, this.length),
      (factor, about) => this.zoom(factor, about.x),
    );
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("click", (event) => this.blockAt(event)?.choose?.());
    canvas.addEventListener("dblclick", () => this.setPlot(this.plot));
    canvas.addEventListener("pointermove", (event) => this.onHover(event));
    // A finger cannot hover, so its tooltip stays from one touch to the next.
    canvas.addEventListener("pointerdown", (event) => this.onHover(event));
    canvas.addEventListener("pointerleave", (event) => {
      if (event.pointerType !== "touch") this.tooltip.hidden = true;
    });
    new ResizeObserver(() => {
      this.size = { width: this.element.clientWidth, height: this.element.clientHeight };
      this.paint();
    }).observe(this.element);
    isDark.watch(() => this.paint());
  }

  setPlot(plot: Plot): void {
    this.plot = { ...plot, width: plot.width || 1, height: plot.height || 1 };
    this.show(0, this.plot.width);
  }

  paint(): void {
    const { width, height } = this.size;
    const pen = this.canvas.getContext("2d");
    if (!pen || width <= this.left + RIGHT_MARGIN) return;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = FONTS.small;
    pen.textBaseline = "middle";
    const style = getComputedStyle(this.element);
    const color = (name: string) => style.getPropertyValue(`--${name}`);
    this.paintAxes(pen, color);
    const [paper, ink] = [color("surface"), color("text")];
    for (const block of this.plot.blocks) this.paintBlock(pen, block, paper, ink);
    pen.strokeStyle = color("accent");
    pen.lineWidth = 2;
    for (const block of this.plot.blocks) {
      const rect = block.isSelected?.() && this.rectOf(block);
      if (rect) pen.strokeRect(...rect);
    }
  }

  private get left(): number {
    return this.plot.yLabels.length > 0 ? 84 : RIGHT_MARGIN;
  }

  private get xScale(): number {
    return (this.size.width - this.left - RIGHT_MARGIN) / this.length;
  }

  private get yScale(): number {
    const room = this.size.height - AXIS_HEIGHT - 12;
    return Math.min(room / this.plot.height, this.plot.tallest ?? Infinity);
  }

  private show(start: number, length: number): void {
    this.length = length;
    this.start = clamp(start, 0, this.plot.width - length);
    this.paint();
  }

  /** In pixels, cut to the part that is shown. Even the smallest block gets one. */
  private rectOf(block: Block): [x: number, y: number, width: number, height: number] | undefined {
    const from = Math.max(block.x - this.start, 0);
    const to = Math.min(block.x + block.width - this.start, this.length);
    if (from > to) return undefined;
    const { xScale, yScale } = this;
    const inset = (pixels: number) => Math.max(pixels - 1, 1);
    const [x, y] = [this.left + from * xScale, AXIS_HEIGHT + block.y * yScale];
    return [x, y, inset((to - from) * xScale), inset(block.height * yScale)];
  }

  private paintAxes(pen: CanvasRenderingContext2D, color: (name: string) => string): void {
    const { xUnit = 0, xText, yLabels, height } = this.plot;
    const step = Math.max(roundStep(TICK_SPACING / this.xScale), xUnit);
    for (let k = Math.ceil(this.start / step); k * step <= this.start + this.length; k++) {
      const x = Math.round(this.left + (k * step - this.start) * this.xScale);
      pen.fillStyle = color("line");
      pen.fillRect(x, 4, 1, AXIS_HEIGHT - 4 + height * this.yScale);
      pen.fillStyle = color("muted");
      const label = xText(k * step);
      if (x + 5 + widthOf(label, FONTS.small) <= this.size.width) pen.fillText(label, x + 5, 11);
    }
    pen.fillStyle = color("muted");
    pen.textAlign = "right";
    for (const [y, text] of yLabels)
      pen.fillText(text, this.left - 8, AXIS_HEIGHT + y * this.yScale);
    pen.textAlign = "left";
  }

  private paintBlock(
    pen: CanvasRenderingContext2D,
    block: Block,
    paper: string,
    ink: string,
  ): void {
    const rect = this.rectOf(block);
    if (!rect) return;
    const [x, y, width, height] = rect;
    pen.beginPath();
    pen.roundRect(x, y, width, height, 3);
    for (const color of [paper, block.color]) {
      pen.fillStyle = color;
      pen.fill();
    }
    if (width < 20 || height < 13) return;
    const label = fit(block.label, FONTS.small, width - 8);
    if (label !== block.label && label.length < SHORTEST_CUT_LABEL) return;
    pen.fillStyle = ink;
    pen.fillText(label, x + 4, y + height / 2 + 0.5);
  }

  private blockAt({ offsetX, offsetY }: MouseEvent): Block | undefined {
    return this.plot.blocks.findLast((block) => {
      const [x, y, width, height] = this.rectOf(block) ?? [0, 0, -1, -1];
      return x <= offsetX && offsetX <= x + width && y <= offsetY && offsetY <= y + height;
    });
  }

  private onHover(event: PointerEvent): void {
    const { tooltip } = this;
    const block = this.blockAt(event);
    tooltip.hidden = !block;
    this.canvas.style.cursor = block?.choose ? "pointer" : "";
    if (!block) return;
    const lines = block.describe().map((line) => line && html("div", "muted", line));
    fill(tooltip, [html("strong", {}, block.label), ...lines]);
    tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY - tooltip.offsetHeight - 10}px`;
  }

  /** Keeps what is `about` pixels from the left where it is. */
  private zoom(factor: number, about: number): void {
    const { width } = this.plot;
    const length = clamp(this.length / factor, width / DEEPEST_ZOOM, width);
    const before = (about - this.left) / this.xScale;
    this.show(this.start + before * (1 - length / this.length), length);
  }

  private onWheel(event: WheelEvent): void {
    event.preventDefault();
    this.zoom(Math.exp(-event.deltaY / 300), event.offsetX);
    this.show(this.start + event.deltaX / this.xScale, this.length);
  }
}
