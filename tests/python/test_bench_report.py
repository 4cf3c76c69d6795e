"""The page of `taper bench report`, in Chromium."""

import json
from pathlib import Path

import pytest
from harness import failure
from playwright.sync_api import expect
from suites import MARKUP, STEADY, bench, benchmark, failed, scaled, write_results

TIMES = "\N{MULTIPLICATION SIGN}"
LONG = "net " + "0123456789abcdef" * 12
SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {
        "viewport": {"width": 390, "height": 844},
        "is_mobile": True,
        "has_touch": True,
        "color_scheme": "dark",
    },
}
# Elements that are cut short, or reach beyond the screen.
OVERFLOWING = """() => [...document.querySelectorAll(
  "html, header, main, .card, .label, .values, .percent, .noise, .outcome, .reason")]
  .filter((e) => e.scrollWidth > e.clientWidth + 1
    || e.getBoundingClientRect().right > screen.width)
  .map((e) => e.outerHTML.slice(0, 200))"""


@pytest.fixture
def report(chromium, request):
    """Opens the report of some files."""
    problems = []
    with chromium.new_context(**SCREENS[getattr(request, "param", "laptop")]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message))

        def open_report(*arguments):
            assert bench("report", *arguments).stdout == "wrote report.html\n"
            page.goto(Path("report.html").resolve().as_uri())
            return page

        yield open_report
    assert problems == []


def entries(milliseconds):
    return [benchmark(name, scaled(STEADY[:3], time / 10)) for name, time in milliseconds.items()]


def two_runs():
    calm = {f"net calm {k}": 1 for k in range(12)}
    base = {"net slow": 0.005, "net slight": 2000, LONG: 10, "net broken": 10, "net gone": 1}
    new = {"net slow": 0.44, "net slight": 2060, LONG: 5, "net mended": 10, MARKUP: 1}
    return [
        write_results("base.json", entries(base | calm), failures=[failed("net mended", "no op")]),
        write_results(
            "new.json", entries(new | calm), "def", failures=[failed("net broken", MARKUP + LONG)]
        ),
    ]


@pytest.mark.parametrize("report", SCREENS, indirect=True)
def test_each_change_is_shown_whole_with_its_verdict(report):
    files = two_runs()
    page = report(*files)
    rows = page.locator(".change")

    def row(name):
        return rows.filter(has=page.get_by_text(name, exact=True))

    def press(target):
        target.tap() if page.evaluate("navigator.maxTouchPoints") else target.click()

    expect(rows.locator("visible=true").locator(".outcome")).to_have_text(
        ["failed", "regressed", "improved", "fixed", "new", "missing"]
    )
    press(page.get_by_text("13 more"))
    compared = json.loads(bench("compare", *files, "--json", status=1).stdout)["entries"]
    shown = (rows.locator(cell).all_inner_texts() for cell in (".label", ".outcome"))
    assert dict(zip(*shown, strict=True)) == {entry["name"]: entry["verdict"] for entry in compared}

    expect(row("net slow").locator(".values")).to_have_text("5.00 µs → 440 µs")
    expect(row("net slow").locator(".percent")).to_have_text(f"88{TIMES}+8,700.0%")
    expect(row("net slight").locator(".percent")).to_have_text("+3.0%")
    expect(row("net broken").locator(".values")).to_have_text("10.0 ms → failed")
    expect(row("net broken").locator(".reason")).to_have_text(MARKUP + LONG)
    expect(row("net mended").locator(".reason")).to_have_text("Before: no op")
    slow, slight, faster = (
        row(name).locator(".fill").bounding_box() for name in ["net slow", "net slight", LONG]
    )
    assert slow["width"] > slight["width"] > 10
    assert slow["x"] == pytest.approx(faster["x"] + faster["width"], abs=1)

    broken = page.locator(".series", has_text="broken")
    expect(broken.locator("svg text")).to_have_text(["✕"])
    press(broken.locator("summary"))
    expect(broken.locator(".step .values")).to_have_text(["10.0 ms", "failed"])
    expect(broken.locator(".reason")).to_have_text(MARKUP + LONG)
    assert page.evaluate(OVERFLOWING) == []
    assert page.locator("img").count() == 0


def test_the_threshold_is_that_of_compare(report):
    page = report(*two_runs(), "--threshold", "60")
    expect(page.locator(".change", has_text=LONG[4:] + "10.0").locator(".outcome")).to_have_text(
        "same"
    )


def test_engines_and_history_follow_the_commit_and_the_metric(report):
    new = entries({"net peer": 20, "net ours": 10})
    files = [
        write_results("new-0.json", new[:1], "new", commit_time=2000),
        write_results(
            "old.json", entries({"net peer": 20, "net ours": 40}), "old", commit_time=1000
        ),
        write_results("new-1.json", new[1:], "new", failures=[failed("net broken", MARKUP)]),
    ]
    page = report(*files)
    bars = page.locator(".bar")
    expect(bars).to_have_text(
        [f"ours10.0 ms ±1%1.00{TIMES}", f"peer20.0 ms ±1%2.00{TIMES}", f"brokenfailed{MARKUP}"]
    )
    ours = page.locator(".series", has_text="ours")
    line = ours.locator("line")
    assert float(line.get_attribute("y1")[:-1]) < float(line.get_attribute("y2")[:-1])
    ours.locator("summary").click()
    expect(ours.locator(".step")).to_have_text(["old40.0 ms", "new10.0 ms-75.0%improved"])

    page.get_by_label("Commit").select_option("old")
    expect(bars).to_have_text([f"peer20.0 ms ±1%1.00{TIMES}", f"ours40.0 ms ±1%2.00{TIMES}"])
    expect(page.locator(".change")).to_have_count(0)
    page.get_by_label("Metric").select_option("Peak memory")
    expect(bars.first).to_contain_text("8.0 MiB")
    assert "would replace" in failure("bench", "report", *files, "-o", files[0])


def test_repeated_entries_are_runs_of_their_own(report):
    once = write_results("once.json", entries({"net a": 0}))
    twice = write_results("twice.json", entries({"net a": 0}) + entries({"net a": 1}))
    page = report(write_results("empty.json", [], "none"), once, twice)
    options = page.get_by_label("Commit").locator("option")
    expect(options).to_have_text(["none", "abc", "abc (2)", "abc (3)"])
    expect(page.locator(".change .percent")).to_have_text("+∞")
