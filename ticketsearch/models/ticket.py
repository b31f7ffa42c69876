"""The Ticket class, and the validation that precedes every save."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, Any, Literal, Self

from sqlalchemy import CheckConstraint, Index, Text, text
from sqlalchemy.orm import Mapped, mapped_column

from ticketsearch.errors import InputError
from ticketsearch.models.base import Base

type Status = Literal["solved", "open", "rejected"]
STATUSES: tuple[Status, ...] = ("solved", "open", "rejected")
FIELDS = (
    "id", "title", "description", "resolution", "status", "category", "created_at", "resolved_at",
    "attributes",
)  # fmt: skip
TIME_FIELDS = ("created_at", "resolved_at")
MAX_NAME_LENGTH = 500  # of an id or a category, which are index keys
MAX_TEXT_LENGTH = 10_000_000
MAX_NESTING = 32

_SURROGATES = re.compile("[\ud800-\udfff]")


class Ticket(Base):
    """A helpdesk ticket. It needs an `id`, a `status`, and a `title` or a `description`."""

    __tablename__ = "tickets"
    __table_args__ = (
        CheckConstraint("status IN ('solved', 'open', 'rejected')", name="tickets_status_known"),
        CheckConstraint(r"id ~ '\S' AND length(id) <= 500", name="tickets_id_fits"),
        CheckConstraint("length(category) <= 500", name="tickets_category_fits"),
        CheckConstraint(
            r"coalesce(title, '') ~ '\S' OR coalesce(description, '') ~ '\S'", name="tickets_have_text"
        ),
        CheckConstraint(
            "least(created_at, resolved_at) >= '0001-01-02Z' "
            "AND greatest(created_at, resolved_at) < '9999-12-31Z'",
            name="tickets_times_real",
        ),
        CheckConstraint("jsonb_typeof(attributes) = 'object'", name="tickets_attributes_object"),
        Index("tickets_created_at", "created_at"),
    )

    id: Mapped[str] = mapped_column(Text(collation="C"), primary_key=True)
    title: Mapped[str | None]
    description: Mapped[str | None]
    resolution: Mapped[str | None]
    status: Mapped[Status] = mapped_column(Text)
    category: Mapped[str | None]
    created_at: Mapped[datetime | None]
    resolved_at: Mapped[datetime | None]
    attributes: Mapped[dict[str, Any]] = mapped_column(server_default=text("'{}'"))

    if TYPE_CHECKING:  # the declarative constructor accepts any keyword

        def __init__(
            self,
            *,
            id: str = ...,
            title: str | None = ...,
            description: str | None = ...,
            resolution: str | None = ...,
            status: Status = ...,
            category: str | None = ...,
            created_at: date | str | None = ...,
            resolved_at: date | str | None = ...,
            attributes: dict[str, Any] | None = ...,
        ) -> None: ...

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        """Build a transient ticket from a row's FIELDS, four times as fast as the constructor."""
        ticket = cls()
        values = {name: row[name] for name in FIELDS}
        vars(ticket).update(values, _stored_values=values)
        return ticket

    def mark_as_stored(self) -> None:
        """Record that the database has this ticket with its current values."""
        vars(self)["_stored_values"] = {name: getattr(self, name) for name in FIELDS}

    def list_changed_fields(self) -> list[str]:
        """Return the fields assigned since a repository read or saved the ticket; all, if none has."""
        stored_values = vars(self).get("_stored_values")
        return [
            name for name in FIELDS if stored_values is None or stored_values[name] != getattr(self, name)
        ]

    def __repr__(self) -> str:
        return f"Ticket(id={self.id!r}, title={self.title!r}, status={self.status!r})"

    def to_dict(self) -> dict[str, Any]:
        """Return every field as a JSON value, with times in UTC. Does not validate the ticket."""
        times = {name: _format_time(name, getattr(self, name)) for name in TIME_FIELDS}
        return {name: getattr(self, name) for name in FIELDS} | times | {"attributes": self.attributes or {}}

    def to_validated_row(self) -> dict[str, Any]:
        """Return `to_dict` with sanitised text. Raises InputError if the ticket is invalid."""
        if not isinstance(self.id, str) or not sanitize_text(self.id).strip():
            raise InputError(f"A ticket needs an id, as text; got {self.id!r:.60}.")
        try:
            if self.status not in STATUSES:
                raise InputError(f"status must be solved, open or rejected; got {self.status!r:.60}")
            row = {
                "id": _validate_text("id", self.id, MAX_NAME_LENGTH),
                "title": _validate_text("title", self.title, MAX_TEXT_LENGTH),
                "description": _validate_text("description", self.description, MAX_TEXT_LENGTH),
                "resolution": _validate_text("resolution", self.resolution, MAX_TEXT_LENGTH),
                "status": self.status,
                "category": _validate_text("category", self.category, MAX_NAME_LENGTH),
                "created_at": _format_time("created_at", self.created_at),
                "resolved_at": _format_time("resolved_at", self.resolved_at),
                "attributes": sanitize_attributes(self.attributes),
            }
            if not any(part and not part.isspace() for part in (row["title"], row["description"])):  # type: ignore[union-attr]
                raise InputError("it has neither a title nor a description")
        except InputError as error:
            raise InputError(f"Ticket {self.id!r:.80}: {error}.") from None
        return row


def sanitize_text(value: str) -> str:
    """Remove NUL and replace lone surrogates with U+FFFD; PostgreSQL can store neither."""
    value = value.replace("\0", "")
    return value if value.isascii() else _SURROGATES.sub("\ufffd", value)


def sanitize_attributes(attributes: object) -> dict[str, Any]:
    """Return attributes with sanitised strings. Raises InputError unless they are a valid JSON object."""
    if attributes is None or attributes == {}:
        return {}
    if not isinstance(attributes, dict):
        raise InputError(f"attributes must be a dict, not {type(attributes).__name__}")
    sanitized: dict[str, Any] = _sanitize_json(attributes, MAX_NESTING)
    try:
        size = len(json.dumps(sanitized, allow_nan=False, ensure_ascii=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"attributes are not JSON ({error})") from None
    if size > MAX_TEXT_LENGTH:
        raise InputError(f"attributes are longer than {MAX_TEXT_LENGTH:,} characters")
    return sanitized


def parse_utc_time(name: str, value: object) -> datetime:
    """Convert a datetime, date or ISO 8601 string to UTC; a naive one is in UTC. Errors refer to name."""
    try:
        parsed = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(parsed, datetime):
            return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
        if isinstance(parsed, date):
            return datetime.combine(parsed, time(), UTC)
    except ValueError, OverflowError:
        pass
    raise InputError(f"{name} must be a time such as 2026-03-01 or 2026-03-01T08:30Z, not {value!r:.60}")


def _format_time(name: str, value: object) -> str | None:
    if value is None:
        return None
    parsed = parse_utc_time(name, value)
    # With a margin of one day, the value is a valid datetime in every time zone.
    if not date.min < parsed.date() < date.max:
        raise InputError(f"{name} must be between 0001-01-02 and 9999-12-30; got {parsed.date()}")
    return parsed.isoformat()


def _validate_text(name: str, value: object, max_length: int) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {type(value).__name__}")
    if len(value) > max_length:
        raise InputError(f"{name} is longer than {max_length:,} characters")
    return sanitize_text(value)


def _sanitize_json(value: Any, remaining_depth: int) -> Any:
    if isinstance(value, str):
        return sanitize_text(value)
    if not isinstance(value, dict | list | tuple):
        return value
    if remaining_depth == 0:
        raise InputError(f"attributes are nested more than {MAX_NESTING} deep")
    if isinstance(value, dict):
        return {
            sanitize_text(str(key)): _sanitize_json(item, remaining_depth - 1) for key, item in value.items()
        }
    return [_sanitize_json(item, remaining_depth - 1) for item in value]
