"""The live page of a real daemon, in a real browser."""

import socket

import pytest

from tests.daemon.job_rig import Daemon, eventually, free_port, lines
from tests.daemon.network_rig import HOSTILE_NAME, missing, program

try:
    from playwright.sync_api import expect, sync_playwright
except ImportError:
    missing("playwright is not installed")

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE, WIDE = {"width": 360, "height": 740}, {"width": 1200, "height": 800}
LONG_NAME = HOSTILE_NAME + "_payments_from_the_northern_region_by_card_and_by_transfer"
WEB = {"name": "web", "connector": "http"}
OUT = [{"path": "out.jsonl"}]


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        expect.set_options(timeout=20_000)
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser):
    """It fails a test in which the script does, or breaks the page's policy, or asks another server for anything."""
    complaints = []
    with browser.new_context(viewport=WIDE) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda said: said.text.startswith("Failed to load") or complaints.append(said.text))
        page.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or complaints.append(asked.url))
        yield page
    assert complaints == []


def visit(page, daemon):
    eventually(lambda: daemon.request("GET", "/readyz")[0] == 200)
    response = page.goto(f"http://127.0.0.1:{daemon.port}")
    assert "default-src 'none'" in response.headers["content-security-policy"]


def places_of_cards(page):
    """At each width, of which the last stays."""
    places = []
    for size in (PHONE, WIDE):
        page.set_viewport_size(size)
        places.append([card.bounding_box() for card in page.locator("#flow .card").all()])
    return places


def two_updates(page):
    for _ in range(2):
        expect(page.locator("#uptime")).not_to_have_text(page.locator("#uptime").inner_text())


def test_it_shows_the_cause_of_each_hold_up_and_the_cards_stay_still(tmp_path, page):
    port = free_port()
    inputs = [WEB | {"max_journal": "1K"}, {"name": LONG_NAME, "connector": "tcp", "listen": port}]
    job = {"max_rejects_size": "600", "merge": {"key": "n:int"}, "inputs": inputs, "outputs": OUT}
    badges, problems = page.locator("#inputs .badge"), page.locator(".problem")
    with Daemon(tmp_path, job) as daemon:
        visit(page, daemon.start())
        expect(page.locator("#inputs .name")).to_have_text(["web", LONG_NAME])
        expect(page.locator("#headline")).to_have_text("Nothing is held up.")
        expect(page.locator("#wires path")).to_have_count(3)
        at_first = places_of_cards(page)

        daemon.post("web", [{"n": 1}])
        expect(problems).to_have_text([f"Waiting for {LONG_NAME}, while other inputs have data."])
        expect(badges).to_contain_text(["", "waited for"])
        page.locator(".remedy").select_text()
        two_updates(page)
        assert page.evaluate("getSelection().toString()").strip() == daemon.status()["hold_ups"][0]["remedy"]

        with socket.create_connection(("127.0.0.1", port)) as sender:
            sender.sendall(lines([{"n": 5}]).encode())
        daemon.post("web", [{"n": "secret"}] * 3)
        expect(badges).to_contain_text(["rejecting everything", ""])
        expect(page.locator("#reject-count")).to_have_text("3 rejected")
        expect(page.locator("#latest-rejects tr").first).to_contain_text("webline 4Its key does not fit")
        expect(page.locator("#rejects-file")).to_have_text(str(tmp_path / "job.state/rejects.jsonl"))

        eventually(lambda: daemon.post("web", [{"n": "secret"}] * 5) == 503 and daemon.status()["inputs"][0]["unread"])
        expect(problems).to_contain_text(["its rejects have reached their quota", "The journal of web is full"])
        expect(page.locator("#inputs .figures").first).to_contain_text(
            f"{daemon.status()['inputs'][0]['unread']} unread"
        )
        assert places_of_cards(page) == at_first
        assert "secret" not in page.content()
        assert (page.locator("img").count(), page.title()) == (0, "job · streammerge")

        page.set_viewport_size(PHONE)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert page.locator(".name").evaluate_all("names => names.every(it => it.scrollWidth <= it.clientWidth)")
        light = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).not_to_have_css("background-color", light)


def test_it_tells_a_kill_a_stop_a_failure_and_a_finish_apart(tmp_path, page):
    inputs = [WEB | {"allow_end": True}, {"name": "quiet", "connector": "http", "allow_end": True}]
    job = {"merge": {"key": "n:int", "idle_timeout": "100ms"}, "inputs": inputs, "outputs": OUT}
    state = page.locator("#state")
    with Daemon(tmp_path, job | {"max_rejects": 0}) as daemon:
        visit(page, daemon.start())
        daemon.post("web", [{"n": 1}])
        expect(page.locator("#inputs .badge").last).to_contain_text("idle")
        daemon.kill()
        expect(state).to_have_text("unreachable")

        daemon.start()
        expect(state).to_have_text("running")
        daemon.post("web", [{"n": "x"}])
        expect(state).to_have_text("failed")
        assert daemon.wait() == 3

        daemon.configure(job)
        daemon.start()
        expect(state).to_have_text("running")
        daemon.stop()
        expect(state).to_have_text("stopped")

        daemon.start()
        expect(state).to_have_text("running")
        daemon.post("web", [{"n": 2}])
        assert [daemon.post(f"{name}/end", "") for name in ("web", "quiet")] == [200, 200]
        assert daemon.wait() == 0
    expect(page.locator("#headline")).to_have_text("The job has finished.")
    expect(page.locator("#outputs .figures")).to_contain_text("2 written")
    with page.expect_event("requestfailed"):  # it goes on looking for the job, and that changes nothing
        pass
    expect(state).to_have_text("finished")


def test_it_asks_for_the_token_and_forgets_an_old_refusal(tmp_path, page):
    field, refusal = page.get_by_label("This job needs its token."), page.locator("#refused")

    def enter(token):
        field.fill(token)
        expect(refusal).to_have_text("")
        field.press("Enter")

    with Daemon(tmp_path) as daemon:
        job = {"merge": {}, "inputs": [WEB], "outputs": OUT}
        daemon.configure(job | {"server": {"listen": daemon.port, "token": "s3cret"}})
        visit(page, daemon.start())
        enter("wröng€")
        expect(refusal).to_have_text("That is not the token.")
        assert "out.jsonl" not in page.content()
        enter("s3cret")
        expect(page.locator("#outputs .name")).to_be_visible()
        page.reload()
        expect(page.locator("#outputs .name")).to_be_visible()
        assert "s3cret" not in page.url

        daemon.kill()
        daemon.configure(job | {"server": {"listen": daemon.port, "token": "other"}})
        daemon.start()
        expect(field).to_be_visible()
        expect(refusal).to_have_text("")  # nobody has typed a wrong one


def test_it_draws_the_steps_as_they_are_connected(tmp_path, page):
    steps = [
        {"name": HOSTILE_NAME, "operation": "merge", "inputs": ["web"], "where": "n > 0"},
        {"name": "even", "operation": "merge", "inputs": [HOSTILE_NAME], "where": "n % 2 = 0"},
        {"name": "all", "operation": "merge", "inputs": [HOSTILE_NAME, "even", "quiet"], "key": "n"},
    ]
    outputs = [*OUT, {"path": "even.jsonl", "input": "even"}]
    with Daemon(tmp_path, {"steps": steps, "inputs": [WEB, WEB | {"name": "quiet"}], "outputs": outputs}) as daemon:
        visit(page, daemon.start())
        daemon.post("web", [{"n": 1}, {"n": 2}])
        expect(page.locator("#steps .name")).to_have_text([HOSTILE_NAME, "even", "all"])
        expect(page.locator("#steps .figures")).to_contain_text(["2 written", "1 written", "0 written"])
        expect(page.locator("#steps .badge").last).to_have_text("waits for quiet")
        expect(page.locator("#wires path")).to_have_count(7)
        expect(page.locator("#steps .sources").nth(1)).to_contain_text("2 received, 0 queuedwhere n % 2 = 0")
        expect(page.locator("#outputs .sources").last).to_have_text("from even: 1 received, 0 queued")
        page.set_viewport_size(PHONE)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_it_shows_what_a_join_in_time_holds_and_how_far_each_side_has_come(tmp_path, page):
    join = {"key": "id", "time": "at", "within": "10m", "how": "anti", "max_rejects": 0}
    inputs = [WEB | {"name": "orders"}, WEB | {"name": "payments"}]
    with Daemon(tmp_path, {"join": join, "inputs": inputs, "outputs": OUT}) as daemon:
        visit(page, daemon.start())
        daemon.post("payments", [{"id": 9, "at": "2024-03-01T10:00:00Z"}])
        daemon.post("orders", [{"id": 1, "at": "2024-03-01T10:01:00Z"}, {"id": 2, "at": "2024-03-01T10:30:00Z"}])
        expect(page.locator("#holdings dd")).to_have_text(
            ["2", "2024-03-01 10:30:00 UTC", "0", "2024-03-01 10:00:00 UTC"]
        )
        expect(page.locator(".problem")).to_contain_text("payments")
        assert daemon.status()["steps"][0]["held"] == 2


def test_a_report_can_be_searched_and_keeps_its_key_in_view(tmp_path, page, cli, files):
    names = ",".join(f"field_{n}" for n in range(30))
    files(a_csv=f"{names},id\n", b_csv=f"{names},id\n{'ana,' * 30}first\n{'bo,' * 30}second\n")
    cli("diff", "a.csv", "b.csv", "-k", "id", "--report", "r.html")
    page.set_viewport_size(PHONE)
    page.set_content((tmp_path / "r.html").read_text())
    page.get_by_role("searchbox").fill("BO")
    expect(keys := page.locator("#new tbody th:visible")).to_have_text(["second"])
    page.locator("#new td:visible").last.scroll_into_view_if_needed()
    expect(keys).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
