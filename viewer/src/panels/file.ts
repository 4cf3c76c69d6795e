// What the file's bytes are spent on, as a tree with the largest parts first.
import { categoryColor } from "../colors";
import type { Share } from "../data";
import { fill, html, meter, pathName } from "../dom";
import { byteText, shareText, wholeText } from "../format";
import { shortList } from "./parts";

function largestFirst(share: Share): Share[] {
  return share.parts.toSorted((a, b) => b.bytes - a.bytes);
}

function row(share: Share, file: Share, color: string, isOpen = false): HTMLElement {
  const cells = [
    pathName(share.name),
    meter(share.bytes / (file.bytes || 1), color),
    html(
      "span",
      { class: "amount", title: `${wholeText(share.bytes)} bytes` },
      byteText(share.bytes),
    ),
    html("span", "amount muted", shareText(share.bytes, file.bytes)),
  ];
  if (share.parts.length === 0) return html("div", "part", ...cells);
  const summary = html("summary", "part", ...cells);
  const branch = html("details", {}, summary);
  const showParts = () => {
    fill(branch, [summary, shortList(largestFirst(share), (part) => row(part, file, color))]);
  };
  branch.addEventListener("toggle", showParts, { once: true });
  branch.open = isOpen;
  return branch;
}

export function filePanel(file: Share): HTMLElement {
  const strip = html("div", "strip");
  const tree = html("div", "tree");
  for (const [position, part] of largestFirst(file).entries()) {
    const color = categoryColor(position);
    const segment = strip.appendChild(html("span", { title: part.name }));
    segment.style.flexGrow = `${part.bytes}`;
    segment.style.background = color;
    tree.append(row(part, file, color, position === 0));
  }
  const size = html("span", "muted", `${wholeText(file.bytes)} bytes`);
  return html(
    "div",
    "panel file",
    html("div", "caption", html("strong", {}, file.name), size),
    strip,
    tree,
  );
}
