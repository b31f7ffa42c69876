// The notices above the hit list.

import { html, renderButton, renderNotice } from "./dom.js";
import { renderOpenMatches } from "./hits.js";
import { messages } from "./i18n.js";
import { isCollectionEmpty, overview } from "./overview.js";
import { renderTicketLink } from "./tickets.js";

const MAX_OVERVIEW_FIXES = 4;

/** The notice shown while there is no query. */
export function renderPlaceholder() {
  if (isCollectionEmpty()) return renderNotice("placeholder", messages.empty, messages.emptyHint);
  return renderNotice("placeholder", messages.ready, overview && messages.readyHint(overview.statuses.solved ?? 0));
}

/** The notices for `result`, a response of /api/display/search for the form values `criteria`. */
export function renderSummary(result, criteria, clearFilters) {
  return [
    renderSearchedText(result),
    renderOpenMatches(result),
    renderMatchCount(result, criteria, clearFilters),
    renderFixOverview(result),
  ];
}

const renderSearchedText = ({ searched_text: text }) =>
  text &&
  html(
    "details",
    { class: "searched-text small" },
    html("summary", {}, `${messages.searchedFor} `, html("bdi", {}, text)),
    html("p", { class: "muted" }, messages.searchedForHint),
  );

/** One line for each of the best fixes with its ticket count, if there is more than one to compare. */
function renderFixOverview({ hits }) {
  const fixes = hits.filter((hit) => hit.strong && hit.has_fix).slice(0, MAX_OVERVIEW_FIXES);
  if (fixes.length < 2 || !fixes.some((hit) => hit.same_fix_ids.length)) return null;
  const renderItem = (hit) =>
    html(
      "li",
      {},
      renderTicketLink(hit.id, hit.resolution),
      html("span", { class: "muted" }, messages.ticketCount(hit.same_fix_ids.length + 1)),
    );
  return html("ul", { class: "fix-overview panel small" }, fixes.map(renderItem));
}

function renderMatchCount(result, criteria, clearFilters) {
  if (result.strong_count) {
    return html("h2", { class: "count" }, messages.found(result.strong_count, result.strong_count_is_capped));
  }
  if (!result.hits.length && isCollectionEmpty()) return renderPlaceholder();
  const isFiltered = Boolean(criteria.status !== "any" || criteria.category || criteria.days);
  const hint = result.hits.length ? messages.nothingButWeak : messages.nothingAtAll;
  const button = isFiltered && renderButton(messages.searchEverything, clearFilters);
  return renderNotice(
    "warning",
    result.open_matches.length ? messages.nothingInFilter : messages.nothing,
    hint,
    button,
  );
}
