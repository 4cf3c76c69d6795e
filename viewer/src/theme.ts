import { iconButton } from "./icons";
import { Signal } from "./state";

const system = matchMedia("(prefers-color-scheme: dark)");

/** Follows the system, until the button says otherwise. */
export const isDark = new Signal(system.matches);
system.addEventListener("change", () => isDark.set(system.matches));
isDark.watch((dark) => document.documentElement.classList.toggle("dark", dark));

export function themeButton(): HTMLElement {
  return iconButton("theme", "Light or dark", () => isDark.set(!isDark.value));
}
