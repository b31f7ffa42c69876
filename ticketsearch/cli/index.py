"""The `index` commands."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option

from ticketsearch.cli.common import Json, Sql, create_group, print_sql
from ticketsearch.cli.output import print_message
from ticketsearch.text.escaping import format_json
lazy from ticketsearch import index
lazy from ticketsearch.database.engines import connect

app = create_group("The optional HNSW or LSH index, for large collections.")


@app.command("enable")
def enable_index(
    method: Annotated[
        Literal["hnsw", "lsh"] | None,
        Option(help="hnsw is faster to search, lsh to build. Default: the current method, or hnsw."),
    ] = None,
    sql: Sql = False,
) -> None:
    """Build the index, without blocking writes or searches."""
    if sql:
        print_sql(index.build_enable_sql(connect(), method=method))
        return
    print_message("Building the index. Writes and searches are not blocked.")
    index.enable(connect(), method=method)
    print_message("The index is on; `ticketsearch index status` measures its recall.")


@app.command("disable")
def disable_index(sql: Sql = False) -> None:
    """Drop the index. Every search is exact again."""
    if sql:
        print_sql(index.build_disable_sql(connect()))
        return
    index.disable(connect())
    print_message("The index is off.")


@app.command("status")
def print_status(
    as_json: Json = False,
    queries: Annotated[int, Option(min=0, help="The number of tickets to measure recall on.")] = 50,
) -> None:
    """Show whether the index is on, and measure its recall against exact search."""
    index_status = index.status(connect(), queries)
    print(format_json(asdict(index_status), indent=2) if as_json else f"The index is {index_status}.")
