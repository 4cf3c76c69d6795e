// SVG and canvas text does not shorten itself.

const FAMILY = getComputedStyle(document.documentElement).fontFamily;
const ruler = document.createElement("canvas").getContext("2d");
/** No label has room for more, so a huge name is not measured whole. */
const MOST_CHARACTERS = 200;

export const FONTS = {
  title: `600 13px ${FAMILY}`,
  figure: `600 11.5px ${FAMILY}`,
  small: `11px ${FAMILY}`,
};

export type Kept = "start" | "end";

export function widthOf(text: string, font: string): number {
  if (!ruler) throw new Error("the browser has no canvas");
  ruler.font = font;
  return ruler.measureText(text).width;
}

/** Cuts the text to a width in pixels. Paths say most at their end, so they can keep that. */
export function fit(text: string, font: string, width: number, keep: Kept = "start"): string {
  if (text.length <= MOST_CHARACTERS && widthOf(text, font) <= width) return text;
  const cut = (count: number) =>
    keep === "start" ? `${text.slice(0, count)}…` : `…${text.slice(-count).replace(/^\./, "")}`;
  let [fits, overflows] = [0, Math.min(text.length, MOST_CHARACTERS)];
  while (overflows - fits > 1) {
    const middle = (fits + overflows) >> 1;
    if (widthOf(cut(middle), font) <= width) fits = middle;
    else overflows = middle;
  }
  return fits > 0 ? cut(fits) : "";
}
