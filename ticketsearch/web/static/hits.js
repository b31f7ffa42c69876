// Rendering of a hit list.

import { html, renderNotice } from "./dom.js";
import { formatDecimal, messages } from "./i18n.js";
import {
  highlightWords,
  renderActions,
  renderInternalTag,
  renderMetadata,
  renderTicketLink,
  renderTitle,
} from "./tickets.js";

/** The notice that open tickets match strongly although no hit does, or false. */
export function renderOpenMatches({ open_matches: tickets = [] }, renderLink = renderTicketLink) {
  const renderItem = ({ id, title }) => html("li", {}, renderLink(id, id), " ", html("bdi", {}, title));
  return tickets.length > 0 && renderNotice("info", messages.openMatches, html("ul", {}, tickets.map(renderItem)));
}

function renderSameFix({ id, same_fix_ids: otherIds }, renderLink) {
  if (!otherIds.length) return null;
  const links = [id, ...otherIds].map((ticketId) => renderLink(ticketId, html("bdi", {}, ticketId)));
  return html(
    "details",
    { class: "same-fix small" },
    html("summary", {}, messages.solvedCount(links.length)),
    html("p", { class: "row" }, links),
  );
}

/**
 * Renders the list items for a response of /api/display/search or /api/display/similar.
 * `renderExtraActions(hit)` adds buttons to a hit; `renderLink(id, content)` creates the links to tickets.
 */
export function renderHits({ hits, marked }, { renderExtraActions, renderLink = renderTicketLink } = {}) {
  const highlighted = new Set(marked);
  const renderExcerpt = (hit, name) => [
    highlightWords(hit[name].replace(/\n\s*\n/g, "\n"), highlighted),
    hit.cut.includes(name) && "…",
  ];
  const renderSolution = (hit) =>
    hit.resolution
      ? html(
          "div",
          { class: hit.has_fix ? "solution" : "solution no-fix" },
          html("p", { class: "text", dir: "auto" }, renderExcerpt(hit, "resolution")),
        )
      : html("p", { class: "muted small" }, messages.noSolution);
  return hits.map((hit) =>
    html(
      "li",
      { class: hit.strong ? "hit panel" : "hit panel weak", "data-id": hit.id },
      html(
        "h3",
        { dir: "auto", title: messages.figures(formatDecimal(hit.score, 3), formatDecimal(hit.cosine, 3)) },
        renderLink(hit.id, renderTitle(hit, highlighted)),
      ),
      renderMetadata(
        hit,
        renderInternalTag(hit),
        hit.resolution !== "" && !hit.has_fix && html("span", { class: "tag" }, messages.noFix),
        !hit.strong && html("span", { class: "tag warning" }, messages.weak),
      ),
      renderSolution(hit),
      renderSameFix(hit, renderLink),
      hit.description && html("p", { class: "problem", dir: "auto" }, renderExcerpt(hit, "description")),
      html("div", { class: "row actions" }, renderActions(hit), renderExtraActions?.(hit)),
    ),
  );
}
