from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnprint.readers.times import parse_time

MOMENT = datetime(2026, 3, 14, 9, 26, 53, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-14T09:26:53Z",
        "2026-03-14t09:26:53z",
        " 2026-03-14 09:26:53 ",
        "2026-03-14T09:26:53.000000000Z",
        "2026-03-14 09:26:53,000",
        "2026-03-14T10:26:53+01:00",
        "2026-03-14T04:26:53-0500",
        "2026-03-14 10:26:53+01",
        "2026-03-14 09:26:53 UTC",
        "2026-03-14 10:26:53 +0100 CET m=+0.25",
        "2026-03-14T10:26:53+01:00[Europe/Paris]",
        "Sat, 14 Mar 2026 09:26:53 GMT",
        "Sat Mar 14 2026 10:26:53 GMT+0100 (Central European Standard Time)",
        "March 14, 2026 9:26:53 AM",
        "3/14/2026 9:26:53",
        "14.03.2026 09:26:53",
        "2026/03/14 09:26:53",
        "20260314T092653Z",
        "20260314092653",
        "1773480413",
        "1773480413000",
        "1.773480413e9",
        1773480413,
        1773480413_000,
        1773480413_000_000,
        1773480413_000_000_000,
    ],
)
def test_usual_spellings_give_the_same_moment(spelling):
    assert parse_time(spelling, "time") == MOMENT


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("03/04/2026 09:00", "which day, month and year"),
        ("09:26:53", "which day, month and year"),
        ("March 14", "which day, month and year"),
        ("14/03/26 09:26", "which day, month and year"),
        ("2026-03-14 09:26:53 CST", "the zone CST"),
        ("yesterday", "not a time"),
        ("2026-02-30T00:00:00Z", "not a time"),
        (-5, "between 1970 and 2100"),
        (1e300, "between 1970 and 2100"),
        ("0001-01-01T00:00:00Z", "between 1970 and 2100"),
    ],
)
def test_what_is_ambiguous_or_no_time_is_refused_with_the_cause(spelling, cause):
    with pytest.raises(ValueError, match=f"`start` .*{cause}"):
        parse_time(spelling, "start")


@given(st.integers(200_000_000, 4_000_000_000), st.integers(-48, 56))
def test_any_moment_in_any_zone_is_read_back(seconds, quarter_hours):
    moment = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * quarter_hours)))
    for spelling in (
        moment.isoformat(),
        format_datetime(moment),
        moment.strftime("%Y/%m/%d %H:%M:%S %z"),
        seconds * 1000,
    ):
        assert parse_time(spelling, "time") == seconds
