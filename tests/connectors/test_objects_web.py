"""Inputs at http:// URLs whose downloads are slow, stall or break off."""

import gzip
import io
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.brokers.servers import require
from tests.command import Outcome

TEXT = b"id,note\n" + b"".join(b"%d,%s\n" % (n, b"x" * 100) for n in range(20_000))
DATES = "Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"


class Handler(BaseHTTPRequestHandler):
    """Half way through each answer that is long, it calls the server's `midway`, and goes on if that is true."""

    def do_HEAD(self):
        site, asked = self.server, self.headers
        start, _, last = (asked.get("Range", "") if site.ranges else "").removeprefix("bytes=").partition("-")
        body = site.data[int(start or 0) : int(last or len(site.data)) + 1]
        outdated = (asked["If-Match"] or asked["If-Unmodified-Since"]) not in (None, *site.version.values())
        self.send_response_only(412 if outdated else 206 if start else 200)
        for name, value in {**site.version, **(site.framing or {"Content-Length": len(body)})}.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        with suppress(OSError):
            self.wfile.write(body[: len(body) // 2])
            if len(body) < 1000 or self.server.midway("Range" in self.headers):
                self.wfile.write(body[len(body) // 2 :])


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.url = False, f"http://127.0.0.1:{server.server_port}/a.csv"
        server.data, server.ranges, server.version, server.framing = TEXT, True, {}, None
        (thread := threading.Thread(target=server.serve_forever, args=(0.02,))).start()
        yield server
        server.shutdown()
        thread.join()


def parquet_of(count):
    pq.write_table(pa.table({"n": range(count)}), data := io.BytesIO(), row_group_size=10_000)
    return data.getvalue()


def merge_after(setup, url):
    """Run the command with a time limit of minutes made shorter."""
    program = f"{setup}\nfrom streammerge.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "merge", url], capture_output=True)
    return Outcome.checked(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_download_may_take_longer_than_the_librarys_limit_for_a_request(site, zipped):
    if zipped:
        require(module="aiohttp")
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            archive.writestr("a.csv", TEXT)
        site.data = data.getvalue()
    site.midway = lambda ranged: time.sleep(0.6) or True
    setup = "import aiohttp; aiohttp.client.DEFAULT_TIMEOUT = aiohttp.ClientTimeout(total=0.3)"
    assert merge_after(setup, "zip://a.csv::" * zipped + site.url) == (0, TEXT.decode(), "")


def test_a_server_that_falls_silent_is_an_error(site):
    over = threading.Event()
    site.midway = lambda ranged: over.wait(60)
    outcome = merge_after("from streammerge.connectors.object_store import storage; storage.SILENCE = 0.3", site.url)
    over.set()
    outcome.assert_error(4, f"cannot read {site.url}", "timed out")


@pytest.mark.parametrize("version", [{"ETag": '"1"'}, {"ETag": 'W/"1"', "Last-Modified": DATES[0]}])
def test_a_download_that_breaks_off_goes_on_from_there(cli, site, version):
    site.version, site.midway = version, lambda ranged: ranged
    assert cli("merge", site.url) == (0, TEXT.decode(), "")


@pytest.mark.parametrize(("version", "ranges"), [({}, True), ({"ETag": '"1"'}, False)])
def test_a_download_that_cannot_be_taken_up_safely_is_an_error(cli, site, version, ranges):
    site.version, site.ranges, site.midway = version, ranges, lambda ranged: ranged
    cli("merge", site.url).assert_error(4, f"cannot read {site.url}", "without sending complete message body")


@pytest.mark.parametrize(("name", "versions"), [("ETag", ('"1"', '"2"')), ("Last-Modified", DATES)])
@pytest.mark.parametrize("between_ranges", [False, True])
def test_two_versions_of_an_object_are_never_spliced(cli, site, name, versions, between_ranges):
    def midway(ranged):
        if ranged or not between_ranges:
            site.version = {name: versions[1]}
        return ranged or between_ranges

    site.data, site.version, site.midway = parquet_of(500_000) if between_ranges else TEXT, {name: versions[0]}, midway
    options = "--from", "parquet" if between_ranges else "csv", "--memory", "16M"
    cli("merge", site.url, "-o", "out.csv", *options).assert_error(3, "replaced")


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_an_encoded_download_that_is_cut_short_is_an_error(site, coding):
    site.data = gzip.compress(TEXT) if coding == "gzip" else pa.compress(TEXT, coding, asbytes=True)
    site.framing, site.midway = {"Content-Encoding": coding}, lambda ranged: True
    without_extras = "import sys; sys.modules.update(fsspec=None, aiohttp=None)"
    assert merge_after(without_extras, site.url) == (0, TEXT.decode(), "")
    site.midway = lambda ranged: False
    merge_after(without_extras, site.url).assert_error(4, f"cannot read {site.url}", "Truncated")


@pytest.mark.parametrize("ranges", [True, False])
def test_parquet_is_read_with_ranges_or_without(cli, site, ranges):
    site.data, site.ranges, site.midway = parquet_of(50_000), ranges, lambda ranged: True
    assert cli("merge", site.url, "--from", "parquet").stdout.split() == ["n", *map(str, range(50_000))]


def test_a_file_that_is_served_as_encoded_is_unpacked_once_and_its_address_is_kept(cli, site):
    asked, site.data = [], gzip.compress(TEXT)
    site.framing, site.midway = {"Content-Encoding": "gzip", "Content-Length": len(site.data)}, lambda ranged: True
    site.RequestHandlerClass = type(
        "Noting", (Handler,), {"end_headers": lambda self: (asked.append(self.path), Handler.end_headers(self))}
    )
    assert cli("merge", f"{site.url}.gz?signature=a%2Fb") == (0, TEXT.decode(), "")
    assert set(asked) == {"/a.csv.gz?signature=a%2Fb"}
