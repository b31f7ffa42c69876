"""The search options, declared once for every command that searches."""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from ticketsearch.errors import InputError

type Options = dict[str, Any]

K = Annotated[int, Option("-k", help="How many hits.")]
Offset = Annotated[int, Option("--offset", help="The number of hits to skip.")]
Categories = Annotated[
    list[str] | None, Option(metavar="NAME", help="Only this category; repeat for several.")
]
Before = Annotated[str | None, Option(metavar="TIME", help="Only tickets created before this.")]
After = Annotated[str | None, Option(metavar="TIME", help="Only tickets created from this on.")]
ModelName = Annotated[
    str | None, Option("--model", metavar="NAME", help="One of the database's models, not the active one.")
]


def _collect_options(
    *,
    mode: Annotated[str, Option("--mode", metavar="MODE", help="hybrid, semantic or keyword.")] = "hybrid",
    status: Annotated[
        str | None,
        Option("--status", metavar="STATUS", help="solved, open, rejected, several with commas, or any."),
    ] = None,
    category: Categories = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="ID", help="Omit this ticket; repeat for several.")
    ] = None,
    before: Before = None,
    after: After = None,
    attributes: Annotated[
        str | None,
        Option(
            metavar="JSON",
            help='What the attributes must contain: {"site": "Pécs"}, or a list of alternatives.',
        ),
    ] = None,
    rerank: Annotated[bool, Option("--rerank", help="Reorder the best hits with a cross-encoder.")] = False,
    exact: Annotated[bool, Option("--exact", help="Use no index.")] = False,
    votes: Annotated[bool, Option(help="Let the labels of similar queries count.")] = True,
) -> Options:
    return {
        **locals(),
        "attributes": None if attributes is None else parse_json_option("--attributes", attributes),
    }


def with_search_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's `options` parameter with the parameters of `_collect_options`."""
    shared_parameters = inspect.signature(_collect_options).parameters
    own_parameters = dict(inspect.signature(command).parameters)
    del own_parameters["options"]

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        options = _collect_options(**{name: arguments.pop(name) for name in shared_parameters})
        command(options=options, **arguments)

    parameters = [*own_parameters.values(), *shared_parameters.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def parse_json_option(option: str, text: str) -> Any:
    """Parse text as JSON. Raise InputError, naming option, if it is invalid."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{option} must be valid JSON ({error}).") from None
