"""Log entries: where they start, the times they get, and their text."""

from datetime import UTC, datetime

import pytest

from streammerge.errors import UsageError
from streammerge.formats.decoding import Ahead
from streammerge.formats.names import from_name
from streammerge.formats.text_reader import TextPosition
from tests.formats.reading import Reading, assert_cuts_do_not_matter, read, read_with_restart, reader_for

WRITTEN = datetime(2031, 6, 1, tzinfo=UTC).timestamp()


def times(text, modified=WRITTEN, **options):
    reading = assert_cuts_do_not_matter(text, "log", range(len(text)), modified=modified, **options)
    return [record["time"] for record in reading.records]


@pytest.mark.parametrize(
    ("line", "time"),
    [
        ("2031-03-04T10:00:01Z x", "2031-03-04T10:00:01Z"),
        ("2031-03-04 10:00:01,500 x", "2031-03-04T10:00:01.500"),
        ("2031-03-04T10:00:01.123456789012-0330 x", "2031-03-04T10:00:01.123456789-03:30"),
        ("[2031-03-04 10:00:01 +0200] x", "2031-03-04T10:00:01+02:00"),
        ("2031-03-04 10:00:01.5+02 x", "2031-03-04T10:00:01.5+02:00"),
        ("2031-03-04 10:00:01 UTC x", "2031-03-04T10:00:01Z"),
        ("2031-03-04 10:00:01 -12 degrees", "2031-03-04T10:00:01"),
        ("2031-03-04 10:00:01 Zone lost", "2031-03-04T10:00:01"),
        ("2031-03-04 10:00:01-4711-INFO", "2031-03-04T10:00:01"),
        ("2031/03/04 10:00 x", "2031-03-04T10:00:00"),
        ("20310304T100001Z x", "2031-03-04T10:00:01Z"),
        ("2016-12-31T23:59:60.5Z x", "2016-12-31T23:59:59.999999999Z"),
        ("<34>1 2031-03-04T10:00:01Z host", "2031-03-04T10:00:01Z"),
        ("\x1b[1;32m2031-03-04\xa010:00:01\x1b[0m x", "2031-03-04T10:00:01"),
        ("<34>Mar  4 10:00:01 host", "2031-03-04T10:00:01"),
        ("Mar 14 10:00:01.25 2029 rows", "2031-03-14T10:00:01.25"),
        ("[Tue Mar 04 10:00:01.123456 2029] [core:error]", "2029-03-04T10:00:01.123456"),
        ('203.0.113.9 - ann [04/Mar/2031:10:00:01 -0700] "GET / HTTP/1.1" 200 5', "2031-03-04T10:00:01-07:00"),
        ('shop:443 ::1 - - [04/Mar/2031:10:00:01 +0000] "GET /?t=2020-01-01T00:00"', "2031-03-04T10:00:01+00:00"),
        ("2031/03/04 10:00:01 [error] 7#7: *1 open() failed", "2031-03-04T10:00:01"),
        ("[Tue Mar 04 10:00:01 2031] [error] 2020-01-01 00:00:00 from the script", "2031-03-04T10:00:01"),
        ("W0304 10:00:01.123456    7 main.go:9] x", "2031-03-04T10:00:01.123456"),
        ("E20290304 10:00:01.123456 7 main.cc:9] x", "2029-03-04T10:00:01.123456"),
        ("04-Mar-2031 10:00:01.500 SEVERE [main] x", "2031-03-04T10:00:01.500"),
        ("Mar 04, 2031 1:30:01 PM org.apache.catalina.startup.Catalina start", "2031-03-04T13:30:01"),
        ("Mar 04, 2031 12:30:01\u202fAM x", "2031-03-04T00:30:01"),
        ("2031-03-04 01:30 PM x", "2031-03-04T13:30:00"),
        ("2031-03-04 12:30:00.5pm EST x", "2031-03-04T12:30:00.5-05:00"),
        ("2031/3/4 1:30:00 p.m. +0100 x", "2031-03-04T13:30:00+01:00"),
        ("Mar  4 01:30:00 PM host x", "2031-03-04T13:30:00"),
        ("Mar  4 01:30:00 pm-server x", "2031-03-04T01:30:00"),
        ("2031-03-04 01:30:00 PMD found 3", "2031-03-04T01:30:00"),
        ("2031-03-04 10:00:01:050 x", "2031-03-04T10:00:01.050"),
        ("2031-03-04 10:00:01:50 x", "2031-03-04T10:00:01.050"),
        ("2031-03-04 10:00:01:4711:x", "2031-03-04T10:00:01"),
        ("2031-03-04 10:00:01 GMT+2 x", "2031-03-04T10:00:01+02:00"),
        ("2031-07-04 10:00:01.5 CEST [7] LOG: x", "2031-07-04T10:00:01.5+02:00"),
        ("Tue Mar  4 10:00:01 PST 2031 x", "2031-03-04T10:00:01-08:00"),
        ("[04-Jul-2031 10:00:01 Europe/Oslo] PHP Warning: x", "2031-07-04T10:00:01+02:00"),
        ("Tue, 04 Mar 2031 10:00:01 GMT x", "2031-03-04T10:00:01Z"),
        ("Mar  4 10:00:01.5 CET: %LINK-3-UPDOWN: x", "2031-03-04T10:00:01.5+01:00"),
        ("Mar  4 10:00:01 MST-7 sshd[1]: x", "2031-03-04T10:00:01"),
        ("2031-03-04 10:00:01.123 -03 [7] LOG:  x", "2031-03-04T10:00:01.123-03:00"),
        ("2031-03-04 10:00:01 +03 ann x", "2031-03-04T10:00:01+03:00"),
        ("2031-03-04 10:00:01 +11 ann@shop LOG:  x", "2031-03-04T10:00:01+11:00"),
        ("2031-03-04 10:00:01 +10.5 points", "2031-03-04T10:00:01"),
        ("[04-Mar-2031 10:00:01 US/Eastern] x", "2031-03-04T10:00:01-05:00"),
        ("[04-Mar-2031 10:00:01 Canada/Atlantic] x", "2031-03-04T10:00:01-04:00"),
        ("[04-Mar-2031 10:00:01 Etc/GMT+3] x", "2031-03-04T10:00:01-03:00"),
        ("[04-Mar-2031 10:00:01 Japan] x", "2031-03-04T10:00:01+09:00"),
        ("[2031-03-04 10:00:01 INFO] x", "2031-03-04T10:00:01"),
        ("2031-03-04 10:00:01 US/Canada orders", "2031-03-04T10:00:01"),
        ("Tue Mar 4 10:00:01 2031 -0500 x", "2031-03-04T10:00:01-05:00"),
        ("Tue Mar 4 10:00:01 2031 -12 degrees", "2031-03-04T10:00:01"),
        ("Tue Mar 4 10:00:01 CET 2031 -1200 rows", "2031-03-04T10:00:01+01:00"),
        ("Mar  4 10:00:01 -03 host x", "2031-03-04T10:00:01-03:00"),
        ("[Mar  4 10:00:01 +0100] x", "2031-03-04T10:00:01+01:00"),
        ("Mar  4 10:00:01 pm sshd[7]: x", "2031-03-04T10:00:01"),
        ("Mar  4 10:00:01 pm-01 x", "2031-03-04T10:00:01"),
        ("Mar  4 10:00:01 pm.example.org x", "2031-03-04T10:00:01"),
        ("Mar  4 10:00:01 pm host sshd[7]: x", "2031-03-04T22:00:01"),
        ("04.03.2031 10:00:01 x", "2031-03-04T10:00:01"),
        ("7:M 04 Mar 2031 10:00:01.500 * Ready", "2031-03-04T10:00:01.500"),
        ("E, [2031-03-04T10:00:01.5 #7] ERROR -- : x", "2031-03-04T10:00:01.5"),
        (" INFO [main] 2031-03-04 10:00:01,500 x", "2031-03-04T10:00:01.500"),
        ("\x1b[31mERROR\x1b[0m 2031-03-04 10:00:01 x", "2031-03-04T10:00:01"),
        ("é" * 198 + " 2031-03-04 10:00:01 x", "2031-03-04T10:00:01"),
    ],
)
def test_usual_timestamps(line, time):
    assert times(line) == [time]


@pytest.mark.parametrize(
    ("format", "line", "time"),
    [
        ("%d/%b/%Y:%H:%M:%S %z", "[04/Mar/2031:10:00:01 +0200] x", "2031-03-04T10:00:01+02:00"),
        ("%m/%d/%y %I:%M %p", "3/4/31 12:05 AM x", "2031-03-04T00:05:00"),
        ("%B %d, %Y %I:%M:%S %p", "March 4, 2031 1:05:09 pm x", "2031-03-04T13:05:09"),
        ("I%m%d %T.%f", "I0304 10:00:01.25 x", "2031-03-04T10:00:01.25"),
        ("%s.%f", "1000000000.5 x", "2001-09-09T01:46:40.5Z"),
        ("(é) %d.%m.%Y", "(é) 31.12.2031 x", "2031-12-31T00:00:00"),
        ("%d/%m/%Y %H:%M", "INFO app 04/03/2031 01:30:59 PM x", "2031-03-04T13:30:00"),
        ("%d/%m/%Y %T %Z", "web 2020-01-01T00:00:00Z 4/3/2031 10:00:01 CET", "2031-03-04T10:00:01+01:00"),
        ("[%d/%m/%Y %T]", "[04/03/2031 10:00:01] x", "2031-03-04T10:00:01"),
    ],
)
def test_a_given_format_replaces_the_usual_ones(format, line, time):
    assert times(f"{line}\n2031-03-04T10:00:01Z x\n", time_format=format) == [time]


@pytest.mark.parametrize("format", ["%H:%M", "%d %m %Q", "%d %m %d", "%d %m %", "plain", "%d %m %I:%M"])
def test_a_format_that_gives_no_date_is_refused(format):
    with pytest.raises(UsageError, match="--time-format"):
        read("x\n", "log", time_format=format)


@pytest.mark.parametrize(
    ("written", "days", "years"),
    [
        ("2031-01-02", ["Nov 30", "Dec 31", "Jan  1"], [2030, 2030, 2031]),
        ("2031-01-02", ["Dec 31", "Jan  1", "Dec 31", "Jan  1"], [2030, 2031, 2030, 2031]),
        ("2031-12-31", ["Jan  1", "Dec 30"], [2031, 2031]),
        ("2031-04-01", ["Aug  1", "Mar  1"], [2030, 2031]),
        ("2031-06-01", ["Mar  1", "Feb  1"], [2031, 2031]),
        ("2030-12-31", ["Dec 31", "Jan  5"], [2030, 2031]),
        ("2033-03-01", ["Feb 29", "Mar  1"], [2032, 2032]),
    ],
)
def test_a_missing_year_comes_from_the_file_and_rolls_over(written, days, years):
    text = "".join(f"{day} 10:00:00 x\n" for day in days)
    assert [int(time[:4]) for time in times(text, datetime.fromisoformat(f"{written}T00:00Z").timestamp())] == years


@pytest.mark.parametrize(
    ("days", "years"),
    [
        (["Dec 31", "Jan  1", "Dec 31", "Jan  2"], [2019, 2020, 2019, 2020]),
        (["Mar  1", "Feb 28", "Dec  1"], [2019, 2019, 2019]),
        (["Jan  5", "Dec 30"], [2019, 2019]),
        (["Mar  1", "2025-12-31", "Jan  1"], [2019, 2025, 2026]),
    ],
)
def test_a_given_year_is_that_of_the_first_entry(days, years):
    assert [int(time[:4]) for time in times("".join(f"{day} 10:00:00 x\n" for day in days), year=2019)] == years


@pytest.mark.parametrize(
    "lines",
    [
        ["+[main] INFO @", "+[http worker 12] ERROR @", "Caused by: x: [@]", "  at @", "ValueError: @", "retry at @"],
        ["+web1 shop @", "+db   replica-2 @", "expired at @", "Expected: @", "one two three @"],
        ["+web-1 shop @", "+10.0.0.2 shop worker 3 @", "v2 token expired at @", "a.B: gone since then @"],
        ["+shop[7]: @", "+host shop[4711]: @", "+kernel: @", "KeyError: @", "was due: @"],
        ["+web-1  | @", "+db-1   | INFO @", "web-1  |   expired at @"],
        ["+web-1  | @", "+redis-1 | 1:M @", "web-1  | ValueError: 1:M @", "web-1  | retry at @"],
        ["+@", "+1:C @", "+27:M @", "  1:M @", "bad line: 1:M @"],
        ["+INFO | @", "row | @"],
        ["+level=info ts=@", "+level=warn caller=a.go:1 ts=@", "until=@", "  ts=@"],
        ["+INFO app @", "+ERROR db pool @", "rows older than @"],
        ["+job started at @", "  from @", "+the backup ended at @", "due by @", "+job 7 failed at @"],
        ["+    INFO @", "+CRITICAL @", "+ WARNING @", "    from @"],
        ["Log file created at: @", "Started: @", "+@", "Started: @", "+INFO: @", "   @", "| 1 | @"],
        ["Caused by: expired at @", "    and @", "+host @", "+@"],
        ["+@", "x" * 10 + " @", "[" + "x" * 197 + "] @", "+[" + "x" * 196 + "] @"],
    ],
)
def test_only_a_line_in_the_logs_shape_opens_an_entry(lines):
    """Those are marked with a plus, and @ stands for a timestamp."""
    text = "".join(line.lstrip("+").replace("@", "2031-03-04 10:00:01") + " x\n" for line in lines)
    reading = assert_cuts_do_not_matter(text, "log", range(0, len(text), 13))
    opened = [line for line, record in zip(reading.lines, reading.records, strict=True) if record["time"]]
    assert opened == [number for number, line in enumerate(lines, 1) if line[0] == "+"]


@pytest.mark.parametrize(
    "text", ["03/04/2031 10:00:01 licence until 2040-01-01 00:00\n", "17 a\n18 b\n19 expired at 2031-03-04 10:00\n"]
)
def test_a_quoted_date_does_not_stand_in_for_a_timestamp_that_cannot_be_read(text):
    assert "--time-format" in read(text, "log").error


@pytest.mark.parametrize(
    ("name", "zone", "offset"),
    [
        ("IST", "Asia/Kolkata", "+05:30"),
        ("IST", "Europe/Dublin", "+01:00"),
        ("IST", "+02:00", "+02:00"),
        ("CST", "America/Chicago", "-06:00"),
        ("PST", "Asia/Manila", "+08:00"),
        ("CEST", "Asia/Tokyo", "+02:00"),
        ("INFO", "Asia/Tokyo", "+09:00"),
        ("IST", "UTC", None),
        ("CST", "Europe/Oslo", None),
    ],
)
def test_an_abbreviation_with_several_meanings_needs_the_zone(name, zone, offset):
    reading = read(f"2031-07-04 10:00:01 {name} x\n", "log", timezone=zone)
    assert reading.records[0]["time"][19:] == offset if offset else "--timezone" in reading.error


def test_a_word_is_no_zone_in_a_log_without_zones():
    assert times("2031-07-04 10:00:01 up\n2031-07-04 10:00:02 WEST wing\n")[1] == "2031-07-04T10:00:02"


@pytest.mark.parametrize("start", ["-1200 rows", "+1000 rows", "-03 x", "PM approved it", "pm -1200 x", "WEST wing"])
@pytest.mark.parametrize("stamp", ["2031-03-04 10:00:01", "Mar  4 10:00:01", "04.03.2031 10:00:01"])
def test_a_message_is_no_part_of_a_timestamp_whose_like_had_none(stamp, start):
    text = f"{stamp} up\n{stamp} {start}\n{stamp} {start}\n"
    assert times(text) == ["2031-03-04T10:00:01"] * 3
    for stop in range(0, len(text), 9):
        records = read_with_restart(text.encode(), "log", stop, year=2031).records
        assert [record["time"] for record in records] == ["2031-03-04T10:00:01"] * 3


@pytest.mark.parametrize(
    ("first", "second", "time"),
    [
        ("2031-03-04 10:00:01 +1100 x", "2031-03-04 10:00:02 +1000 rows", "10:00:02+10:00"),
        ("2031-03-04 10:00:01 +11 [7]", "2031-03-04 10:00:02 +11 rows", "10:00:02+11:00"),
        ("2031-03-04 10:00:01 AM x", "2031-03-04 10:00:02 PM x", "22:00:02"),
        ("2031-03-04 10:00:01 AM x", "2031-03-04 10:00:02 PM -1200 rows", "22:00:02"),
        ("2031-03-04 10:00:01 x", "[2031-03-04 10:00:02 +1000] x", "10:00:02+10:00"),
        ("2031-03-04 10:00:01 x", "[2031-03-04 10:00:02 PM] x", "22:00:02"),
        ("2031-03-04 10:00:01 x", "2031-03-04 01:30:00 PM INFO x", "13:30:00"),
        ("2031-03-04 10:00:01 x", "2031-03-04 10:00:02 +0100 [main] x", "10:00:02+01:00"),
        ("2031-03-04 10:00:01 x", "2031-03-04 10:00:02 PM: suspend", "10:00:02"),
        ("2031-03-04 10:00:01 x", "2031-03-04 10:00:02 PM CET x", "22:00:02+01:00"),
        ("2031-03-04 10:00:01 x", "2031-03-04 10:00:02.5 -03 [7]", "10:00:02.5-03:00"),
        ("2031-03-04 10:00:01 x", "Mar 04, 2031 10:00:02 PM x", "22:00:02"),
        ("Tue Mar 4 10:00:01 2031 x", "Tue Mar 4 10:00:02 2031 -1200 rows", "10:00:02"),
        ("Mar  4 10:00:01 pm cron[7]: x", "Mar  4 10:00:02 pm last message repeated", "10:00:02"),
        ("Mar  4 10:00:01 pm-server x", "Mar  4 10:00:02 pm x", "10:00:02"),
    ],
)
def test_each_kind_of_timestamp_has_its_own_parts(first, second, time):
    assert times(f"{first}\n{second}\n")[1] == f"2031-03-04T{time}"


@pytest.mark.parametrize(("zoned", "offset"), [(False, ""), (True, "+01:00")])
def test_an_older_position_still_tells_whether_the_log_has_zones(zoned, offset):
    reader = reader_for("log")
    reader.resume(TextPosition(100, 7, "log", {"time": "2031-07-04T10:00:00", "lead": "", "zoned": zoned}))
    reading = Reading().add(reader.push(b"2031-07-04 10:00:02 WEST wing\n", Ahead.END))
    assert reading.records[0]["time"] == f"2031-07-04T10:00:02{offset}"


@pytest.mark.parametrize(
    "leads",
    [("1.2.3.4 - - [", "unix: - - [", "shop:80 unix: - ann ["), ("proxy-1 | ::1 - - [", "web-1   | ", "db | 1:M ")],
)
def test_an_access_log_that_comes_first_hides_no_later_entry(leads):
    text = "".join(f"{lead}04/Mar/2031:10:00:01] x\n" for lead in (*leads, "Error: bad line ::1 - - ["))
    assert len(times(text)) == len(leads)


def test_a_straggler_at_the_change_of_clocks_stays_in_its_own_pass():
    clocks = "02:30:00", "02:29:50", "02:59:59", "02:00:00", "02:59:58", "02:00:01", "02:30:00", "03:00:00"
    found = times("".join(f"2031-10-26 {clock} x\n" for clock in clocks), timezone="Europe/Oslo")
    assert "".join(time[21] for time in found) == "22212111"


def test_a_position_that_the_first_release_saved_goes_on():
    reader = reader_for("log", modified=WRITTEN)
    state = {"first_line": 1, "time": "2028-12-31T10:00:00", "month": [2028, 12]}
    reader.resume(TextPosition(100, 7, "log", state))
    reading = Reading().add(reader.push(b"seen 2020-01-01 00:00\nJan  1 10:00:00 x\n", Ahead.END))
    assert [record["time"] for record in reading.records] == ["2028-12-31T10:00:00", "2029-01-01T10:00:00"]


@pytest.mark.parametrize(
    ("text", "options", "format"),
    [
        ("2031-03-04 10:00:01,500 x\n", {}, "log"),
        ("[2031-03-04 10:00:01] x\n", {}, "log"),
        ('::1 - - [04/Mar/2031:10:00:01 +0000] "GET /"\n', {}, "log"),
        ("Log file created at: 2031/03/04 10:00:01\nI0304 10:00:01.5 x\n", {}, "log"),
        ("04/03/2031 10:00 x\n", {"time_format": "%d/%m/%Y %H:%M"}, "log"),
        ("2031-03-04 10:00:01,500\n", {"names": ("time", "n")}, "csv"),
        ("sensor,2031-03-04 10:00,2031-03-04 11:00\nroof,1,2\n", {}, "csv"),
        ('[{"time": "2031-03-04 10:00:01"}]\n', {}, "json"),
    ],
)
def test_text_without_a_format_is_a_log_if_it_opens_like_one(text, options, format):
    reader = reader_for(None, **options)
    for byte in text.encode():
        Reading().add(reader.push(bytes([byte])))
    assert reader.format == format


def test_names_of_logs():
    logs = "syslog", "/var/log/syslog.2.gz", "app.log-20310304", "app.log.2031-03-04.gz", "ssl_access_log", "A.LOG.1"
    others = "app.log.csv", "syslog.jsonl", "catalog", "a.log/data", "a.login"
    assert [name for name in (*logs, *others) if from_name(name)[0] == "log"] == list(logs)


def test_a_live_entry_goes_out_when_quiet_and_what_continues_it_keeps_its_time():
    reader, reading = reader_for("log"), Reading()
    assert not reading.add(reader.push(b"2031-03-04 10:00:01 failed\n  at one\n  at t")).records
    assert reader.patience == 1
    reading.add(reader.push(b"", Ahead.QUIET))
    assert reading.records == [{"time": "2031-03-04T10:00:01", "text": "2031-03-04 10:00:01 failed\n  at one"}]
    reading.add(reader.push(b"wo\n2031-03-04 10:00:02.1")).add(reader.push(b"", Ahead.QUIET))
    assert reading.records[1:] == [{"time": "2031-03-04T10:00:01", "text": "  at two"}]
    reading.add(reader.push(b"5 next\n", Ahead.QUIET))
    assert (reading.records[2]["time"], reading.lines) == ("2031-03-04T10:00:02.15", [1, 3, 4])


@pytest.mark.parametrize("cuts", [(), range(0, 2100, 50)])
def test_a_timestamp_must_come_within_a_thousand_lines(cuts):
    assert len(read("x\n" * 999 + "Mar  4 10:00:01 y\n", "log", cuts).records) == 2
    assert "--time-format" in read("x\n" * 1000 + "Mar  4 10:00:01 y\n", "log", cuts).error
    assert "--time-format" in read("x\n", "log", cuts).error


def test_a_stray_byte_is_escaped_in_the_text():
    reading = read(b"Mar  4 10:00:01 \xc3\xa9\n \xe9\nMar  4 10:00:02 b\n", "log")
    assert [record["text"][16:] for record in reading.records] == ["é\n \\xe9", "b"]


def test_logs_merge_by_instant_under_their_labels(quick_cli, tmp_path):
    (tmp_path / "a.log").write_text("2031-03-04 10:00:01 failed\n  at one\n")
    (tmp_path / "b.log.1").write_text("2031-03-04T09:00:00Z before\n2031-03-04T09:00:02Z after")
    done = quick_cli("merge", "-k", "time", "a.log", "b.log.1", "--label", "from", "--timezone", "Europe/Oslo")
    assert done.stdout.splitlines() == [
        "b.log.1: 2031-03-04T09:00:00Z before",
        "a.log: 2031-03-04 10:00:01 failed",
        "  at one",
        "b.log.1: 2031-03-04T09:00:02Z after",
    ]


def test_a_log_file_that_starts_with_a_brace_is_json_lines():
    assert read('{"a":1}\n', "log").records == [{"a": 1}]


@pytest.mark.parametrize("text", ["text,level\nx,1\n", "time\n1\n"])
def test_log_output_refuses_to_drop_fields(quick_cli, tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    quick_cli("merge", "a.csv", "--to", "log").assert_error(2, "--to jsonl")
