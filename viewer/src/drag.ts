/** Pixels that the pointer may slip during a click. */
const SLIP = 4;

/** Reports each step of a drag. A drag ends without a click. */
export function onDrag(
  element: HTMLElement | SVGElement,
  step: (dx: number, dy: number) => void,
): void {
  const events: GlobalEventHandlers = element;
  let last: PointerEvent | undefined;
  let isDragging = false;
  events.addEventListener("pointerdown", (event) => {
    if (event.isPrimary && event.button === 0) last = event;
    isDragging = false;
  });
  // The first move can leave a thin element.
  window.addEventListener("pointermove", (event) => {
    if (event.buttons === 0) last = undefined;
    if (last?.pointerId !== event.pointerId) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!isDragging && Math.hypot(dx, dy) < SLIP) return;
    isDragging = true;
    last = event;
    element.setPointerCapture(event.pointerId);
    step(dx, dy);
  });
  events.addEventListener(
    "click",
    (event) => {
      if (isDragging) event.stopImmediatePropagation();
    },
    { capture: true },
  );
}
