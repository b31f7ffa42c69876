// Notices about current outages.

import { callApi } from "./api.js";
import { html, setChildren } from "./dom.js";
import { formatAge, formatDecimal, messages } from "./i18n.js";
import { renderTicketLink } from "./tickets.js";

const MAX_LINKS = 100;

/** A collapsed list of links to the tickets `ids`. */
export const renderTicketLinks = (ids) =>
  html(
    "details",
    { class: "small" },
    html("summary", {}, messages.showTickets),
    html(
      "p",
      { class: "row" },
      ids.slice(0, MAX_LINKS).map((id) => renderTicketLink(id, id)),
      ids.length > MAX_LINKS && messages.moreTickets(ids.length - MAX_LINKS),
    ),
  );

export const renderOutage = (outage) =>
  html(
    "div",
    { class: "notice error outage" },
    html("h2", {}, messages.outage(outage.count, outage.window_hours)),
    html("p", { dir: "auto" }, renderTicketLink(outage.ticket_ids[0], outage.title || messages.untitled)),
    html(
      "p",
      { class: "muted small" },
      messages.outageDetails(formatAge(outage.first_created_at), formatDecimal(outage.expected_count)),
    ),
    renderTicketLinks(outage.ticket_ids),
  );

/** Shows in `container` the outage that `query` describes. A failure is left to the search to report. */
export async function showMatchingOutage(container, query, signal) {
  const result = await callApi("outages/match", { body: query, signal }).catch(() => null);
  if (!signal.aborted) setChildren(container, result?.outage && renderOutage(result.outage));
}
