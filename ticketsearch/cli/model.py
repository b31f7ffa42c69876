"""The `model` commands: changing the embedding model without downtime."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from ticketsearch.cli.common import Json, Sql, create_group, open_session, print_sql, show_progress
from ticketsearch.cli.evaluation import load_labelled_queries, print_comparison, run_evaluation
from ticketsearch.cli.health_report import format_model_health
from ticketsearch.cli.options import K, Options, with_search_options
from ticketsearch.cli.output import print_message
from ticketsearch.errors import InputError
from ticketsearch.text.escaping import format_json, format_single_line
lazy from ticketsearch.admin import health, model_pins, model_switch
lazy from ticketsearch.database.engines import connect
lazy from ticketsearch.repositories.tickets import TicketRepository

app = create_group("Change the embedding model without downtime.")

Name = Annotated[str, Argument(metavar="NAME", help="A model's name, a directory, or openai:MODEL.")]
OptionalName = Annotated[str | None, Argument(metavar="[NAME]", help="By default, the active model.")]


@app.command("list")
def list_models(as_json: Json = False) -> None:
    """Show the database's models, and how many tickets have a vector from each."""
    models = health.get_model_health(connect())
    if as_json:
        print(format_json([asdict(model) for model in models], indent=2))
    else:
        print("\n".join(format_single_line(format_model_health(model)) for model in models))


@app.command("add")
def add_model(name: Name, sql: Sql = False) -> None:
    """Add a second model, and queue every ticket for it."""
    if sql:
        print_sql(model_switch.build_add_sql(connect(), name))
        return
    model = model_switch.add_model(connect(), name)
    next_step = "Run a worker or `ticketsearch model backfill`" if model.embeds else "Save its vectors"
    print_message(
        f"Added {model.name} ({model.dimensions} dimensions). {next_step}, then `ticketsearch model switch`."
    )


@app.command("backfill")
def backfill_model(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="By default, every model.")] = None,
) -> None:
    """Embed the tickets that lack a vector in this process, as a worker would."""
    database = connect()
    queued_count = sum(model.queued for model in health.get_model_health(database))
    with show_progress("Embedding", queued_count) as advance:
        ticket_count = model_switch.backfill_model(database, name, advance)
    print_message(f"Took {ticket_count:,} tickets from the queue.")


@app.command("compare")
@with_search_options
def compare_models(options: Options, name: Name, k: K = 10, as_json: Json = False) -> None:
    """Compare a model with the active one on the stored labels."""
    with open_session() as session:
        queries, qrels = load_labelled_queries(session, None, None)
        repositories = [TicketRepository(session), TicketRepository(session, name)]
        names = [tickets.current_model().name for tickets in repositories]
        for model in health.get_model_health(connect()):
            if model.name in names and model.queued + model.set_aside:
                print_message(f"{model.queued + model.set_aside:,} tickets lack a vector from {model.name}.")
        first, second = (run_evaluation(tickets, queries, qrels, k, options) for tickets in repositories)
    print_comparison(dict(zip(("active", "other"), (first, second), strict=True)), as_json)


@app.command("switch")
def switch_model(
    name: Name,
    sql: Sql = False,
    force: Annotated[bool, Option("--force", help="Switch even if some tickets lack its vector.")] = False,
) -> None:
    """Make a model the one that searches use. The other stays up to date, so you can switch back."""
    if sql:
        print_sql(model_switch.build_switch_sql(connect(), name, force=force))
        return
    print_message(f"Searches now use {model_switch.switch_model(connect(), name, force=force).name}.")


@app.command("endpoint")
def set_endpoint(
    url: Annotated[str, Argument(metavar="URL", help="The base URL, as in OPENAI_BASE_URL.")],
    name: OptionalName = None,
) -> None:
    """Move a hosted model to another server that has the same weights."""
    model = model_pins.set_endpoint(connect(), url, name)
    print_message(f"Texts for {model.name} now go to {model.pin.endpoint}.")


@app.command("reset")
def reset_model(
    name: OptionalName = None,
    endpoint: Annotated[str | None, Option(metavar="URL", help="Also move a hosted model here.")] = None,
    yes: Annotated[bool, Option("--yes", help="Confirm that its vectors are discarded.")] = False,
) -> None:
    """Accept a model's changed weights, and queue every ticket to be embedded again."""
    if not yes:
        raise InputError("A reset discards every vector of the model. To confirm, add --yes.")
    model = model_pins.reset_model(connect(), name, endpoint)
    print_message(f"Queued every ticket for {model.name}. Run a worker or `ticketsearch model backfill`.")


@app.command("drop")
def drop_model(name: Name, sql: Sql = False) -> None:
    """Remove a model that is not active, with its vectors and index."""
    if sql:
        print_sql(model_switch.build_drop_sql(connect(), name))
        return
    model_switch.drop_model(connect(), name)
    print_message(f"Dropped {name}.")
