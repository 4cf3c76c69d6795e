"""The page of `taper inspect --baseline`, in Chromium."""

from pathlib import Path

import pytest
from harness import taper
from inspect_page import is_within
from playwright.sync_api import expect
from timed_program import HEAD, record_with_planted_times

pytestmark = pytest.mark.xdist_group("timed")

MINUS = "\N{MINUS SIGN}"
LAPTOP = {"width": 1280, "height": 720}
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def two_runs(timed, tmp_path_factory):
    """One layer is ten times slower, one ten times faster, and one changes within the spread."""
    dump = tmp_path_factory.mktemp("two_runs") / "new.etdump"
    record_with_planted_times(timed.program, dump, {"mm_0": 2.5, "mm_2": 70, "mm_4": 0.3})
    return [timed.program, "--etdump", dump, "--baseline-etdump", timed.dump]


def show(viewer, size, *arguments):
    viewer.page.set_viewport_size(size)
    viewer.url = taper("inspect", *arguments, "--html", "page.html").stdout.splitlines()[-1]
    viewer.page.goto(viewer.url)
    expect(viewer.page.locator("td").first).to_be_visible()


def boxes(viewer, name):
    """In the graph before, and in that after."""
    sides = (viewer.page.get_by_role("region", name=side) for side in ["Before", "After"])
    return [side.get_by_label(name, exact=True) for side in sides]


def hue_of(box):
    fill = box.locator("> .paint").evaluate("e => getComputedStyle(e).fill")
    red, _, blue = map(int, fill[fill.index("(") + 1 :].split(",")[:3])
    return "orange" if red > blue else "blue"


def test_totals_colors_and_the_table(viewer, two_runs):
    show(viewer, LAPTOP, *two_runs)
    expect(viewer.page.get_by_label("Time per call")).to_contain_text("+416.4%14.6 ms → 75.4 ms")
    assert [hue_of(box) for box in boxes(viewer, "mm_2")] == ["orange"] * 2
    assert [hue_of(box) for box in boxes(viewer, "mm_4")] == ["blue"] * 2
    expect(viewer.page.locator(".legend").first).to_have_text(f"{MINUS}63.0 ms+63.0 ms")
    for box in boxes(viewer, "mm_0"):
        expect(box).to_contain_text("≈ +500 µs")
        expect(box.locator("> .paint")).to_have_count(0)

    first, second, *_ = (list(row.values()) for row in viewer.rows().values())
    assert first == ["blocks.1.linear", "7.00 ms", "70.0 ms", "+63.0 ms", "+900.0%"]
    assert second == ["blocks.2.linear", "3.00 ms", "300 µs", f"{MINUS}2.70 ms", f"{MINUS}90.0%"]
    viewer.sort_by("Before")
    assert viewer.column("Layer")[:3] == ["blocks.1.linear", "blocks.2.linear", "blocks.0.linear"]
    viewer.search("blocks 2")
    assert viewer.column("Layer") == ["blocks.2.linear", "blocks.2:tanh"]
    viewer.search("")
    viewer.page.get_by_label("Roll up").select_option("Modules, level 1")
    assert viewer.column("Layer") == ["blocks", "add", HEAD]
    viewer.press("Size")
    assert viewer.rows()["blocks"]["After"] == "192 B"
    expect(viewer.page.get_by_role("button", name="Error")).to_be_disabled()
    expect(viewer.details).to_contain_text("taper check --against")


def test_selecting_and_opening_are_linked(viewer, two_runs):
    show(viewer, LAPTOP, *two_runs)
    before, after = boxes(viewer, "mm_2")
    before.click()
    expect(after).to_contain_class("selected")
    expect(viewer.selected).to_have_text("blocks.1.linear")
    expect(viewer.page.locator("tr.selected")).to_contain_text("blocks.1.linear")

    viewer.press("Collapse blocks.1")
    for box in boxes(viewer, "blocks.1"):
        expect(box).to_contain_class("card")
        expect(box).to_contain_text("+63.0 ms")
    viewer.page.get_by_role("cell", name="blocks.1:tanh").click()
    for box in boxes(viewer, "tanh_3"):
        expect(box).to_contain_class("selected")
        expect(box).to_be_in_viewport()


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_all_fits_on_the_screen(viewer, two_runs, size):
    show(viewer, size, *two_runs)
    screen = {"x": 0, "y": 0, **size}
    viewer.page.get_by_role("cell", name="blocks.1.linear").click()
    parts = viewer.page.locator(".totals dd, th, header > *, .summary button:visible, .figures")
    for part in parts.filter(visible=True).all():
        assert is_within(part.bounding_box(), screen), (part.text_content(), part.bounding_box())
    if size == PHONE:
        viewer.press("Graphs")
    for box in boxes(viewer, "mm_2"):
        expect(box).to_be_in_viewport(ratio=1)
        assert box.bounding_box()["width"] > 130


def test_names_stay_text(viewer, timed):
    markup = "</script><img src=x>"
    renamed = timed.with_head_called(markup.encode(), Path("<b>.pte"))
    show(viewer, LAPTOP, renamed, "--baseline", timed.program)
    name = markup.ljust(len(HEAD), "_")
    assert viewer.rows()[name]["Percent"] == "added"
    assert viewer.rows()[HEAD]["Percent"] == "removed"
    viewer.page.get_by_role("cell", name=name).click()
    expect(viewer.selected).to_have_text(name)
    expect(viewer.page.locator("h1")).to_have_text("net.pte → <b>.pte")
    expect(viewer.page.locator("img, b")).to_have_count(0)
