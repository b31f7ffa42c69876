"""Date formats."""

from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ticketsearch import InputError
from ticketsearch.text.dates import parse_datetime


@pytest.mark.parametrize(
    "text",
    [
        "04/Mar/25 2:05 PM", "04/márc./25 2:05 DU", "2025. március 4., kedd 14:05", "2025.03.04. 14:05",
        "Mar 4th, 2025 at 2:05 p.m.", "4. März 2025 14:05", "4 mars 2025 14h05", "04-03-2025 14:05:00",
        "Tue, 04 Mar 2025 15:05:00 +0100", "2025-03-04 15:05:00 (Europe/Budapest)", "2025-03-04 15:05 CET",
        "2025-03-04T09:05:00-05:00", "2025/03/04 14:05 UTC", "1741097100", "1741097100000", "45720.586805556",
        "4 de marzo de 2025 14:05", "04/mar/25 2:05 p. m.", "terça-feira, 4 de março de 2025 às 14:05",
    ],
)  # fmt: skip
def test_date_formats(text):
    assert parse_datetime(text, "dmy", UTC) == datetime(2025, 3, 4, 14, 5, tzinfo=UTC)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)).map(lambda t: t.replace(microsecond=0, fold=0)),
    st.sampled_from(
        [("%m/%d/%Y %I:%M:%S %p", "mdy"), ("%d.%m.%y %X", "dmy"), ("%d/%b/%y %I:%M:%S %p", None)]
    ),
)
def test_dates_agree_with_strftime(timestamp, date_format):
    zone = ZoneInfo("Europe/Budapest")
    assert parse_datetime(timestamp.strftime(date_format[0]), date_format[1], zone) == timestamp.replace(
        tzinfo=zone
    ).astimezone(UTC)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [*"0123456789٣²:-/.,+ TZh", "2025", "99", "mar", "pm", "de", "UTC", "Europe/X", "9" * 30]
        )
    ),
    st.sampled_from([None, "dmy", "mdy", "ymd"]),
)
def test_arbitrary_text_gives_utc_time_or_input_error(tokens, order):
    with suppress(InputError):
        timestamp = parse_datetime("".join(tokens), order, ZoneInfo("Asia/Tokyo"))
        assert timestamp is None or timestamp.tzinfo is UTC
