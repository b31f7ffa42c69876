// The labelling view: one query and one ticket at a time, without scores, which would bias the judge.

import { requestJudgeName } from "./account.js";
import { callApi } from "./api.js";
import { $, html, renderButton, renderError, renderNotice, setChildren, showToast, withErrorHandling } from "./dom.js";
import { messages } from "./i18n.js";
import { getPreference, setPreference } from "./preferences.js";
import { invalidateResults } from "./search.js";
import { renderTextBlock, renderTicket } from "./tickets.js";

// The pair on display is outdated, and the vote was not stored.
const STALE_PAIR_CODES = ["ticket_not_found", "query_not_found", "ticket_changed"];

const buttons = $("#label-buttons");
const newQueries = $("#new-queries");
const addLinesButton = $("#add-lines");
let previousPairs = []; // pairs that were answered or skipped, for going back
let currentPair;
let isBusy = false;

const getKey = (pair) => ({ query_id: pair.query.id, ticket_id: pair.ticket.id });
const getSkippedPairs = () => previousPairs.filter((pair) => pair.relevance === undefined);
const getQueryLines = () => newQueries.value.split("\n").filter((line) => line.trim());

/** Identifies this browser to the server, which leases each pair to one labeller. */
function getLabellerId() {
  if (!getPreference("labeller")) setPreference("labeller", crypto.getRandomValues(new Uint32Array(2)).join("-"));
  return getPreference("labeller");
}

export async function showView() {
  updateAddButtons();
  try {
    const skipped = getSkippedPairs().map(getKey);
    const { judged, total, next } = await callApi("labels/next", { body: { labeller: getLabellerId(), skipped } });
    Object.assign($("#progress"), { max: total, value: judged, hidden: !total });
    $("#progress-text").textContent = total ? messages.progress(judged, total) : "";
    if (next) return showPair(next);
    $("#adding").open = judged === total;
    showPair(null, renderPlaceholder(judged === total, skipped.length));
  } catch (error) {
    showPair(null, renderError(error, showView));
  }
}

export const focusView = () => $("#label h1").focus();

function renderPlaceholder(isComplete, skippedCount) {
  if (isComplete) return renderNotice("placeholder", messages.nothingWaits, messages.nothingWaitsHint);
  return skippedCount
    ? renderNotice("placeholder", messages.onlySkipped, renderButton(messages.showSkipped, restartLabelling))
    : renderNotice("placeholder", messages.onlyLeased, renderButton(messages.retry, showView));
}

function showPair(pair, placeholder) {
  currentPair = pair;
  for (const node of buttons.children) node.disabled = node.dataset.key === "b" ? !previousPairs.length : !pair;
  buttons.hidden = !pair && !previousPairs.length;
  if (!pair) return setChildren($("#pair"), placeholder);
  const answer =
    pair.relevance === undefined ? null : messages.answered(pair.relevance ? messages.helps : messages.doesNotHelp);
  const query = html(
    "section",
    { class: "panel query" },
    html("h2", { class: "caption" }, messages.query),
    renderTextBlock(pair.query.text, messages.query),
    answer && html("p", { class: "muted small" }, answer),
    html("p", {}, html("button", { class: "quiet", click: withBusyGuard(removeQuery) }, messages.removeQuery)),
  );
  setChildren(
    $("#pair"),
    html("div", { class: "pair" }, query, html("div", { class: "panel" }, renderTicket(pair.ticket))),
  );
  scrollTo({ top: 0 });
}

async function restartLabelling() {
  previousPairs = [];
  await showView();
  focusView();
}

async function judgePair(relevance) {
  const judge = await requestJudgeName();
  if (!judge) return;
  try {
    const { ticket_digest } = currentPair;
    await callApi("labels", { body: { ...getKey(currentPair), ticket_digest, relevance, judge } });
    previousPairs.push({ ...currentPair, relevance });
    invalidateResults();
  } catch (error) {
    if (!STALE_PAIR_CODES.includes(error.code)) throw error;
    showToast(error.message);
  }
  await showView();
}

async function skipPair() {
  previousPairs.push(currentPair);
  await showView();
}

async function removeQuery() {
  if (!confirm(messages.confirmRemoveQuery)) return;
  const queryId = currentPair.query.id;
  await callApi("labels/unpool", { body: { query_id: queryId, judge: getPreference("name") || undefined } });
  previousPairs = previousPairs.filter((pair) => pair.query.id !== queryId);
  invalidateResults();
  await showView();
  focusView();
}

// Input while the next pair loads, and the second click of a double click, would label an unseen ticket.
const withBusyGuard = (action) =>
  withErrorHandling(async (event) => {
    event.preventDefault();
    if (isBusy || event.detail > 1) return;
    buttons.ariaBusy = isBusy = true;
    try {
      await action(event);
    } finally {
      buttons.ariaBusy = isBusy = false;
    }
  });

for (const [key, action] of Object.entries({
  y: () => judgePair(1),
  n: () => judgePair(0),
  s: skipPair,
  b: () => showPair(previousPairs.pop()),
})) {
  $(`[data-key=${key}]`, buttons).addEventListener("click", withBusyGuard(action));
}

// Several lines may be one mail or a list of queries, so each reading has its own button.
function updateAddButtons() {
  const lineCount = getQueryLines().length;
  $("#add-text").textContent = lineCount > 1 ? messages.addAsOne : messages.add;
  Object.assign(addLinesButton, { hidden: lineCount < 2, textContent: messages.addEachLine(lineCount) });
}

async function addQueries({ submitter }) {
  const texts = submitter === addLinesButton ? getQueryLines() : [newQueries.value];
  const { added } = await callApi("labels/pool", { body: { texts } });
  if (!added) return showToast(messages.noneAdded);
  newQueries.value = "";
  $("#adding").open = false;
  await restartLabelling();
}

newQueries.addEventListener("input", updateAddButtons);
$("#adding form").addEventListener("submit", withBusyGuard(addQueries));
