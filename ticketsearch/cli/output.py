"""Messages on standard error."""

import sys

from ticketsearch.text.escaping import escape_control_characters


def print_message(message: str) -> None:
    """Write message to standard error, with control characters escaped."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)
