// The panel that a ticketing system embeds in a frame. The parent page controls it with postMessage.

import { callApi, createSignalSource, reportIfSlow } from "./api.js";
import { $, html, renderError, renderSlowNotice, setChildren } from "./dom.js";
import { renderHits, renderOpenMatches } from "./hits.js";
import { applyLanguage, messages } from "./i18n.js";
import { getPreference, setPreference } from "./preferences.js";
import { DEBOUNCE_MS, normalizeQuery } from "./query.js";
import { getRouteState } from "./router.js";

const HIT_COUNT = 5;

const signInForm = $("#panel-sign-in");
const createSignal = createSignalSource();
const options = {};
let debounceTimer;

const buildPageUrl = (state) => `./#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;

const renderLink = (id, content) => html("a", { href: buildPageUrl({ ticket: id }), target: "_blank" }, content);

function showContent(summary, result = { hits: [] }) {
  const renderList = (isStrong) =>
    renderHits({ ...result, hits: result.hits.filter((hit) => hit.strong === isStrong) }, { renderLink });
  setChildren($("#summary"), summary);
  setChildren($("#hits"), renderList(true));
  $("#weak").hidden = !setChildren($("#weak-hits"), renderList(false)).children.length;
}

async function updatePanel() {
  const signal = createSignal();
  const text = normalizeQuery(String(options.text ?? ""));
  const ticket = String(options.ticket ?? "");
  $("#open-search").href = buildPageUrl(text ? { q: text } : { ticket });
  if (!text && !ticket) return showContent(html("p", { class: "muted" }, messages.panelReady));

  const subject = text ? { text, exclude: ticket || undefined } : { id: ticket };
  const body = { k: HIT_COUNT, distinct_fixes: true, ...subject, ...options.filters };
  try {
    const request = callApi(text ? "display/search" : "display/similar", { body, signal });
    const result = await reportIfSlow(request, () => showContent(renderSlowNotice(updatePanel)));
    signInForm.hidden = true;
    const note = !result.strong_count && html("p", { class: "muted" }, `${messages.nothing}.`);
    showContent([note, renderOpenMatches(result, renderLink)], result);
  } catch (error) {
    if (signal.aborted) return;
    signInForm.hidden = error.status !== 401;
    $("#sign-in-error").textContent = getPreference("token") ? error.message : "";
    showContent(signInForm.hidden && renderError(error, updatePanel));
  }
}

function applyOptions({ token, ...changes }) {
  if (typeof token === "string") setPreference("token", token, { persist: false });
  Object.assign(options, changes);
  applyLanguage(String(options.language ?? ""));
  document.documentElement.style.colorScheme = options.theme ?? getPreference("theme");
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(updatePanel, DEBOUNCE_MS);
}

function applyFragment() {
  const { ticket, language, theme } = getRouteState();
  applyOptions({ ticket, language, theme });
}

// The frame-ancestors policy has already restricted the parent to the operator's origins.
addEventListener("message", ({ source, data }) => {
  if (source === parent && data?.type === "ticketsearch:update") applyOptions(data);
});
addEventListener("hashchange", applyFragment);

signInForm.addEventListener("submit", (event) => {
  event.preventDefault();
  setPreference("token", $("#token").value.trim());
  updatePanel();
});

// The height is all that the parent receives.
new ResizeObserver(() => {
  parent.postMessage({ type: "ticketsearch:resize", height: Math.ceil(document.body.scrollHeight) }, "*");
}).observe(document.body);

applyFragment();
