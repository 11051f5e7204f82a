"""A real `turnprint up` with the demo's first tasks, in Chromium."""

import re
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from support.browser import drawn
from support.recordings import as_lines, conversation, edited
from support.up import Up

# The beacon is on the dashboard's own origin, where the content security policy would not hide a failure to escape.
HOSTILE = '<img src=/beacon><a href="/beacon">a</a> ![i](/beacon) **b** :red[c] $x$ %{x} {{y}}\r\n \n\'); --'
ODD_IDS = ["a&b=c#d?e/../f+g%20h", " 空白 😀\t\"'\\", "0"]


@pytest.fixture(scope="module")
def up(tmp_path_factory, context):
    with Up(tmp_path_factory.mktemp("dashboard") / "home", "--no-guard") as running:
        running.run_demo(10)
        yield running


def load(up, rows):
    path = up.home.with_name("rows.jsonl")
    path.write_text(as_lines(rows))
    assert up.turnprint("import", path).returncode == 0


def visit(page, up, path=""):
    page.goto(f"{up.running.dashboard_url}/{path}")
    return drawn(page)


def follow(page, locator):
    locator.first.click()
    return drawn(page)


def trimmed_task(up):
    return up.rows("SELECT min(task_id) FROM incidents WHERE kind = 'dropped' AND layer = 'trim_history'")[0][0]


def test_from_the_overview_to_the_guilty_layer_in_two_clicks(up, page, command, tmp_path):
    visit(page, up).evaluate("window.sameDocument = true")
    follow(page, page.get_by_role("link", name="dropped in trim_history"))
    expect(page.locator(".culprit")).to_have_text("trim_history")
    follow(page, page.get_by_role("link", name="Open the task"))
    expect(page.locator(".finding[open] .culprit")).to_be_in_viewport()
    expect(page.locator(".finding[open]")).to_contain_text("middleware.py:")
    expect(page.locator(".message.dropped .text").first).to_be_in_viewport()
    assert page.evaluate("window.sameDocument")
    assert "JST" in page.inner_text(".task-id + p")

    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    download.value.save_as(tmp_path / "task.jsonl")
    checked = command("check", "--json", "--no-model", tmp_path / "task.jsonl").rows()
    assert page.inner_text(".sentence") in [incident["summary"] for incident in checked]

    page.go_back()
    expect(page.get_by_role("button", name="Mark resolved")).to_be_visible()


def test_the_map_and_the_timeline_choose_a_call_and_the_address_keeps_it(up, page):
    visit(page, up, f"task?task_id={trimmed_task(up)}")
    title = page.locator(".st-key-task-body h3", has_text=re.compile(r"^Call \d"))
    follow(page, page.locator(".map-row").nth(1))
    expect(title).to_have_text("Call 2")
    chart = drawn(page).locator(".st-key-chart-timeline")
    chart.locator(".scatterlayer .point").nth(2).hover(force=True)
    expect(chart.locator(".hovertext")).to_contain_text("Call 3")
    page.mouse.down()
    page.mouse.up()
    expect(title).to_have_text("Call 3")
    page.reload()
    expect(title).to_have_text("Call 3")


def test_filters_go_into_the_address_and_along_to_other_pages(up, page):
    visit(page, up).get_by_text("7 d", exact=True).click()
    page.wait_for_selector("nav a[href='tasks?range=7d']").click()
    drawn(page).get_by_placeholder("A task_id").fill(trimmed_task(up))
    page.keyboard.press("Enter")
    expect(page.locator(".row-link")).to_have_count(1)
    assert page.url.endswith(f"/tasks?range=7d&q={trimmed_task(up)}")
    page.go_back()
    expect(page.get_by_placeholder("A task_id")).to_have_value("")
    page.get_by_text("Dates", exact=True).click()
    page.wait_for_url("**range=*..*")


def test_a_refresh_keeps_the_users_place(up, page):
    page.set_viewport_size({"width": 1440, "height": 500})
    visit(page, up, "tasks").get_by_placeholder("A task_id").press_sequentially("half a thou")
    main = page.get_by_test_id("stMain")
    main.evaluate("(main) => main.scrollTo(0, 60)")
    load(up, [{"task_id": "just-arrived", "stage": "draft", "pipeline": "other"}])
    expect(page.locator(".row-link").first).to_have_text("just-arrived")
    expect(page.get_by_placeholder("A task_id")).to_have_value("half a thou")
    assert main.evaluate("(main) => main.scrollTop") == 60


def test_odd_task_ids_can_be_linked(up, page):
    load(up, [row for task_id in ODD_IDS for row in conversation(task_id)])
    visit(page, up, "tasks?q=dining%20car")
    for task_id in ODD_IDS:
        follow(page, page.locator(f".row-link[href$='task_id={quote(task_id, safe='')}']"))
        assert page.text_content(".task-id") == task_id
        page.go_back()
        drawn(page)
    assert visit(page, up, f"task?task_id={quote(ODD_IDS[0], safe='')}").text_content(".task-id") == ODD_IDS[0]


def test_hostile_text_stays_text_and_nothing_is_fetched(up, page):
    names = {"task_id": HOSTILE, "service": HOSTILE, "pipeline": HOSTILE, "stage": HOSTILE}
    calls = conversation(HOSTILE, edit=HOSTILE)
    for call in calls:
        call["request"]["model"] = call["response"]["model"] = HOSTILE
    texts = dict.fromkeys(["artifact", "goal", "reason", "effect_key", "checkpoint"], HOSTILE)
    runs = [{**names, **texts, "start": time.time() - n, "end": time.time() - n + 1} for n in (9, 5)]
    load(up, [*calls, *runs, *edited("harmless")])
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def check():
        assert "<img src=/beacon>" in page.inner_text("body")
        assert page.locator("img[src*=beacon], [href='/beacon'], svg a, .katex, [data-testid=stException]").count() == 0

    visit(page, up, f"task?task_id={quote(HOSTILE)}&range=all&service={quote(HOSTILE)}")
    check()
    assert page.locator(".sides > div").last.locator(".text").text_content() == HOSTILE.replace("\r", "")
    assert page.locator(".ytick text", has_text="<img src=/beacon>").count() == 1
    follow(page, page.locator(".run-row"))
    check()
    for name in ("Overview", "Tasks", "Guard", "Incidents"):
        follow(page, page.get_by_role("navigation").get_by_role("link", name=name))
        assert page.locator("[data-testid=stException], img[src*=beacon]").count() == 0
    follow(page, page.locator(".row-link"))
    check()
    for path in (f"pipelines?show={quote(HOSTILE)}", "cache?range=all"):
        visit(page, up, path)
        check()
    own = up.running.dashboard_url
    assert [url for url in requests if not url.startswith((own, "data:")) or url.startswith(f"{own}/beacon")] == []
