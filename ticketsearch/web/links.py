"""Links from a ticket back to the ticketing system."""

import re
from urllib.parse import quote

from ticketsearch.errors import InputError
from ticketsearch.models.ticket import Ticket

_PLACEHOLDER_PATTERN = re.compile(r"\{([^{}]+)\}")
# The host must be a literal, so that ticket data cannot redirect a link to another site.
_TEMPLATE_PATTERN = re.compile(r"https?://[^/?#{}\s]+[/?#].*\{[^{}]+\}.*", re.IGNORECASE)


class TicketUrlTemplate:
    """A URL with the placeholders `{id}`, `{number}` (the id's last digits) or an attribute's name.

    Raises:
        InputError: `template` is not an HTTP URL with a literal host and at least one placeholder.
    """

    def __init__(self, template: str | None = None) -> None:
        if template is not None and not _TEMPLATE_PATTERN.fullmatch(template):
            raise InputError(
                "TICKETSEARCH_TICKET_URL must look like https://helpdesk.example.com/browse/{id}."
            )
        self.template = template

    def build_url(self, ticket: Ticket) -> str | None:
        """Return the URL of `ticket`, or None if there is no template or a placeholder has no value."""
        if self.template is None:
            return None
        numbers = re.findall(r"[0-9]+", ticket.id)
        values = {**ticket.attributes, "id": ticket.id, "number": numbers[-1] if numbers else None}
        if any(values.get(name) in (None, "") for name in _PLACEHOLDER_PATTERN.findall(self.template)):
            return None
        return _PLACEHOLDER_PATTERN.sub(lambda match: quote(str(values[match[1]]), safe=""), self.template)
