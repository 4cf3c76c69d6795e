// Makes elements. Strings only ever become text nodes, so nothing in a model can be markup.

/** `false` and `undefined` stand for nothing, so that a child can be conditional. */
export type Child = Node | string | false | undefined;
type Attributes = Record<string, string | number | boolean>;

function filled<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  fill(element, children);
  return element;
}

export function fill(element: Element, children: readonly Child[]): void {
  element.replaceChildren();
  for (const child of children) if (child) element.append(child);
}

/** A string of attributes is the class. */
export function html<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  return filled(document.createElement(tag), all, children);
}

export function svg<K extends keyof SVGElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[K] {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(
  attributes: Attributes | string,
  action: () => void,
  ...children: Child[]
): HTMLButtonElement {
  const element = html("button", attributes, ...children);
  element.addEventListener("click", action);
  return element;
}

export function chooser(
  label: string,
  options: readonly string[],
  chosen: number,
  choose: (index: number) => void,
): HTMLSelectElement {
  const element = html("select", { "aria-label": label });
  for (const option of options) element.append(html("option", {}, option));
  element.selectedIndex = chosen;
  element.addEventListener("change", () => choose(element.selectedIndex));
  return element;
}

/** A name that loses its start where there is no room, since a path says most at its end. */
export function pathName(name: string): HTMLElement {
  return html("span", { class: "name path", title: name }, html("bdi", {}, name));
}

export function swatch(color: string): HTMLElement {
  const element = html("span", "swatch");
  element.style.background = color;
  return element;
}

/** A bar that is filled to a fraction of its length. */
export function meter(fraction: number, color = ""): HTMLElement {
  const bar = html("span");
  bar.style.width = `${100 * fraction}%`;
  bar.style.background = color;
  return html("span", "meter", bar);
}
