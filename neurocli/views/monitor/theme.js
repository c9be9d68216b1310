// Light or dark: the system's choice, until the button is used.
import { byId } from "./dom.js";

export function followTheme(onChange) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const apply = (isDark) => {
    root.dataset.theme = isDark ? "dark" : "light";
    onChange();
  };
  system.addEventListener("change", () => apply(system.matches));
  byId("theme").addEventListener("click", () => apply(root.dataset.theme !== "dark"));
  apply(system.matches);
}
