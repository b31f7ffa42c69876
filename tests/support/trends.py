"""A small collection with three recurring problems, and an outage to add to it."""

from datetime import UTC, datetime, timedelta

from tests.support.samples import make_ticket

OUTAGE_TITLE = "Intranet portal unavailable"
OUTAGE_IDS = [f"OUT-{number}" for number in range(1, 9)]


def build_history():
    """Return tickets of January to March 2025: 9 about the VPN, 6 about toner, 3 about passwords, 1 other."""
    vpn_resolutions = [
        *["Reinstalled the FortiClient package."] * 2,
        "FortiClient package reinstalled, thanks.",
        "Renewed the expired certificate.",
        "Duplicate of VPN-4",
        "Done.",
        None,
        "Closed.",
        None,
    ]
    groups = {
        "VPN": ("VPN tunnel disconnects repeatedly", "Network", vpn_resolutions),
        "TONER": ("Toner cartridge empty", "Printing", ["Replaced the cartridge."] * 6),
        "PW": ("Forgotten login credentials", "Accounts", ["Reset it. New password: Tavasz2025!"] * 3),
        "ODD": ("Squeaking chair", None, [None]),
    }
    return [
        make_ticket(
            f"{prefix}-{number}",
            title,
            resolution=resolution,
            status="open" if number == 9 else "solved",
            category=category,
            created_at=datetime(2025, (number + 3) // 4, number, tzinfo=UTC),
            attributes={"resolution_internal": True} if prefix == "PW" else {},
        )
        for prefix, (title, category, resolutions) in groups.items()
        for number, resolution in enumerate(resolutions, 1)
    ]


def build_outage(**fields):
    """Return the tickets OUTAGE_IDS, opened in the last 40 minutes."""
    now = datetime.now(UTC)
    return [
        make_ticket(key, OUTAGE_TITLE, status="open", created_at=now - timedelta(minutes=5 * index), **fields)
        for index, key in enumerate(OUTAGE_IDS)
    ]
