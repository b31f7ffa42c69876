// Entry point: shows the view selected by the route state.

import { focusSignInForm } from "./account.js";
import { apiEvents, callApi } from "./api.js";
import { $ } from "./dom.js";
import "./shortcuts.js";
import * as label from "./label.js";
import { loadOverview } from "./overview.js";
import { getRouteState, navigateTo } from "./router.js";
import * as problems from "./problems.js";
import * as quality from "./quality.js";
import * as ticketDialog from "./ticket_dialog.js";
import * as search from "./search.js";
import { applyLanguage, messages } from "./i18n.js";

const views = { search, problems, label, quality };
const links = [...$("#views").children];
let activeView;

function activateView(name) {
  activeView = name;
  for (const section of document.querySelectorAll(".view")) section.hidden = section.id !== name;
  for (const link of links) link.ariaCurrent = link.dataset.view === name ? "page" : null;
}

function showRoute({ forceRender = false } = {}) {
  if (activeView === "sign-in") return;
  const name = Object.hasOwn(views, getRouteState().view) ? getRouteState().view : "search";
  const viewChanged = name !== activeView;
  activateView(name);
  document.title = `${messages[name]} · ticketsearch`;
  if (viewChanged || forceRender || name === "search") views[name].showView();
  if (viewChanged) views[name].focusView();
  ticketDialog.showView();
}

for (const link of links) {
  const view = link.dataset.view === "search" ? null : link.dataset.view;
  link.href = view ? `#view=${view}` : "#";
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigateTo({ view }); // preserves the search state
  });
}

apiEvents.addEventListener("unauthorised", () => {
  if (activeView === "sign-in") return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  activateView("sign-in");
  $("#views").hidden = true;
  focusSignInForm();
});

// Translated in place, because a reload would discard typed text.
addEventListener("languagechange", () => {
  applyLanguage();
  showRoute({ forceRender: true });
});

// Any failure but a missing token is reported by the view's own first call.
await callApi("caller").catch(() => {});
addEventListener("hashchange", () => showRoute());
showRoute();
if (activeView !== "sign-in") loadOverview();
