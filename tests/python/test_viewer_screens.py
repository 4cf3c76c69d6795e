"""The page of `taper inspect` on a small laptop, and on a phone."""

import pytest
from inspect_page import Viewer, is_within
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("timed")

# What lies beyond the screen's sides, is cut off or is covered. A table may scroll within its pane.
HIDDEN_CONTROLS = """() => [...document.querySelectorAll(
  "header :is(button, input, select), .toolbar button, [role=tab], .caption select",
)].filter((control) => {
  const { left, right, top, bottom } = control.getBoundingClientRect();
  const isOnTop = (x) => control.contains(document.elementFromPoint(x, (top + bottom) / 2));
  return !isOnTop(left + 1) || !isOnTop(right - 1) || bottom > innerHeight
    || control.scrollWidth > control.clientWidth;
}).map((control) => control.ariaLabel ?? control.textContent)"""


@pytest.fixture
def phone(chromium):
    size = {"width": 390, "height": 844}
    with chromium.new_context(viewport=size, is_mobile=True, has_touch=True) as context:
        yield (viewer := Viewer(context.new_page()))
    assert viewer.problems == []


def assert_every_tab_fits(viewer):
    width = viewer.page.viewport_size["width"]
    for tab in viewer.page.get_by_role("tab").all():
        tab.click()
        assert viewer.page.evaluate(HIDDEN_CONTROLS) == []
        assert viewer.page.evaluate("document.body.scrollWidth") == width
        for pane in [viewer.drawing, viewer.page.get_by_role("tabpanel")]:
            assert pane.bounding_box()["height"] > 200


def swipe(viewer, *fingers):
    """Moves each finger from one point to another."""
    session = viewer.page.context.new_cdp_session(viewer.page)
    for kind, t in [("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)]:
        points = [
            {"id": k, "x": x + t * (to_x - x), "y": y + t * (to_y - y)}
            for k, ((x, y), (to_x, to_y)) in enumerate(fingers)
        ]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_laptop_shows_all_three_panes(viewer, timed):
    viewer.page.set_viewport_size({"width": 1280, "height": 720})
    viewer.open(*timed.arguments, "--run_name", "a long name " * 20)
    table = viewer.page.locator(".table")
    assert table.evaluate("table => table.scrollWidth - table.clientWidth") == 0
    assert_every_tab_fits(viewer)
    expect(viewer.details).to_be_in_viewport(ratio=1)


def test_a_phone_reaches_everything(phone, timed):
    phone.open(*timed.arguments, "--run_name", "a long name " * 20)
    assert is_within(phone.place("mm_0"), phone.drawing.bounding_box())
    phone.box("mm_0").tap()
    expect(phone.selected).to_have_text("mm_0")
    assert phone.details.evaluate("panel => panel.scrollWidth - panel.clientWidth") == 0
    assert_every_tab_fits(phone)

    phone.page.set_viewport_size({"width": 844, "height": 390})
    expect(phone.selected).to_have_text("mm_0")
    assert_every_tab_fits(phone)


def test_fingers_pan_and_pinch(phone, timed):
    phone.open(*timed.arguments)
    first = phone.place("mm_0")
    x, y = first["x"], first["y"]
    swipe(phone, ((x + 50, y + 10), (x + 90, y + 60)))
    panned = phone.place("mm_0")
    assert (panned["x"] - x, panned["y"] - y) == pytest.approx((40, 50), abs=1)

    x, y = panned["x"], panned["y"]
    swipe(phone, ((x - 40, y), (x - 80, y)), ((x + 40, y), (x + 80, y)))
    zoomed = phone.place("mm_0")
    assert zoomed["width"] == pytest.approx(2 * panned["width"], rel=0.02)
    assert (zoomed["x"], zoomed["y"]) == pytest.approx((x, y), abs=2)
    expect(phone.selected).to_have_text("forward")


def test_a_divider_can_be_dragged(viewer, timed):
    viewer.open(timed.program)
    before = viewer.drawing.bounding_box()["width"]
    viewer.drag(before, 300, 150, 0)
    assert viewer.drawing.bounding_box()["width"] == pytest.approx(before + 150, abs=2)
    assert viewer.page.evaluate("getSelection().toString()") == ""
