"""Search results as the page displays them."""

import re
from typing import Any

from ticketsearch.models.hit import Hit
from ticketsearch.repositories.labels import LabelRepository, Query
from ticketsearch.repositories.masking import mask_hits
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.web import schemas, ticket_views
from ticketsearch.web.links import TicketUrlTemplate

_MAX_LINK_TITLE_LENGTH = 300
_WORD = re.compile(r"\w+")


def build_hit_views(
    tickets: TicketRepository,
    url_template: TicketUrlTemplate,
    hits: list[Hit],
    text: str | None,
    k: int = schemas.MAX_DISPLAYED_HITS,
) -> dict[str, Any]:
    """Return the fields of `schemas.HitViewList` for the first `k` of `hits`, the results of query `text`.

    Strong hits come first. The counts cover all of `hits`.
    """
    strong_count = sum(hit.strong for hit in hits)
    displayed_hits = sorted(hits, key=lambda hit: not hit.strong)[:k]
    # One more character than is rendered, so that truncation is still detected.
    displayed_hits = mask_hits(tickets.session, displayed_hits, ticket_views.MAX_SUMMARY_MARKUP_LENGTH + 1)
    labels = (
        LabelRepository(tickets.session).labels(Query.of(text).id) if hits and text and text.strip() else []
    )
    votes = [label for label in labels if label.relevance is not None]
    problems = tickets.extract_problems([hit.ticket for hit in displayed_hits])
    views = [
        ticket_views.build_ticket_view(hit.ticket, url_template, query=text or "", problem=problem)
        | {
            "score": hit.score,
            "cosine": hit.cosine,
            "strong": hit.strong,
            "has_fix": hit.has_fix,
            "same_fix_ids": hit.same_fix_ids,
            "votes": [
                {"judge": vote.judge, "relevance": vote.relevance}
                for vote in votes
                if vote.ticket_id == hit.ticket.id
            ],
        }
        for hit, problem in zip(displayed_hits, problems, strict=True)
    ]
    return {
        "hits": views,
        "marked": ticket_views.find_highlighted_words(tickets, text, views),
        "has_more": len(hits) > k,
        "strong_count": strong_count,
        "strong_count_is_capped": len(hits) >= schemas.MIN_COUNTED_HITS
        and any(hit.strong for hit in hits[-schemas.LOOKAHEAD_COUNT :]),
    }


def build_query_views(tickets: TicketRepository, text: str | None, open_matches: list[Hit]) -> dict[str, Any]:
    """Return the fields that `schemas.SearchView` adds for the query `text` and its `open_matches`."""
    searched_text = tickets.prepare_query(text) if text and text.strip() else None
    is_unchanged = searched_text is None or _WORD.findall(searched_text) == _WORD.findall(text or "")
    open_tickets = [hit.ticket for hit in mask_hits(tickets.session, open_matches, _MAX_LINK_TITLE_LENGTH)]
    return {
        "searched_text": None if is_unchanged else searched_text,
        "open_matches": [{"id": ticket.id, "title": ticket.title or ""} for ticket in open_tickets],
    }
