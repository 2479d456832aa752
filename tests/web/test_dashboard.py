"""The dashboard of real workers, in Chromium."""

import json
import random
import re
import shutil
import signal
import time

import pytest

from goowe.kafka.topics import ensure_inputs
from goowe.operations.status import status
from tests.kafka.support import run
from tests.worker.harness import Process, counts, send, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def visit(browser, worker, width=1280):
    [url] = wait_for(lambda: re.findall(r"dashboard is at (\S+)", worker.log), "the address")
    page = browser.new_page(viewport={"width": width, "height": 900}, timezone_id="UTC")
    page.complaints = []
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda complaint: page.complaints.append(complaint))
    page.on("request", lambda request: request.url.startswith(url) or page.complaints.append(request.url))
    page.goto(url)
    return page


def stream(cluster, sound, random_ones):
    """Each label comes just after its row. The rarer class has markup for a name."""
    chance, rows, labels, start = random.Random(1), [], [], int(1000 * time.time()) - 60_000
    for number in range(sound + random_ones):
        x = chance.random()
        is_rare = x > 0.7 if number < sound else chance.random() < 0.5
        rows.append((f"k{number}", {"x": x, "<b>name</b>": "a"}, start + 2 * number))
        labels.append((f"k{number}", {"label": MARKUP if is_rare else "plain"}, start + 2 * number + 1))
    send(cluster, "features", [*rows, *[("bad", "{")] * 3, ("pending", {"x": 0.5}, start + 2 * number)])
    send(cluster, "labels", labels)


def check_against_status(page, cluster):
    """Returns what status said. Every tile but the lag, which markers move, is compared."""
    from playwright.sync_api import expect

    report = json.loads(run(cluster, "status", "--json").stdout)
    total, recent = report["total"], report["total"]["recent"]
    rare = total["quality"]["rare_class"]
    shares = {
        "Accuracy": recent["accuracy"],
        "Precision of": recent["precision_by_class"][rare],
        "Recall of": recent["recall_by_class"][rare],
    }
    figures = {title: f"{share:.2%}" for title, share in shares.items()} | {
        "Rises": f"{total['error_rises']:,}",
        "Labels learned": f"{total['learned']:,}",
        "Pending rows": f"{total['pending']:,}",
        "Dead letters": f"{total['dead_letters']['records']:,}",
    }
    for title, figure in figures.items():
        expect(page.locator("#tiles div", has_text=title).locator(".figure")).to_have_text(figure)
    assert f"{total['quality']['accuracy']:.2%} in all" in page.inner_text("#tiles")
    assert f"latest {recent['rows']:,} labels" in page.inner_text("#tiles")

    def shows_the_open_alerts():  # Some come by the wall clock.
        messages = [each["message"] for each in status(cluster)["alerts"]]
        return messages and page.locator("#alerts .text").all_text_contents() == messages

    wait_for(shows_the_open_alerts, "the alerts")
    assert page.locator("#letters .text").count() == 3
    return report


def past(page):
    """The accuracy chart as its keys read it, but for its last point, which is of now."""
    page.focus("#accuracy")
    page.keyboard.press("Home")
    tips = []
    for _ in range(len(page.get_attribute("#accuracy .strong", "points").split()) - 1):
        tips.append(page.inner_text("#accuracy .tip"))
        page.keyboard.press("ArrowRight")
    return tips


@pytest.mark.parametrize("models", [1, 4])
def test_its_figures_are_those_of_status_and_its_history_outlives_the_worker(browser, cluster, models):
    from playwright.sync_api import expect

    ensure_inputs(cluster, models)
    stream(cluster, 12_000, 950)
    options = "--learner", "goowe", "--models", models, "--session-timeout", "2s"
    with Process("worker", cluster, *options) as worker:
        wait_for(lambda: counts(cluster).get("learned") == 12_950, "the labels")
        page = visit(browser, worker)
        total = check_against_status(page, cluster)["total"]
        assert (total["dead_letters"]["records"], total["pending"]) == (3, 1)
        assert total["error_rises"] >= 1 and (models > 1 or total["recent"]["accuracy"] < 0.6)
        tips = past(page)
        assert len(tips) >= 3 and all(
            re.search(r"\d{4}, [\d:]+ UTC.*model\s+\d+\.\d%", t, re.S) for t in tips
        )
        assert MARKUP in page.inner_text("#rare-title") and "<b>name</b>" in page.inner_text("#fields")
        assert page.locator("img, b").count() == 0 and "NaN" not in page.content()
        assert page.locator("#weights polygon").count() > 1 and not page.complaints
        worker.end(signal.SIGKILL)
        expect(page.locator("#health")).to_have_text("No answer")

    with Process("worker", cluster, *options) as worker:
        page = visit(browser, worker, width=390)
        report = check_against_status(page, cluster)
        assert past(page) == tips
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("#letters .text").first.bounding_box()["width"] > 300
        assert page.locator("#accuracy").bounding_box()["width"] > 300

        link, footer = page.locator("#models a").last, page.inner_text("#footer")
        link.focus()
        page.keyboard.press("Enter")
        learned = page.locator("#tiles div", has_text="Labels learned").locator(".figure")
        expect(learned).to_have_text(f"{report['partitions'][-1]['learned']:,}")
        expect(page.locator("#footer")).not_to_have_text(footer)
        expect(link).to_be_focused()
        assert not page.complaints


def test_a_stand_by_says_what_the_pipeline_waits_for(browser, cluster):
    from playwright.sync_api import expect

    words = "worker", cluster, "--learner", "goowe"
    with Process(*words) as one, Process(*words) as other:
        pages = [visit(browser, worker) for worker in (one, other)]
        wait_for(lambda: any("stands by" in page.inner_text("#footer") for page in pages), "a stand-by")
        page = next(page for page in pages if "stands by" in page.inner_text("#footer"))
        expect(page.locator("#notices")).to_contain_text(f"Waiting for rows on {cluster.topic('features')}")
        expect(page.locator("#health")).to_have_text("Waiting")
        send(cluster, "features", [("row-1", {"x": 1})])
        expect(page.locator("#notices")).to_contain_text(f"their labels on {cluster.topic('labels')}")
        send(cluster, "labels", [("1", {"label": "yes"})])
        expect(page.locator("#notices")).to_contain_text("--key-field")
        assert not page.complaints and "NaN" not in page.content()
