"""Tickets as the page displays them: markup rendered, text truncated, and the words to highlight."""

import re
from collections.abc import Iterable
from itertools import batched
from typing import Any, NamedTuple

from ticketsearch.models.ticket import Ticket
from ticketsearch.repositories.boilerplate import Problem
from ticketsearch.repositories.masking import mask_texts, mask_tickets
from ticketsearch.repositories.originals import find_original
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.text.markup import is_html, render_markup
from ticketsearch.web.links import TicketUrlTemplate


class LengthLimits(NamedTuple):
    """The maximum number of characters displayed of each text field."""

    title: int
    description: int
    resolution: int


SUMMARY_LIMITS = LengthLimits(300, 400, 1200)
DETAIL_LIMITS = LengthLimits(2000, 200_000, 200_000)

# Bounds the rendering time of a hit list, which is requested after every keystroke.
MAX_SUMMARY_MARKUP_LENGTH = 100_000
_MAX_HIGHLIGHT_CANDIDATES = 6000
# `matching_words` reads at most 20,000 characters of a passage.
_WORDS_PER_PASSAGE, _MAX_WORD_LENGTH = 100, 199
# Never highlighted. The term statistics of a small or bilingual collection do not identify them as frequent.
_STOP_WORDS = frozenset({
    "and", "are", "but", "for", "from", "has", "have", "not", "that", "the", "this", "was", "when", "with",
    "you", "azt", "csak", "egy", "ezt", "hogy", "már", "meg", "nem", "sem", "vagy", "van", "volt",
})  # fmt: skip
_MAX_SHORT_QUERY_WORDS = 6
_VISIBLE_DESCRIPTION_LENGTH = 150


def build_ticket_view(
    ticket: Ticket,
    url_template: TicketUrlTemplate,
    limits: LengthLimits = SUMMARY_LIMITS,
    query: str = "",
    problem: Problem | None = None,
) -> dict[str, Any]:
    """Return the fields of `schemas.TicketView`, with texts rendered and truncated to `limits`.

    If `problem` is given, it replaces a generic title, and the description is an excerpt of it that shows a
    match of `query`.
    """
    view = {name: getattr(ticket, name) for name in ("id", "status", "category", "created_at", "resolved_at")}
    view |= {"url": url_template.build_url(ticket), "cut": []}
    for name, max_length in limits._asdict().items():
        stored_text = getattr(ticket, name) or ""
        source = stored_text[:MAX_SUMMARY_MARKUP_LENGTH] if limits is SUMMARY_LIMITS else stored_text
        text = (source if name == "title" else render_markup(source)).strip()
        if name == "title" and problem is not None and problem.title.lower() not in text.lower():
            text = problem.title
        if name == "description" and problem is not None:
            text = _select_excerpt(problem.description.strip(), text, query, view["title"])
        if len(text) > max_length or len(source) < len(stored_text):
            view["cut"].append(name)
        view[name] = text[:max_length]
    # Wiki markup is copied verbatim: its delimiters are also shell, cron and template syntax.
    if is_html(resolution := ticket.resolution or ""):
        view["copy_text"], is_truncated = view["resolution"], "resolution" in view["cut"]
    else:
        view["copy_text"], is_truncated = resolution[: limits.resolution], len(resolution) > limits.resolution
    if is_truncated:
        view["cut"].append("copy_text")
    view["resolution_internal"] = ticket.attributes.get("resolution_internal") is True
    return view


def build_ticket_detail(
    tickets: TicketRepository, url_template: TicketUrlTemplate, ticket: Ticket, query: str | None
) -> dict[str, Any]:
    """Return the fields of `schemas.TicketDetail`, with secrets masked and the words that match `query`."""
    [ticket] = mask_tickets(tickets.session, [ticket])
    view = build_ticket_view(ticket, url_template, DETAIL_LIMITS)
    stored_texts = {
        name: (getattr(ticket, name) or "")[: getattr(DETAIL_LIMITS, name)]
        for name in ("description", "resolution")
    }
    original = find_original(tickets, ticket.id)
    return view | {
        "original": original
        and build_ticket_view(mask_tickets(tickets.session, [original])[0], url_template),
        "stored_texts": {
            name: text for name, text in stored_texts.items() if text.strip() != view[name].strip()
        },
        "attributes": ticket.attributes,
        "marked": find_highlighted_words(tickets, query, [view]),
    }


def find_highlighted_words(
    tickets: TicketRepository, query: str | None, views: Iterable[dict[str, Any]]
) -> list[str]:
    """Return the words of `views`, as spelled there, that keyword search matches with `query`."""
    # Matching does not depend on a word's position, so duplicates are removed.
    words = dict.fromkeys(
        word[:_MAX_WORD_LENGTH]
        for view in views
        for name in ("title", "resolution", "description")
        for word in view[name].split()
    )
    if not query or not words:
        return []
    batches = batched(list(words)[:_MAX_HIGHLIGHT_CANDIDATES], _WORDS_PER_PASSAGE, strict=False)
    matches = tickets.matching_words(query, [" ".join(batch) for batch in batches])
    return sorted({word for passage in matches for word in passage if word.lower() not in _STOP_WORDS})


def render_query_text(tickets: TicketRepository, text: str) -> str:
    """Mask, render and truncate a stored query, which may be a ticket's description."""
    return render_markup(mask_texts(tickets.session, [text])[0])[: DETAIL_LIMITS.description]


def _select_excerpt(problem: str, description: str, query: str, title: str) -> str:
    """Return `problem`, or the text from a short query's match on if that is out of view, as in a log."""
    words = query.split(maxsplit=_MAX_SHORT_QUERY_WORDS)
    if len(words) > _MAX_SHORT_QUERY_WORDS:
        return problem
    for word in sorted(words, key=len, reverse=True):
        if not 4 < len(word) <= _MAX_WORD_LENGTH or word.lower() in title.lower():
            continue
        for text in (problem, description):
            if match := re.search(re.escape(word), text, re.IGNORECASE):
                if (start := match.start()) <= _VISIBLE_DESCRIPTION_LENGTH:
                    return text
                return "…" + text[start - 40 : start].split(" ", 1)[-1] + text[start:]
    return problem
