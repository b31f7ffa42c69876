"""Import options that are saved under the digest of a file's headers."""

from typing import Any

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from ticketsearch.models import ImportMapping


def get_mapping(connection: Connection, header_digest: str) -> dict[str, Any]:
    """Return the options saved for `header_digest`, or an empty dict."""
    return connection.scalar(select(ImportMapping.options).filter_by(headers=header_digest)) or {}


def save_mapping(connection: Connection, header_digest: str, options: dict[str, Any]) -> None:
    """Replace the options saved for `header_digest`. Empty `options` delete the row."""
    if not options:
        connection.execute(delete(ImportMapping).filter_by(headers=header_digest))
        return
    upsert = insert(ImportMapping).values(headers=header_digest, options=options)
    connection.execute(
        upsert.on_conflict_do_update(
            index_elements=[ImportMapping.headers], set_={"options": upsert.excluded.options}
        )
    )
