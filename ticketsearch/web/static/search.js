// The search view: results while typing.

import { callApi, createSignalSource, reportIfSlow } from "./api.js";
import { $, addOptions, copyText, renderError, renderSlowNotice, setChildren } from "./dom.js";
import { renderHits } from "./hits.js";
import { messages } from "./i18n.js";
import { showMatchingOutage } from "./outages.js";
import { getSortedCategories, overview, overviewEvents, refreshOverview } from "./overview.js";
import { computeStartTime, DEBOUNCE_MS, MAX_QUERY_LENGTH, normalizeQuery } from "./query.js";
import { getRouteState, replaceRouteState } from "./router.js";
import { renderPlaceholder, renderSummary } from "./search_summary.js";
import { renderVoteButtons } from "./votes.js";

const PAGE_SIZE = 10;
const MAX_HITS = 100;

const form = $("#question");
const queryInput = $("#text");
const hitList = $("#hits");
const summary = $("#summary");
const outageNotice = $("#outage-notice");
const moreButton = $("#more");
const moreNotice = $("#more-notice");
const filters = [...form.querySelectorAll("select")];
const createSignal = createSignalSource();
const createOutageSignal = createSignalSource();

let syncedQuery; // the query last written to or read from the route state
let debounceTimer;
let currentSearchKey; // identifies the displayed or pending search
let pendingSearch;

const getQueryText = () => normalizeQuery(queryInput.value);
const readForm = () => ({ q: getQueryText(), ...Object.fromEntries(filters.map(({ name, value }) => [name, value])) });

/** Synchronizes the form with the route state. */
export function showView() {
  const routeState = getRouteState();
  const query = routeState.q ?? "";
  if (query !== syncedQuery && query !== getQueryText()) queryInput.value = query;
  if (routeState.category) addOptions(form.elements.category, [routeState.category]);
  for (const filter of filters) {
    filter.value = routeState[filter.name] ?? "";
    if (filter.selectedIndex < 0) filter.value = "";
  }
  updateResults();
}

export function focusView() {
  queryInput.focus();
  queryInput.select();
}

/** Makes the next showView() search again, because the displayed hits are stale. */
export function invalidateResults() {
  currentSearchKey = undefined;
}

function applyOverview() {
  addOptions(form.elements.category, getSortedCategories());
  form.elements.mode.parentElement.hidden = overview.modes.length === 1;
  if (!hitList.children.length && hitList.ariaBusy !== "true") {
    invalidateResults();
    if (!$("#search").hidden) updateResults();
  }
}

function updateResults() {
  clearTimeout(debounceTimer);
  const criteria = readForm();
  $("#text-note").hidden = queryInput.value.length <= MAX_QUERY_LENGTH;
  form.elements.show.parentElement.hidden = criteria.status !== ""; // only solved tickets have fixes
  $("#share").disabled = !criteria.q;
  for (const filter of filters) filter.classList.toggle("active", filter.value !== "");
  syncedQuery = criteria.q;
  replaceRouteState(criteria);
  const searchKey = JSON.stringify([criteria, document.documentElement.lang]);
  if (searchKey !== currentSearchKey) {
    currentSearchKey = searchKey;
    pendingSearch = runSearch(criteria);
  }
  return pendingSearch;
}

function fetchHits(criteria, k, signal) {
  const body = {
    text: criteria.q,
    k,
    status: criteria.status || undefined,
    category: criteria.category || undefined,
    after: computeStartTime(criteria.days),
    mode: criteria.mode || undefined,
    distinct_fixes: !criteria.show && !criteria.status,
  };
  return callApi("display/search", { body, signal });
}

function showNotice(notice) {
  setChildren(summary, notice);
  setChildren(hitList);
  setChildren(moreNotice);
  moreButton.hidden = true;
}

function showResult(result, criteria) {
  showNotice(renderSummary(result, criteria, clearFilters));
  setChildren(hitList, renderHits(result, { renderExtraActions: (hit) => renderVoteButtons(hit, criteria.q) }));
  moreButton.hidden = !result.has_more;
}

function retrySearch() {
  invalidateResults();
  updateResults();
}

async function runSearch(criteria) {
  const signal = createSignal();
  hitList.ariaBusy = Boolean(criteria.q);
  const outageSignal = createOutageSignal();
  if (!criteria.q) {
    setChildren(outageNotice);
    return showNotice(renderPlaceholder());
  }
  moreButton.hidden = true;
  try {
    const onSlow = () => showNotice(renderSlowNotice(retrySearch));
    showResult(await reportIfSlow(fetchHits(criteria, PAGE_SIZE, signal), onSlow), criteria);
    // A second request, so that the hits never wait for it.
    showMatchingOutage(outageNotice, { text: criteria.q, mode: criteria.mode || undefined }, outageSignal);
    refreshOverview();
  } catch (error) {
    if (signal.aborted) return;
    invalidateResults();
    setChildren(outageNotice);
    showNotice(renderError(error, retrySearch));
  }
  hitList.ariaBusy = false;
  const results = $("#results");
  if (results.getBoundingClientRect().top < $(".bar").offsetHeight) results.scrollIntoView();
}

/** Extends the hit list by a page. On failure the loaded hits stay. */
async function loadMoreHits() {
  const signal = createSignal();
  const criteria = readForm();
  const loadedCount = hitList.children.length;
  try {
    const request = fetchHits(criteria, Math.min(loadedCount + PAGE_SIZE, MAX_HITS), signal);
    showResult(await reportIfSlow(request, () => setChildren(moreNotice, renderSlowNotice(loadMoreHits))), criteria);
    const firstNewHit = hitList.children[loadedCount] ?? hitList.lastElementChild;
    if (firstNewHit) $("h3 a", firstNewHit).focus();
  } catch (error) {
    if (!signal.aborted) setChildren(moreNotice, renderError(error, loadMoreHits));
  }
}

function clearFilters() {
  form.elements.status.value = "any";
  form.elements.category.value = form.elements.days.value = "";
  focusResults();
}

async function focusResults() {
  await updateResults();
  ($("h3 a", hitList) ?? $("button", summary) ?? queryInput).focus();
}

queryInput.addEventListener("input", () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(updateResults, DEBOUNCE_MS);
});
queryInput.addEventListener("blur", () => $("#search").hidden || updateResults());
queryInput.addEventListener("keydown", (event) => {
  const leavesField =
    event.key === "ArrowDown" && queryInput.selectionStart === queryInput.value.length && !event.shiftKey;
  const submits = event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (event.isComposing || !(event.key === "Escape" || leavesField || submits)) return;
  event.preventDefault();
  if (hitList.children.length || getQueryText()) focusResults();
  else queryInput.blur();
});
for (const filter of filters) filter.addEventListener("change", updateResults);

overviewEvents.addEventListener("change", applyOverview);
moreButton.addEventListener("click", loadMoreHits);
$("#share").addEventListener("click", () => copyText(location.href, messages.linkCopied));
$("#clear").addEventListener("click", () => {
  form.reset();
  updateResults();
  queryInput.focus();
});
