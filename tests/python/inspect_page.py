"""Drives the page of `taper inspect` as a person would."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from harness import ROOT, taper
from playwright.sync_api import expect


class Viewer:
    def __init__(self, page):
        self.page, self.problems, self.requests = page, [], []
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("request", lambda request: self.requests.append(request.url))
        self.drawing = page.get_by_label("Drawing")
        self.details = page.get_by_label("Details")
        self.selected = self.details.locator("h2")
        self.verdict = page.get_by_label("Verdict")
        self.tooltip = page.get_by_role("tooltip")

    def open(self, *arguments):
        self.url = taper("inspect", *arguments).stdout.strip()
        self.page.goto(self.url)
        expect(self.drawing.locator(".card").first).to_be_attached()

    def box(self, name):
        return self.drawing.get_by_label(name, exact=True)

    def place(self, name):
        return self.box(name).locator("> .body").bounding_box()

    def figure(self, name):
        return self.box(name).locator("> .right").first

    def color(self, name):
        """Red, green, blue and opacity."""
        fill = self.box(name).locator("> .paint").evaluate("e => getComputedStyle(e).fill")
        return [float(part) for part in re.findall(r"[\d.]+", fill)]

    def is_red(self, name):
        red, green, *_ = self.color(name)
        return red > green

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def search(self, text):
        self.page.get_by_label("Search").fill(text)

    def go_to(self, text):
        self.search(text)
        self.page.keyboard.press("Enter")

    def facts(self):
        """The first value of each name in the panel of details."""
        names, values = (self.details.locator(tag).all_inner_texts() for tag in ["dt", "dd"])
        return dict(reversed(list(zip(names, values, strict=True))))

    def column(self, name):
        position = self.page.locator("th").all_text_contents().index(name) + 1
        return self.page.locator(f"td:nth-child({position})").all_text_contents()

    def rows(self):
        """The table's rows by their first cells, each with its cells by their headings."""
        headings = self.page.locator("th").all_text_contents()
        cells = self.page.locator("td").all_text_contents()
        rows = (cells[k : k + len(headings)] for k in range(0, len(cells), len(headings)))
        return {row[0]: dict(zip(headings, row, strict=True)) for row in rows}

    def sort_by(self, name):
        self.page.locator("thead").get_by_role("button", name=name).click()

    def drag(self, x, y, dx, dy):
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        self.page.mouse.move(x + dx, y + dy, steps=3)
        self.page.mouse.up()

    def blocks_at(self, fraction):
        """A point and the tooltip for each of a chart's blocks, by label, from the top down."""
        chart = self.page.locator("canvas").bounding_box()
        left, right = chart["x"] + 84, chart["x"] + chart["width"] - 16
        blocks = {}
        for y in range(int(chart["y"]) + 30, int(chart["y"] + chart["height"]), 25):
            self.page.mouse.move(*(point := (left + fraction * (right - left), y)))
            for text in self.tooltip.all_inner_texts():
                blocks.setdefault(text.split("\n")[0], (point, text))
        return blocks


@pytest.fixture
def viewer(page):
    """Every test also checks that the page makes no request and logs nothing."""
    yield (viewer := Viewer(page))
    assert viewer.problems == []
    assert set(viewer.requests) == {viewer.url}


def milliseconds(text):
    number, unit = text.split()
    return pytest.approx(float(number) * {"ns": 1e-6, "µs": 1e-3, "ms": 1}[unit], rel=0.005)


def is_within(inner, outer):
    return all(
        outer[start] <= inner[start] and inner[start] + inner[size] <= outer[start] + outer[size]
        for start, size in [("x", "width"), ("y", "height")]
    )


def edited(source, edit):
    """A copy of an archive, after `edit` has changed its graph's JSON."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile("edited.pt2", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith("models/model.json"):
                program = json.loads(content)
                edit(program["graph_module"]["graph"])
                content = json.dumps(program)
            new.writestr(name, content)
    return "edited.pt2"


def typical_ms(*calls):
    return sum(call.typical_ms for call in calls)


def event(start_ms, end_ms, name="", label=None, instruction=0):
    """As ExecuTorch writes it. A delegate's own events have a `label`."""
    fields = {"name": name, "chain_index": 0, "instruction_id": instruction}
    fields |= {"delegate_debug_id_str": label} if label else {}
    return {"profile_event": {**fields, "start_time": start_ms * 10**6, "end_time": end_ms * 10**6}}


def dump_of(events):
    Path("dump.json").write_text(json.dumps({"run_data": [{"name": "Execute", "events": events}]}))
    schema = ROOT / "src/formats/etdump.fbs"
    subprocess.run(["flatc", "--size-prefixed", "--binary", schema, "dump.json"], check=True)
    return "dump.bin"
