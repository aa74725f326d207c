// The theme follows the system until the person chooses the other one.

import { byId } from "./dom.js";

const systemDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (systemDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
}

byId("theme").addEventListener("click", () => {
  const dark = document.documentElement.dataset.theme !== "dark";
  // Choosing what the system has means following the system again.
  if (dark === systemDark.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", dark ? "dark" : "light");
  applyTheme();
});
systemDark.addEventListener("change", applyTheme);
applyTheme();
