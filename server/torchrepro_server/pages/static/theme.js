// Runs before the first paint, so that a chosen theme never flashes the other one.
"use strict";
{
  const root = document.documentElement;
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    root.dataset.theme = chosen;
    if (chosen === system) localStorage.removeItem("theme");
    else localStorage.theme = chosen;
  });
}
