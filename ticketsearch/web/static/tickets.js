// Rendering of a ticket. The attribute data-key binds a keyboard shortcut to an element.

import { callApi } from "./api.js";
import { copyText, html, renderButton, withErrorHandling } from "./dom.js";
import { formatAge, formatDateTime, messages } from "./i18n.js";
import { buildRouteUrl, openTicket } from "./router.js";

const WORD_PATTERN = /[\p{L}\p{M}\p{N}\u00ad]+/gu;
const MAX_HIGHLIGHTS = 2000; // bounds the node count for repetitive logs
const MAX_INLINE_LINES = 25;

/** Splits `text` into nodes, wrapping each of `highlighted` in <mark>. */
export function highlightWords(text, highlighted) {
  const nodes = [];
  let offset = 0;
  for (const { 0: word, index } of text.matchAll(WORD_PATTERN)) {
    if (!highlighted.has(word)) continue;
    nodes.push(text.slice(offset, index), html("mark", {}, word));
    offset = index + word.length;
    if (nodes.length === 2 * MAX_HIGHLIGHTS) break;
  }
  return [...nodes, text.slice(offset)];
}

/** A link that opens the ticket `id` in the dialog. */
export function renderTicketLink(id, content) {
  const handleClick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openTicket(id);
  };
  return html("a", { href: buildRouteUrl({ ticket: id }), click: handleClick }, content);
}

export const renderTitle = (ticket, highlighted) =>
  ticket.title ? highlightWords(ticket.title, highlighted) : messages.untitled;

export function renderMetadata(ticket, ...extraItems) {
  const { id, category, status, created_at: created, resolved_at: resolved } = ticket;
  const times = [
    created && `${messages.created}: ${formatDateTime(created)}`,
    resolved && `${messages.resolved}: ${formatDateTime(resolved)}`,
  ];
  const time = created ?? resolved;
  return html(
    "p",
    { class: "metadata" },
    html("bdi", { class: "id" }, id),
    time && html("time", { datetime: time, title: times.filter(Boolean).join("\n") }, formatAge(time)),
    category && html("bdi", { class: "tag" }, category),
    status !== "solved" && html("span", { class: "tag unsolved" }, messages[status]),
    extraItems,
  );
}

async function copySolution(ticket) {
  const isTruncated = ({ cut }) => cut.includes("copy_text");
  const source = isTruncated(ticket) ? await callApi("display/ticket", { body: { id: ticket.id } }) : ticket;
  const message = isTruncated(source) ? messages.copiedPart : messages.copied;
  await copyText(source.copy_text, ticket.resolution_internal ? `${message} ${messages.internalHint}` : message);
}

export const renderInternalTag = (ticket) =>
  ticket.resolution_internal && html("span", { class: "tag warning", title: messages.internalHint }, messages.internal);

export const renderActions = (ticket) => [
  ticket.resolution !== "" &&
    html(
      "button",
      { "data-key": "c", click: withErrorHandling(() => copySolution(ticket.original ?? ticket)) },
      messages.copySolution,
    ),
  ticket.url &&
    html(
      "a",
      { class: "button quiet", "data-key": "o", href: ticket.url, target: "_blank", rel: "noreferrer" },
      messages.openOriginal,
    ),
];

/** Renders text of any length. Long text gets a focusable scroll container. */
export function renderTextBlock(text, name, highlighted = new Set()) {
  const isLong = text.length > 100 * MAX_INLINE_LINES || text.split("\n").length > MAX_INLINE_LINES;
  const attributes = isLong
    ? { class: "text long", tabindex: 0, role: "group", "aria-label": name }
    : { class: "text" };
  return html("div", { ...attributes, dir: "auto" }, highlightWords(text, highlighted));
}

/** The fix of the ticket that a duplicate refers to. */
function renderOriginal(original) {
  return html(
    "section",
    { class: "solution original" },
    html(
      "h3",
      { class: "caption" },
      messages.originalSolution,
      " ",
      renderTicketLink(original.id, original.id),
      " ",
      renderInternalTag(original),
    ),
    renderTextBlock(original.resolution + (original.cut.includes("resolution") ? "…" : ""), messages.solution),
  );
}

function renderStoredText(text) {
  const copyButton = renderButton(messages.copyStoredText, () => copyText(text, messages.storedTextCopied));
  return html(
    "details",
    { class: "stored small" },
    html("summary", {}, messages.storedText),
    renderTextBlock(text, messages.storedText),
    copyButton,
  );
}

/** Renders a whole ticket. `extraActions` follow the standard buttons. */
export function renderTicket(ticket, headingId, extraActions = []) {
  const highlighted = new Set(ticket.marked);
  const renderSection = (name, heading, kind) =>
    html(
      "section",
      { class: kind },
      html("h3", { class: "caption" }, heading, " ", name === "resolution" && renderInternalTag(ticket)),
      renderTextBlock(ticket[name], heading, highlighted),
      ticket.cut.includes(name) && html("p", { class: "muted small" }, messages.textCut),
      name in ticket.stored_texts && renderStoredText(ticket.stored_texts[name]),
    );
  const fields = [
    [messages.created, ticket.created_at && formatDateTime(ticket.created_at)],
    [messages.resolved, ticket.resolved_at && formatDateTime(ticket.resolved_at)],
    ...Object.entries(ticket.attributes),
  ].filter(([, value]) => value !== null && value !== "");
  const renderField = ([name, value]) => [
    html("dt", {}, name),
    html(
      "dd",
      {},
      renderTextBlock((typeof value === "string" ? value : JSON.stringify(value, null, 2)).slice(0, 20_000), name),
    ),
  ];
  return html(
    "article",
    { class: "ticket stack" },
    html(
      "header",
      {},
      html("h2", { id: headingId, dir: "auto", tabindex: -1 }, renderTitle(ticket, highlighted)),
      renderMetadata(ticket),
    ),
    ticket.resolution
      ? renderSection("resolution", messages.solution, ticket.original ? "solution no-fix" : "solution")
      : html("p", { class: "muted" }, messages.noSolution),
    ticket.original && renderOriginal(ticket.original),
    html("div", { class: "row actions" }, renderActions(ticket), extraActions),
    ticket.description && renderSection("description", messages.description, "description"),
    fields.length > 0 &&
      html(
        "details",
        {},
        html("summary", {}, messages.details),
        html("dl", { class: "fields" }, fields.map(renderField)),
      ),
  );
}
