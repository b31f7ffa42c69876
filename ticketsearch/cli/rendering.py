"""Rendering of tickets and hits for a terminal."""

import math
import shutil
import textwrap
from collections.abc import Sequence

from ticketsearch.cli.output import print_message
from ticketsearch.text.escaping import escape_control_characters, format_json, format_single_line
lazy from ticketsearch.models.hit import Hit
lazy from ticketsearch.models.ticket import Ticket
lazy from ticketsearch.repositories.boilerplate import Problem
lazy from ticketsearch.text.markup import render_markup
lazy from ticketsearch.trends.outages import Outage

INDENT = "   "
LABEL_WIDTH = 10
MAX_LINE_WIDTH = 110
MIN_TEXT_WIDTH = 20
MAX_SUMMARY_LENGTH = 50


def print_hit_json(hits: Sequence[Hit], matching_words: Sequence[Sequence[str]] | None) -> None:
    """Print hits as a JSON array, each with its matching_words if those are given."""
    rows = [hit.to_dict() for hit in hits]
    for row, words in zip(rows, matching_words or (), strict=False):
        row["matching_words"] = words
    print(format_json(rows, indent=2))


def print_hits(
    hits: Sequence[Hit],
    problems: Sequence[Problem],
    matching_words: Sequence[Sequence[str]] | None = None,
    offset: int = 0,
) -> None:
    """Print hits to standard output.

    Args:
        hits: The hits, best first.
        problems: For each hit, its text without boilerplate.
        matching_words: For each hit, the words that match the query. If given, scores are explained.
        offset: The number of hits on earlier pages.
    """
    if not hits:
        print_message("Nothing similar was found.")
    elif not any(hit.strong for hit in hits):
        print("Nothing similar was found. These tickets are only the closest there are:\n")
    elif any(hit.same_fix_ids for hit in hits if hit.strong):
        print(textwrap.fill(_summarize_fixes(hits), _get_line_width(), subsequent_indent=INDENT) + "\n")
    for index, hit in enumerate(hits):
        print(f"{offset + index + 1}. {format_heading(hit.ticket)}")
        score = f"score {hit.score:.3f}" + ("" if hit.strong else " (weak)")
        print(INDENT + " · ".join([*format_metadata(hit.ticket), score]))
        print_field("Problem", _format_problem(hit.ticket, problems[index]), max_lines=2)
        print_solution(hit.ticket, max_lines=12)
        if hit.same_fix_ids:
            ids = ", ".join(format_single_line(ticket_id, 60) for ticket_id in hit.same_fix_ids)
            print_field("Same fix", f"{1 + len(hit.same_fix_ids)} tickets, with {ids}", max_lines=2)
        if matching_words is not None:
            print_field("Why", _explain_score(hit), max_lines=4)
            print_field("Words", ", ".join(matching_words[index]), max_lines=2)
        print()


def print_open_matches(hits: Sequence[Hit]) -> None:
    """Print to standard error that the open tickets in hits match strongly. Prints nothing for no hits."""
    if hits:
        print_message("A strong match exists only among open tickets; `--status open` shows them:")
    for hit in hits:
        print_message(INDENT + format_heading(hit.ticket))


def format_outage(outage: Outage) -> str:
    """Return the outage's size, window and title on one line."""
    window = "hour" if outage.window_hours == 1 else f"{outage.window_hours} hours"
    title = format_single_line(outage.title)
    return f"{outage.count:,} similar tickets were opened in the last {window}: {title}"


def format_heading(ticket: Ticket) -> str:
    """Return the ticket's id and title on one line."""
    return f"{format_single_line(ticket.id, 60)}  {format_single_line(ticket.title or '', 200)}".rstrip()


def format_metadata(ticket: Ticket) -> list[str]:
    """Return the ticket's status, category and creation date, omitting null values."""
    created_on = ticket.created_at and f"{ticket.created_at:%Y-%m-%d}"
    return [format_single_line(value, 60) for value in (ticket.status, ticket.category, created_on) if value]


def print_ticket_text(ticket: Ticket, max_problem_lines: int, max_solution_lines: int) -> None:
    """Print the ticket's description and resolution, each truncated to its number of lines."""
    print_field("Problem", " ".join(render_markup(ticket.description or "").split()), max_problem_lines)
    print_solution(ticket, max_solution_lines)


def print_solution(ticket: Ticket, max_lines: int) -> None:
    """Print the ticket's resolution, truncated to max_lines."""
    solution = render_markup(ticket.resolution or "").strip() or "(none recorded)"
    if ticket.resolution and (ticket.attributes or {}).get("resolution_internal") is True:
        solution = f"[internal note] {solution}"
    print_field("Solution", solution, max_lines)


def print_field(name: str, text: str, max_lines: int) -> None:
    """Print text under the label name, wrapped and truncated to max_lines.

    Every line is indented, so that ticket text cannot be mistaken for the command's own output.
    """
    text_width = max(_get_line_width() - len(INDENT) - LABEL_WIDTH - 2, MIN_TEXT_WIDTH)
    escaped = escape_control_characters(text[: text_width * (max_lines + 1)])
    lines = [line for paragraph in escaped.splitlines() for line in textwrap.wrap(paragraph, text_width)]
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = [lines[max_lines - 1] + " …"]
    for index, line in enumerate(lines):
        print(f"{INDENT}{'' if index else name + ':':{LABEL_WIDTH}}{line}")


def _get_line_width() -> int:
    return max(min(shutil.get_terminal_size().columns, MAX_LINE_WIDTH), MIN_TEXT_WIDTH)


def _format_problem(ticket: Ticket, problem: Problem) -> str:
    """Return the problem on one line, without the title if the heading already shows it."""
    is_in_heading = problem.title.casefold() in (ticket.title or "").casefold()
    return " ".join(f"{'' if is_in_heading else problem.title} {problem.description}".split())


def _summarize_fixes(hits: Sequence[Hit]) -> str:
    """Return the start of each strong hit's fix, with the number of tickets that it solved."""
    summaries: list[str] = []
    for hit in hits:
        if hit.strong and hit.has_fix:
            fix = format_single_line(render_markup(hit.ticket.resolution or ""), MAX_SUMMARY_LENGTH).rstrip(
                "."
            )
            count = 1 + len(hit.same_fix_ids)
            summaries.append(f"{fix} ({count}{'' if summaries else ' ticket' if count == 1 else ' tickets'})")
    return f"Fixes: {'; '.join(summaries)}"


def _explain_score(hit: Hit) -> str:
    """Return the hit's score as a sum of its components."""
    adjustments = {
        "keywords": hit.keyword_bonus,
        "other language": hit.language_bonus,
        "age": -hit.age_penalty,
        "its duplicate": hit.duplicate_bonus,
        "no fix": -hit.fix_penalty,
        "votes": hit.vote_bonus,
        "reranker": hit.rerank_bonus,
    }
    base = hit.score - sum(adjustments.values())
    keyword_base_name = "BM25" if math.isclose(base, hit.keyword_match) else "estimate (no vector yet)"
    terms = [f"{keyword_base_name if hit.cosine is None else 'cosine'} {base:.3f}"]
    terms += [
        f"{'+' if value > 0 else '-'} {name} {abs(value):.3f}" for name, value in adjustments.items() if value
    ]
    suffix = f"; {hit.keyword_match:.0%} of the best possible keyword match" if hit.keyword_match else ""
    return " ".join(terms) + suffix
