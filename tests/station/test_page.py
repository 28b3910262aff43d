"""The page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import cwcn
import tpl_quality
from cwcn.data.reading import read_dataset
from tests.helpers import TOY
from tests.station.serving import HOSTILE, OLD_EXPORT, OLD_PICTURE, serving

QUIET = ["--disable-gpu", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("needs Chromium on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1180, "height": 820}, has_touch=True) as context:
        page, errors, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
        assert not errors and page.title() != "ran"
        assert all(address.removeprefix("blob:").startswith(("http://127.0.0.1:", "data:")) for address in addresses)


def type_answer(page, text):
    page.locator("#question[open] input").fill(text)
    page.keyboard.press("Enter")


def on_screen(page, x, y):
    """Where a pixel of the picture under review lies."""
    script = "(svg, [x, y]) => { const p = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()); return [p.x, p.y]; }"
    return page.locator("#review-picture svg").evaluate(script, [x, y])


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def touch(page, *moments):
    """Each moment holds the screen positions of the fingers."""
    session = page.context.new_cdp_session(page)
    kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
    for kind, fingers in zip(kinds, [*moments, []], strict=True):
        points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.wait_for_timeout(150)  # faster fingers would fling, and Chromium takes the next tap to stop that


def test_from_a_posted_image_to_a_correction_that_training_reads(page, good_only_run, line, tmp_path):
    record, station = read_dataset(line / "test.json").records[0], tmp_path / "station"
    boxes = page.locator("#boxes button")
    with serving(good_only_run.folder, station) as client:
        page.goto(str(client.base_url))
        expect(page.locator("#live-verdict")).to_contain_text("No part has come yet")
        answer = client.inspect(record.path, part=HOSTILE, lot=HOSTILE)
        expect(page.locator("#live-verdict strong")).to_have_text(answer["verdict"])
        expect(page.locator("#live-facts")).to_contain_text(HOSTILE)
        expect(page.locator("#shift-defects")).to_contain_text("unknown")
        expect(page.locator("#yield")).to_have_text("0%")

        page.get_by_role("link", name="Review 1").click()
        expect(boxes).to_have_text(["Box: unknown"] * len(answer["defects"]))
        expect(page.locator("#heat")).to_be_visible()
        page.keyboard.press("g")  # a mistake
        type_answer(page, HOSTILE)
        expect(page.get_by_text("Nothing to review")).to_be_visible()
        page.keyboard.press("u")
        expect(page.locator("#decisions")).to_contain_text(f"undone by {HOSTILE}")

        for _ in answer["defects"]:
            page.keyboard.press("Delete")
        page.keyboard.press("+")
        drag(page, (50, 40), (80, 70))
        drag(page, (65, 55), (75, 60))
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("u")
        page.keyboard.press("n")
        type_answer(page, HOSTILE)
        expect(boxes).to_have_text([f"Box: {HOSTILE}"])
        page.keyboard.press("b")
        expect(page.get_by_text("Nothing to review")).to_be_visible()

        page.get_by_role("link", name="History").click()
        page.get_by_label("Part").fill("another")
        page.keyboard.press("Enter")
        expect(page.locator("#no-results")).to_contain_text("Nothing matches")
        page.get_by_label("Part").fill(HOSTILE)
        page.get_by_label("To", exact=True).fill(answer["time"][:10])
        page.get_by_role("button", name="Search").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Export CSV").click()
        assert answer["images"][0]["sha256"] in download.value.path().read_text(encoding="utf-8")
        page.locator("#results tr").click()
        expect(page.locator("#decisions li").last).to_contain_text(f"bad ({HOSTILE})")
        assert client.read(f"results/{answer['id']}") == answer
    expect(page.locator("#alarms")).to_contain_text("NOT LIVE")

    (box,) = read_dataset(station).records[0].boxes
    assert box.corners == pytest.approx((60, 45, 90, 75), abs=1)
    run = cwcn.train(good=line / "good", also=station, out=tmp_path / "second", overrides=TOY)
    assert run.classes == [HOSTILE] and record.facts.digest in run.manifest["training_images"]


def test_a_tablet_signs_in_and_reviews_by_touch(page, tmp_path):
    token = "a-token-for-this-test"
    with serving(OLD_EXPORT, tmp_path, token=token, keep_ok=1) as client:
        client.headers["Authorization"] = f"Bearer {token}"
        client.inspect(OLD_PICTURE)
        page.goto(f"{client.base_url}#review")
        type_answer(page, token)
        expect(page.locator("#review-said")).to_be_visible()
        while page.locator("#boxes button").count():
            page.locator("#delete-box").tap()
        view = page.locator("#review-picture svg")
        whole = view.get_attribute("viewBox")
        touch(page, [(300, 400), (400, 400)], [(280, 400), (420, 400)], [(250, 400), (450, 400)])
        expect(view).not_to_have_attribute("viewBox", whole)
        page.locator("#zoom-fit").tap()
        touch(page, *([on_screen(page, side, side)] for side in (10, 20, 40)))
        page.locator("#classes button", has_text="scratch").tap()
        page.locator("#bad").tap()
        type_answer(page, "tester")
        expect(page.get_by_text("Nothing to review")).to_be_visible()
        (box,) = client.read("images/1")["reviews"][0]["boxes"]
    assert box == {"label": "scratch", "box": pytest.approx([10, 10, 40, 40], abs=1)}


def test_a_graders_reviewer_picks_a_class_and_switches_the_model(page, quality_run, parts, tmp_path):
    first = shutil.copytree(quality_run.folder, tmp_path / "first")
    shutil.copytree(first, tmp_path / "second")
    with serving(first, tmp_path / "station", tpl_quality, keep_ok=1) as client:
        client.inspect(next((parts / "new/damaged").iterdir()))
        page.goto(f"{client.base_url}#review")
        expect(page.get_by_text("Which class is it?")).to_be_visible()
        page.keyboard.press("2")
        type_answer(page, "tester")
        expect(page.get_by_text("Nothing to review")).to_be_visible()
        assert client.read("images/1")["reviews"][0]["label"] == "minor_damaged"
        page.get_by_role("link", name="Model").click()
        page.get_by_role("button", name="Switch").click()
        page.get_by_role("button", name="back to first").click()
        expect(page.locator("#events")).to_contain_text("tester switched back to first")
