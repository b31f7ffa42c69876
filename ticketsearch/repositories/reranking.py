"""Adding a cross-encoder's relevance scores to the scores of the best hits."""

from dataclasses import replace

from sqlalchemy import Connection, func, select

from ticketsearch import encoders
from ticketsearch.database import functions
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import Hit
from ticketsearch.repositories.embedding_models import run_in_thread

RERANK_DEPTH = 10
# The bonus for one logit, in standard deviations of the cosine. On its own, the cross-encoder
# ranks long technical tickets worse than hybrid search does.
LOGIT_WEIGHT = 0.1


def rerank_hits(connection: Connection, query: str, hits: list[Hit], model_name: str | None) -> list[Hit]:
    """Return hits reordered. No bonus is negative, so those beyond RERANK_DEPTH stay last."""
    top_hits = hits[:RERANK_DEPTH]
    tickets = functions.unnest_texts(
        title=[hit.ticket.title for hit in top_hits], description=[hit.ticket.description for hit in top_hits]
    )
    passages = select(functions.build_embedding_text(tickets.c.title, tickets.c.description))
    models = functions.list_models()
    statement = select(
        select(functions.analyze_query(query).c.model_text).label("query"),
        func.array(passages.order_by(tickets.c.row_number).scalar_subquery()).label("passages"),
        models.c.cosine_stddev,
    ).where(models.c.active if model_name is None else models.c.name == model_name)
    inputs = execute_statement(connection, statement).one()
    logits = run_in_thread(connection, lambda: encoders.load_reranker().score(inputs.query, inputs.passages))
    bonuses = [float(LOGIT_WEIGHT * inputs.cosine_stddev * (logit - min(logits))) for logit in logits]
    reranked = [
        replace(hit, score=hit.score + bonus, rerank_bonus=bonus)
        for hit, bonus in zip(top_hits, bonuses, strict=True)
    ]
    return sorted(reranked, key=lambda hit: -hit.score) + hits[RERANK_DEPTH:]
