// The dialog that shows one ticket and its similar tickets.

import { callApi, createSignalSource, reportIfSlow } from "./api.js";
import { $, copyText, html, renderButton, renderError, renderSlowNotice, setChildren } from "./dom.js";
import { renderHits } from "./hits.js";
import { messages } from "./i18n.js";
import { closeTicket, ensureParentEntry, getRouteState } from "./router.js";
import { renderTicket } from "./tickets.js";

const SIMILAR_COUNT = 5;

const dialog = $("#reader");
const ticketSection = $("#reader-ticket");
const similarSection = $("#similar");
const createSignal = createSignalSource();

/** Opens the ticket in the route state, or closes the dialog if there is none. */
export async function showView() {
  const { ticket: id, q: text, status } = getRouteState();
  const signal = createSignal();
  if (!id) return dialog.close();
  ensureParentEntry();

  let showContent = showInDialog;
  const fetchJson = (path, body) =>
    reportIfSlow(callApi(path, { body, signal }), () => showContent(renderSlowNotice(showView)));
  try {
    const detail = await fetchJson("display/ticket", { id, text });
    showContent(renderTicket(detail, "reader-title", renderCopyLinkButton(id)));
    $("#reader-title").focus({ preventScroll: true });

    showContent = (...content) => setChildren(similarSection, content);
    const solved = await fetchJson("display/similar", { id, k: SIMILAR_COUNT, distinct_fixes: true });
    showContent(renderSimilar(messages.similar, solved));
    if (status === "open" || status === "any") {
      const open = await callApi("display/similar", { body: { id, k: SIMILAR_COUNT, status: "open" }, signal });
      if (open.strong_count) similarSection.append(...renderSimilar(messages.similarOpen, open));
    }
  } catch (error) {
    if (!signal.aborted) showContent(renderError(error, showView));
  }
}

function showInDialog(content) {
  setChildren(ticketSection, content);
  setChildren(similarSection);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

function renderSimilar(heading, result) {
  const note = result.strong_count ? [] : [html("p", { class: "muted" }, `${messages.nothing}.`)];
  return [html("h2", {}, heading), ...note, html("ol", { class: "hits" }, renderHits(result))];
}

// The link omits the query, which can be a customer's mail.
function renderCopyLinkButton(id) {
  const url = new URL(`#${new URLSearchParams({ ticket: id })}`, location.href);
  return renderButton(messages.copyLink, () => copyText(url.href, messages.ticketLinkCopied));
}

dialog.addEventListener("close", () => {
  if (dialog.open) return; // the event is asynchronous, and another ticket was opened meanwhile
  createSignal();
  if ($("#sign-in").hidden) closeTicket(); // otherwise the ticket reopens after signing in
});
