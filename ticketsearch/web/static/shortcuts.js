// Single-key shortcuts, active unless a text field has the focus.

import { openSettings } from "./account.js";
import { $ } from "./dom.js";
import { navigateTo } from "./router.js";
import * as search from "./search.js";

const KEY_ALIASES = { 1: "y", 0: "n" };

function moveFocus(container, step) {
  const links = [...container.querySelectorAll(".hit h3 a")];
  const index = links.findIndex((link) => link.closest(".hit").contains(document.activeElement));
  const link = links[index < 0 ? 0 : index + step];
  link?.focus({ preventScroll: true });
  link?.closest(".hit").scrollIntoView({ block: "nearest" });
  return Boolean(link);
}

/** Runs the shortcut of `key`. Returns whether the key was handled. */
function handleKey(key, { target, repeat }) {
  const container = $("#reader[open]") ?? $(".view:not([hidden])");
  const hit = target.closest(".hit");
  if (key === "j" || (hit && key === "arrowdown")) return moveFocus(container, 1);
  if (key === "k" || (hit && key === "arrowup")) return moveFocus(container, -1);
  if (repeat) return false;

  // In a hit list, a shortcut applies only to the focused hit.
  const control = $(`[data-key="${CSS.escape(key)}"]${hit ? "" : ":not(.hit *)"}`, hit ?? container);
  if (control) control.click();
  else if (key === "?") openSettings();
  else if (key === "l") navigateTo({ view: "label", ticket: null });
  else if (key === "q") navigateTo({ view: "quality", ticket: null });
  else if (key === "/" && container.id === "search") search.focusView();
  else if (key === "/") navigateTo({ view: null, ticket: null });
  else return false;
  return true;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !event.key) return;
  if (event.target.matches("input, textarea, select") || $("dialog[open]:not(#reader), #sign-in:not([hidden])")) return;
  const key = event.key.toLowerCase();
  if (handleKey(KEY_ALIASES[key] ?? key, event)) event.preventDefault();
});
