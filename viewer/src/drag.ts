import type { Point } from "./graph/geometry";

/** Pixels that the pointer may slip during a click. */
const SLIP = 4;
const SLIP_OF_FINGER = 8;

/**
 * Reports each step of a drag, and of a pinch about a point of the element. A pinch drags too, by
 * the middle of its fingers. Either ends without a click.
 */
export function onDrag(
  element: HTMLElement | SVGElement,
  step: (dx: number, dy: number) => void,
  pinch?: (factor: number, about: Point) => void,
): void {
  const events: GlobalEventHandlers = element;
  const pointers = new Map<number, Point>();
  let isDragging = false;
  events.addEventListener("pointerdown", (event) => {
    if (event.isPrimary) {
      pointers.clear();
      isDragging = false;
    }
    if (event.button === 0 && pointers.size < (pinch ? 2 : 1)) {
      pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    }
  });
  for (const end of ["pointerup", "pointercancel"] as const) {
    window.addEventListener(end, (event) => pointers.delete(event.pointerId));
  }
  // The first move can leave a thin element.
  window.addEventListener("pointermove", (event) => {
    const { pointerId, clientX: x, clientY: y } = event;
    if (event.buttons === 0) pointers.delete(pointerId);
    const last = pointers.get(pointerId);
    if (!last) return;
    const [dx, dy] = [x - last.x, y - last.y];
    const slip = event.pointerType === "touch" ? SLIP_OF_FINGER : SLIP;
    if (!isDragging && Math.hypot(dx, dy) < slip) return;
    isDragging = true;
    pointers.set(pointerId, { x, y });
    // What a finger went down on may be drawn anew under it.
    element.setPointerCapture(pointerId);
    step(dx / pointers.size, dy / pointers.size);

    const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    if (!other) return;
    const span = (to: Point) => Math.max(Math.hypot(to.x - other.x, to.y - other.y), 1);
    const { left, top } = element.getBoundingClientRect();
    const middle = { x: (x + other.x) / 2 - left, y: (y + other.y) / 2 - top };
    pinch?.(span({ x, y }) / span(last), middle);
  });
  events.addEventListener(
    "click",
    (event) => {
      if (isDragging) event.stopImmediatePropagation();
    },
    { capture: true },
  );
}
