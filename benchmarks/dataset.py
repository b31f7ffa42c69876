"""Reading a benchmark data set. The peer libraries' environments import this module too."""

import json
from pathlib import Path
from typing import Any

import psycopg

type Record = dict[str, Any]


def read_jsonl(path: Path) -> list[Record]:
    """Return the records of a JSON Lines file."""
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def get_ticket_text(ticket: Record) -> str:
    """Return the title and the description of `ticket`, on separate lines."""
    return "\n".join(part for part in (ticket["title"], ticket["description"]) if part)


def get_first_line(text: str) -> str:
    """Return the first line of `text`. That of a query is its ticket's title, and serves as a short query."""
    return text.partition("\n")[0]


def read_tickets(data_directory: Path) -> list[Record]:
    """Read tickets.jsonl. A ticket without text gets its id as its title, as in `ticketsearch import`."""
    return [
        ticket if get_ticket_text(ticket).strip() else ticket | {"title": ticket["id"]}
        for ticket in read_jsonl(data_directory / "tickets.jsonl")
    ]


def build_embedding_texts(url: str, tickets: list[Record]) -> list[str]:
    """Return the model's input for each of `tickets`, computed by the migrated database at `url`."""
    columns = [[ticket[field] for ticket in tickets] for field in ("title", "description")]
    statement = "SELECT ticketsearch.build_embedding_text(unnest(%s::text[]), unnest(%s::text[]))"
    with psycopg.connect(url) as connection:
        return [text for (text,) in connection.execute(statement, columns)]
