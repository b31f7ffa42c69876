"""Measure how the time of each SQL text function grows when its input is ten times as long.

    python -m benchmarks.text_scaling URL [--length 5000]

URL is any migrated database, which is only read. A linear function has a ratio near 10, a quadratic one
near 100. The functions are found in the catalogue, so new ones are included.
"""

import argparse
from collections.abc import Callable
from functools import partial

import psycopg
from psycopg import sql

from benchmarks.common import format_table, measure_seconds

REPEAT_COUNT = 3
MIN_SECONDS = 0.002  # shorter times are dominated by the round trip, and are rounded up to this
# Each takes a length in characters. Most repeat something that a parser could rescan.
INPUT_GENERATORS: dict[str, Callable[[int], str]] = {
    "combining marks": lambda length: "a" + "\u0301" * (length // 2) + "\u0323" * (length // 2),
    "Hebrew points": lambda length: "<p>&amp;\u05d0" + "\u05bd\u05b0" * (length // 2) + "</p>",
    "distinct words": lambda length: " ".join(f"w{index:06}" for index in range(length // 8)),
    "word before a code": lambda length: "a" * length + " b1",
    **{
        repr(unit): partial(lambda unit, length: "<br>x" + unit * (length // len(unit)) + "x", unit)
        for unit in (
            "aB",
            "a",
            "1",
            "a1",
            "a.",
            "1.",
            "-",
            " ",
            "\n",
            "\n> ",
            "<a ",
            "&amp;",
            "{code:",
            '"',
            "é ",
        )
    },
}
# Functions whose parameters are all text, and those that take the text in another form.
LIST_FUNCTIONS = """
    SELECT proname, pronargs FROM pg_proc
    WHERE pronamespace = 'ticketsearch'::regnamespace AND provolatile <> 'v' AND pronargs > 0
        AND proargtypes::oid[] <@ ARRAY['text'::regtype::oid]
        AND proargnames[1] IN ('content', 'folded', 'html', 'query', 'title')
    ORDER BY proname
"""
OTHER_CALLS = {
    "compute_keyword_row": """
        ticketsearch.compute_keyword_row(jsonb_populate_record(NULL::ticketsearch.tickets, jsonb_build_object(
            'id', '1', 'title', content, 'description', content, 'resolution', content,
            'attributes', jsonb_build_object('comments', ARRAY[content])
        )))
    """,
    "find_matching_words": "ticketsearch.find_matching_words(content, ARRAY[content])",
    "search": "ticketsearch.search(content, mode => 'keyword')",
}


def list_calls(connection: psycopg.Connection) -> dict[str, str]:
    """Return an SQL call on the column `content` for each text function, by name."""
    return {
        name: f"ticketsearch.{name}({', '.join(['content'] * argument_count)})"
        for name, argument_count in connection.execute(LIST_FUNCTIONS)
    } | OTHER_CALLS


def run_call(connection: psycopg.Connection, call: str, content: str) -> None:
    """Evaluate `call` for `content`, without transferring its result."""
    statement = sql.SQL(
        "WITH input AS MATERIALIZED (SELECT %s::text AS content) "
        "SELECT count(result) FROM (SELECT {} AS result FROM input) AS results"
    )
    connection.execute(statement.format(sql.SQL(call)), [content])


def measure_growth(connection: psycopg.Connection, call: str, length: int) -> tuple[float, float, str]:
    """Return the highest ratio of the times at 10 * `length` and `length`, with its seconds and its input."""
    results = []
    for name, generate_input in INPUT_GENERATORS.items():
        short, long = (
            min(measure_seconds(partial(run_call, connection, call, content)) for _ in range(REPEAT_COUNT))
            for content in (generate_input(length), generate_input(10 * length))
        )
        results.append((long / max(short, MIN_SECONDS), long, name))
    return max(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--length", type=int, default=5000, help="characters in the shorter input")
    parser.add_argument("--only", nargs="+", metavar="FUNCTION", help="measure only these functions")
    arguments = parser.parse_args()
    rows = []
    with psycopg.connect(arguments.url, autocommit=True) as connection:
        for name, call in list_calls(connection).items():
            if name in (arguments.only or [name]):
                ratio, seconds, input_name = measure_growth(connection, call, arguments.length)
                rows.append((name, f"{ratio:.0f}", f"{seconds * 1e3:.0f}", input_name))
    print(format_table(("Function", "Highest ratio", "Longer input, ms", "Input"), rows))


if __name__ == "__main__":
    main()
