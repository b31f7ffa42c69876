"""Which tickets were solved by the same fix, by the SQL functions that searches use."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ARRAY, Boolean, Connection, Integer, Text, cast, func, literal, select

from ticketsearch.database.functions import bind_text_array, call_function, match_any, unnest_texts
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import TicketKeywords

# Only the most frequent wordings of a group are compared with the others, which keeps the time linear.
MAX_COMPARED_WORDINGS = 20

type Stems = tuple[int, ...]


class FixSource(NamedTuple):
    """The ticket whose resolution describes a fix, and its `keywords.fix_stems`."""

    ticket_id: str
    stems: Stems


def read_fix_sources(connection: Connection, ticket_ids: Sequence[str]) -> dict[str, FixSource]:
    """Return the fix of each of `ticket_ids` that has one. A duplicate has that of its original."""
    rows = _read_keywords(connection, ticket_ids)
    sources = {row.ticket_id: FixSource(row.ticket_id, tuple(row.fix_stems)) for row in rows if row.fix_stems}
    if references := {
        row.ticket_id: row.fix_reference for row in rows if row.fix_reference and not row.fix_stems
    }:
        # From arrays, because on Citus a function that reads a table cannot run on a shard.
        links = unnest_texts(ticket_id=references, reference=references.values())
        original_id = call_function("find_original", links.c.ticket_id, links.c.reference, returns=Text)
        result = execute_statement(connection, select(links.c.ticket_id, original_id))
        original_ids: dict[str, str] = {row[0]: row[1] for row in result if row[1]}
        originals = _read_keywords(connection, list(original_ids.values()))
        stems = {row.ticket_id: tuple(row.fix_stems) for row in originals if row.fix_stems}
        sources |= {
            key: FixSource(value, stems[value]) for key, value in original_ids.items() if value in stems
        }
    return sources


def _read_keywords(connection: Connection, ticket_ids: Sequence[str]) -> Sequence[Any]:
    statement = select(TicketKeywords.ticket_id, TicketKeywords.fix_stems, TicketKeywords.fix_reference)
    return execute_statement(
        connection, statement.where(match_any(TicketKeywords.ticket_id, ticket_ids))
    ).all()


def group_by_fix(
    connection: Connection, groups: Sequence[Sequence[str]], sources: dict[str, FixSource], max_fixes: int
) -> list[list[list[str]]]:
    """Return the ticket ids of the `max_fixes` commonest fixes in each of `groups`, commonest first.

    The ids of a fix start with one that has its commonest wording; ties keep the order of the group.
    """
    wordings = [
        Counter(sources[ticket_id].stems for ticket_id in group if ticket_id in sources) for group in groups
    ]
    ranked_wordings = [[stems for stems, _ in counts.most_common()] for counts in wordings]
    matches = _match_wordings(connection, ranked_wordings)
    results = []
    for group_index, (group, counts, ranked) in enumerate(
        zip(groups, wordings, ranked_wordings, strict=True)
    ):
        fixes: list[list[str]] = []
        while len(fixes) < max_fixes:
            candidates = [
                {ranked[other] for other in matches[group_index, rank]} & counts.keys()
                for rank, stems in enumerate(ranked[:MAX_COMPARED_WORDINGS])
                if stems in counts
            ]
            if not candidates:
                break
            best = max(candidates, key=lambda candidate: sum(counts[stems] for stems in candidate))
            members = [key for key in group if key in sources and sources[key].stems in best]
            fixes.append(sorted(members, key=lambda key: -counts[sources[key].stems]))
            for stems in best:
                del counts[stems]
        results.append(fixes)
    return results


def _match_wordings(
    connection: Connection, groups: Sequence[Sequence[Stems]]
) -> dict[tuple[int, int], list[int]]:
    """Map (group index, wording index) to the indexes of the group's wordings that describe the same fix."""
    rows = [
        (group_index, rank, "{" + ",".join(map(str, stems)) + "}")
        for group_index, group in enumerate(groups)
        for rank, stems in enumerate(group)
    ]
    if not rows:
        return {}
    group_indexes, ranks, stem_texts = map(list, zip(*rows, strict=True))
    arrays = (
        literal(group_indexes, ARRAY(Integer)),
        literal(ranks, ARRAY(Integer)),
        bind_text_array(stem_texts),
    )
    unnested = func.unnest(*arrays).table_valued("group_index", "rank", "stems").render_derived()
    wordings = select(
        unnested.c.group_index, unnested.c.rank, cast(unnested.c.stems, ARRAY(Integer)).label("stems")
    ).cte()
    leader, other = wordings.alias().c, wordings.alias().c
    statement = (
        select(leader.group_index, leader.rank, func.array_agg(other.rank))
        .where(
            leader.group_index == other.group_index,
            leader.rank < MAX_COMPARED_WORDINGS,
            leader.stems.bool_op("&&")(other.stems),
            call_function("is_same_fix", leader.stems, other.stems, returns=Boolean),
        )
        .group_by(leader.group_index, leader.rank)
    )
    return {
        (group_index, rank): ranks for group_index, rank, ranks in execute_statement(connection, statement)
    }
