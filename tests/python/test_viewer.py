"""The page of `taper inspect`, driven with a mouse and a keyboard in Chromium."""

import json
import re
import runpy
import subprocess
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from harness import ROOT, Lambda, export, patched, taper
from playwright.sync_api import expect
from timed_program import CALLS, HEAD, Net
from torch import nn

pytestmark = pytest.mark.xdist_group("timed")

X = torch.ones(2, 4)
NAMES = [call.name for call in CALLS]
FASTEST_FIRST = [call.name for call in sorted(CALLS, key=lambda call: call.typical_ms)]


class Viewer:
    def __init__(self, page):
        self.page, self.problems, self.requests = page, [], []
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("request", lambda request: self.requests.append(request.url))
        self.drawing = page.get_by_label("Drawing")
        self.details = page.get_by_label("Details")
        self.selected = self.details.locator("h2")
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

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def search(self, text):
        self.page.get_by_label("Search").click(click_count=3)
        self.page.keyboard.insert_text(text)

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


def mean_ms(*calls):
    return sum(call.times.mean() for call in calls)


def milliseconds(text):
    number, unit = text.split()
    return pytest.approx(float(number) * {"µs": 1e-3, "ms": 1}[unit], rel=0.005)


def is_within(inner, outer):
    return all(
        outer[start] <= inner[start] and inner[start] + inner[size] <= outer[start] + outer[size]
        for start, size in [("x", "width"), ("y", "height")]
    )


def test_the_overview_names_the_slowest_line(viewer, timed):
    viewer.open(*timed.arguments, "--run_name", "first try")
    expect(viewer.page).to_have_title("first try · taper")
    facts = viewer.facts()
    assert (milliseconds(facts["Time per call"]), facts["Nodes"]) == (mean_ms(*CALLS), "8")

    slowest = viewer.details.get_by_label("Slowest lines").get_by_role("button").first
    expect(slowest).to_contain_text("return torch.tanh(self.linear(x))")
    expect(slowest).to_contain_text(f"{mean_ms(*CALLS[:6]) / mean_ms(*CALLS):.1%}")
    slowest.click()
    expect(viewer.drawing.locator(".card.selected")).to_have_count(6)
    viewer.page.keyboard.press("Escape")
    expect(viewer.selected).to_have_text("forward")


def test_nodes_are_drawn_in_order_inside_their_modules(viewer, timed):
    viewer.open(*timed.arguments)
    places = [viewer.place(name) for name in ["image", *NAMES, "output0"]]
    assert all(a["y"] + a["height"] < b["y"] for a, b in pairwise(places))
    for block in range(3):
        frame = viewer.place(f"blocks.{block}")
        assert is_within(frame, viewer.place("blocks"))
        inside = [k for k, place in enumerate(places) if is_within(place, frame)]
        assert inside == [1 + 2 * block, 2 + 2 * block]
    # One for each link of the chain, and one for the skip connection.
    expect(viewer.drawing.locator(".head")).to_have_count(len(places))


def test_modules_collapse_and_expand(viewer, timed):
    viewer.open(*timed.arguments)
    inner = viewer.box("mm_2")
    viewer.press("Collapse blocks.1")
    expect(inner).to_have_count(0)
    assert milliseconds(viewer.figure("blocks.1").text_content()) == mean_ms(*CALLS[2:4])
    viewer.box("blocks.1").dblclick()
    expect(inner).to_be_visible()
    viewer.page.keyboard.press("Enter")
    expect(inner).to_have_count(0)
    # The first click opens it, and the second must not undo that.
    viewer.page.get_by_role("button", name="Expand blocks.1").dblclick()
    expect(inner).to_be_visible()

    viewer.press("Collapse all")
    expect(viewer.drawing.locator(".card")).to_have_count(5)
    viewer.press("Expand all")
    expect(viewer.drawing.locator(".card")).to_have_count(10)


def test_a_delegate_collapses_and_expands(viewer, timed):
    taper("compile", timed.source, "--backend", "vulkan", "-o", "net.pte")
    viewer.open("net.pte")
    assert is_within(viewer.place("blocks.1"), viewer.place("VulkanBackend"))
    viewer.press("Collapse VulkanBackend")
    expect(viewer.drawing.locator(".card")).to_have_count(3)
    expect(viewer.details).to_contain_text("VulkanBackend")
    viewer.press("Expand VulkanBackend")
    expect(viewer.box("blocks.1")).to_be_visible()


def test_search_narrows_the_tables_and_opens_the_way(viewer, timed):
    viewer.open(*timed.arguments)
    viewer.press("Collapse all")
    matches, keyboard = viewer.page.get_by_label("Matches"), viewer.page.keyboard
    keyboard.press("/")
    keyboard.type("ATEN::TANH blocks")
    expect(matches).to_have_text("3 found")
    assert viewer.column("Node") == ["tanh_3", "tanh_5", "tanh_1"]
    expect(viewer.box("add_6")).to_have_css("opacity", "0.25")
    expect(viewer.box("blocks")).to_have_css("opacity", "1")
    for key, name in [("Enter", "tanh_1"), ("Enter", "tanh_3"), ("Shift+Enter", "tanh_1")]:
        keyboard.press(key)
        expect(viewer.selected).to_have_text(name)
        expect(viewer.box(name)).to_be_in_viewport(ratio=1)

    viewer.search("self.blocks(image)")
    assert viewer.column("Node") == ["mm_7", "add_6"]
    viewer.go_to("no such thing")
    expect(matches).to_have_text("0 found")
    keyboard.press("Escape")
    assert len(viewer.column("Node")) == len(CALLS)


def test_pan_and_zoom(viewer, timed):
    viewer.open(*timed.arguments)
    page = viewer.page
    first = viewer.place("mm_2")
    viewer.drag(first["x"] + 50, first["y"] + 10, 60, -40)
    dragged = viewer.place("mm_2")
    assert (dragged["x"] - first["x"], dragged["y"] - first["y"]) == pytest.approx((60, -40))
    expect(viewer.selected).to_have_text("forward")

    def after_wheel(amount):
        stage = viewer.drawing.locator("> g")
        before = stage.get_attribute("transform")
        page.mouse.wheel(0, amount)
        expect(stage).not_to_have_attribute("transform", before)
        return viewer.place("mm_2")

    scrolled = after_wheel(100)
    assert scrolled["y"] == pytest.approx(dragged["y"] - 100)
    page.mouse.move(scrolled["x"], scrolled["y"])
    page.keyboard.down("Control")
    zoomed = after_wheel(-100)
    page.keyboard.up("Control")
    assert zoomed["width"] > 1.2 * scrolled["width"]
    assert (zoomed["x"], zoomed["y"]) == pytest.approx((scrolled["x"], scrolled["y"]), abs=1)

    page.keyboard.press("-")
    assert viewer.place("mm_2")["width"] < zoomed["width"] / 1.2
    viewer.press("Fit")
    for name in ["image", "output0"]:
        assert is_within(viewer.place(name), viewer.drawing.bounding_box())


def test_a_divider_can_be_dragged(viewer, timed):
    viewer.open(timed.program)
    before = viewer.drawing.bounding_box()["width"]
    viewer.drag(before, 300, 150, 0)
    assert viewer.drawing.bounding_box()["width"] == pytest.approx(before + 150, abs=2)
    assert viewer.page.evaluate("getSelection().toString()") == ""


def test_arrow_keys_walk_the_graph(viewer, timed):
    viewer.open(*timed.arguments)
    viewer.box("tanh_1").click()
    walk = [("Down", "mm_2"), ("Left", "blocks.1"), ("Up", "tanh_1"), ("Left", "blocks.0")]
    for arrow, name in [*walk, ("Right", "mm_0")]:
        viewer.page.keyboard.press(f"Arrow{arrow}")
        expect(viewer.selected).to_have_text(name)


def test_colors_of_time_and_memory(viewer, timed):
    viewer.open(*timed.arguments)
    expect(viewer.page.get_by_role("button", name="Error")).to_be_disabled()
    assert sorted(NAMES, key=lambda name: viewer.color(name)[3]) == FASTEST_FIRST
    assert milliseconds(viewer.figure("mm_2").text_content()) == mean_ms(CALLS[2])
    expect(viewer.page.get_by_label("Legend")).to_contain_text("8.40 ms")

    viewer.press("Memory")
    expect(viewer.figure("tanh_1")).to_have_text(f"{X.nbytes} B")
    expect(viewer.figure("mm_2")).to_have_text(f"{X.nbytes + 4 * 16} B")
    assert viewer.color("mm_2") == viewer.color("mm_0") != viewer.color("tanh_1")


def test_colors_of_engines(viewer):
    export(Lambda(lambda _, x: x.tanh().erf()), (X,), "mixed.pt2")
    taper("compile", "mixed.pt2", "--backend", "vulkan", "-o", "mixed.pte")
    viewer.open("mixed.pte")
    viewer.press("Engine")
    expect(viewer.page.get_by_label("Legend")).to_have_text("VulkanBackendnot delegated")
    engines = dict(zip(viewer.column("Node"), viewer.column("Engine"), strict=True))
    inside, outside = (next(n for n in engines if n.startswith(op)) for op in ["tanh", "erf"])
    assert (engines[inside], engines[outside]) == ("VulkanBackend", "not delegated")
    assert viewer.color(inside) != viewer.color(outside)


def test_the_page_opens_at_the_first_wrong_node(viewer, timed):
    other = torch.export.load(timed.source)
    other.state_dict["blocks.1.linear.weight"].data[1, 2] += 0.5
    torch.export.save(other, "other.pt2")
    taper("check", timed.program, "--against", "other.pt2", "--etdump", "errors", status=1)
    viewer.open(timed.program, "--etdump", "errors")
    expect(viewer.selected).to_have_text("mm_2")
    expect(viewer.details).to_contain_text("the first node that is wrong")
    assert float(viewer.facts()["Own error"]) > 0.01
    assert viewer.column("Node")[0] == "mm_2"

    def is_red(name):
        red, green, *_ = viewer.color(name)
        return red > green

    assert list(filter(is_red, NAMES)) == ["mm_2"]


def test_the_panel_of_a_node(viewer, timed):
    viewer.open(*timed.arguments)
    viewer.box("mm_2").click()
    facts, times = viewer.facts(), CALLS[2].times
    shown = [milliseconds(facts[name]) for name in ["min", "mean", "max"]]
    assert shown == [times.min(), times.mean(), times.max()]
    assert (facts["module"], facts["self"]) == ("blocks.1.linear", "%tanh_1")
    expect(viewer.details.get_by_label("Results")).to_contain_text("float32[2, 4]")
    source = viewer.details.get_by_label("Source")
    line = int(re.search(r"timed_program\.py:(\d+)", source.inner_text())[1])
    text = (ROOT / "tests/python/timed_program.py").read_text().splitlines()[line - 1]
    assert text.strip() == source.locator("code").first.inner_text()
    assert "self.linear(x)" in text

    viewer.details.get_by_label("Operands").get_by_text("float32[4, 4]").click()
    weight = torch.export.load(timed.source).state_dict["blocks.1.linear.weight"].detach()
    shown = [float(viewer.facts()[name]) for name in ["min", "max"]]
    assert shown == pytest.approx([weight.min().item(), weight.max().item()], rel=0.05)
    viewer.details.get_by_label("Read by").get_by_role("button").click()
    expect(viewer.selected).to_have_text("mm_2")


def test_tables_sort_and_select(viewer, timed):
    viewer.open(*timed.arguments)
    assert viewer.column("Node") == FASTEST_FIRST[::-1]
    viewer.sort_by("Time")
    assert viewer.column("Node") == FASTEST_FIRST
    viewer.sort_by("Node")
    assert viewer.column("Node") == sorted(FASTEST_FIRST)

    viewer.tab("Operators")
    assert viewer.column("Operator") == ["aten::mm.out", "aten::tanh.out", "aten::add.out"]
    assert viewer.column("Count") == ["4", "3", "1"]
    viewer.tab("Modules")
    viewer.page.get_by_role("cell", name="blocks.2", exact=True).click()
    assert milliseconds(viewer.facts()["Time"]) == mean_ms(*CALLS[4:6])
    expect(viewer.drawing.locator(".box.selected")).to_have_attribute("aria-label", "blocks.2")
    viewer.tab("Tensors")
    viewer.sort_by("Size")
    assert viewer.column("Type")[:4] == ["float32[4, 4]"] * 3 + ["float32[4, 3]"]


def test_the_timeline(viewer, timed):
    viewer.open(*timed.arguments)
    viewer.tab("Timeline")
    blocks = viewer.blocks_at(0.4)
    assert list(blocks) == ["forward", "blocks", "blocks.1", "linear", "mm_2"]
    point, tooltip = blocks["mm_2"]
    assert "7.00 ms" in tooltip
    viewer.page.mouse.click(*point)
    expect(viewer.selected).to_have_text("mm_2")

    viewer.page.mouse.wheel(0, -600)
    viewer.drag(*point, 5, 0)
    assert "mm_2" in viewer.blocks_at(0.02)
    viewer.page.mouse.dblclick(*point)
    viewer.page.get_by_label("Call", exact=True).press("End")
    assert f"{CALLS[0].times.max():.2f} ms" in viewer.blocks_at(0.02)["mm_0"][1]


def test_events_of_an_opaque_delegate_and_of_its_device(viewer, timed):
    def event(start, end, name="", label=None, instruction=0):
        fields = {"name": name, "chain_index": 0, "instruction_id": instruction}
        fields |= {"delegate_debug_id_str": label} if label else {}
        return {"profile_event": {**fields, "start_time": start * 10**6, "end_time": end * 10**6}}

    events = [
        event(0, 2, label="Pack"),
        event(3, 9, label="Submit"),
        event(2, 10, label="Compute"),
        event(5000, 5005, label="Shader"),
        event(0, 10, "DELEGATE_CALL"),
        event(0, 10, "Method::execute", instruction=-1),
    ]
    Path("dump.json").write_text(json.dumps({"run_data": [{"name": "Execute", "events": events}]}))
    schema = ROOT / "src/formats/etdump.fbs"
    subprocess.run(["flatc", "--size-prefixed", "--binary", schema, "dump.json"], check=True)
    taper("compile", timed.source, "--backend", "vulkan", "-o", program := Path("net.pte"))
    program.write_bytes(patched(program, b"VulkanBackend", b"OpaqueBackend"))

    viewer.open(program, "--etdump", "dump.bin")
    assert is_within(viewer.place("Shader"), viewer.place("OpaqueBackend"))
    expect(viewer.figure("Shader")).to_have_text("5.00 ms")
    viewer.tab("Timeline")
    assert list(viewer.blocks_at(0.5)) == ["forward", "delegate_0", "Compute", "Submit", "Shader"]


def test_the_arena(viewer, timed):
    viewer.open(timed.program)
    viewer.tab("Arena")
    # The image waits for the skip connection, while each call reads one value and writes one.
    expect(viewer.page.get_by_role("tabpanel")).to_contain_text(f"uses {3 * X.nbytes} B")
    blocks = viewer.blocks_at(3.5 / len(CALLS))
    assert set(blocks) == {"image", "mm_2", "tanh_3"}
    assert "steps 0 to 6" in blocks["image"][1]
    viewer.page.mouse.click(*blocks["tanh_3"][0])
    expect(viewer.selected).to_have_text("tanh_3")


def test_the_parts_of_the_file_add_up(viewer, timed):
    def sizes(parts):
        titles = [cell.get_attribute("title") for cell in parts.locator(".amount[title]").all()]
        return [int(re.sub(r"\D", "", title)) for title in titles]

    viewer.open(timed.program)
    viewer.tab("File")
    outermost = sizes(viewer.page.locator(".tree > .part, .tree > details > .part"))
    assert outermost == sorted(outermost, reverse=True)
    assert sum(outermost) == timed.program.stat().st_size
    constants = viewer.page.locator(".tree > details", has_text="constants")
    constants.locator("summary").click()
    expect(constants.locator(".list > .part")).to_have_count(4)
    weights = sorted((weight.nbytes for weight in Net().parameters()), reverse=True)
    assert sizes(constants.locator(".list")) == weights


def test_each_method_keeps_its_own_view(viewer, timed, source):
    taper("compile", source, "--method", f"net={timed.source}", "--constant", "n=3", "-o", "m.pte")
    taper("run", "m.pte", "-m", "net", "--etdump", "m.etdump")
    viewer.open("m.pte", "--etdump", "m.etdump")
    expect(viewer.selected).to_have_text("net")
    viewer.box("tanh_3").click()
    chooser = viewer.page.get_by_label("Graph", exact=True)
    assert sorted(chooser.locator("option").all_inner_texts()) == ["forward", "n", "net"]

    chooser.select_option("forward")
    expect(viewer.box("offset")).to_be_visible()
    viewer.tab("Timeline")
    expect(viewer.page.get_by_role("tabpanel")).to_contain_text("No runs")
    chooser.select_option("n")
    expect(viewer.box("output0")).to_be_visible()
    chooser.select_option("net")
    expect(viewer.selected).to_have_text("tanh_3")


def test_a_doubtful_dump_gets_a_warning(viewer):
    for name, last in [("a", torch.sin), ("b", torch.cos)]:
        model = Lambda(lambda _, x, f=last: f(sum(x.cumsum(k % 2) * k for k in range(2, 8))))
        export(model, (X,), f"{name}.pt2")
        taper("compile", f"{name}.pt2", "-o", f"{name}.pte", "--etrecord", f"{name}.etrecord")
    taper("run", "b.pte", "--etdump", "b.etdump")
    viewer.open("--etrecord", "a.etrecord", "--etdump", "b.etdump")
    expect(viewer.page.get_by_role("alert")).to_contain_text("b.etdump may be from another program")


def test_a_fused_node_says_so(viewer):
    layers = nn.Sequential(nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3))
    export(layers, (torch.ones(1, 16, 16, 16),), "m.pt2")
    taper("run", "m.pt2", "--etdump", "m.etdump")
    viewer.open("m.pt2", "--etdump", "m.etdump")
    expect(viewer.figure("relu")).to_have_text("fused")
    viewer.box("relu").click()
    assert "convolution" in viewer.facts()["kernel"]


SHARED = nn.Tanh()


class Caller(nn.Module):
    def forward(self, x):
        return SHARED(x.sin()).cos()


def test_a_global_module_is_drawn_in_its_caller(viewer):
    export(nn.Sequential(Caller(), Caller()), (X,), "m.pt2", strict=True)
    viewer.open("m.pt2")
    assert viewer.column("Module") == ["0"] * 3 + ["1"] * 3
    assert is_within(viewer.place("tanh_1"), viewer.place("1"))


def test_many_inputs_become_one_box(viewer):
    export(Lambda(lambda _, *xs: torch.cat(xs)), tuple(X.clone() for _ in range(20)), "m.pt2")
    viewer.open("m.pt2")
    expect(viewer.drawing.locator(".card")).to_have_count(3)
    viewer.go_to("inputs_17")
    assert is_within(viewer.place("inputs_17"), viewer.place("inputs"))


def test_the_theme_follows_the_system_until_it_is_switched(viewer, timed):
    viewer.page.emulate_media(color_scheme="dark")
    viewer.open(timed.program)
    expect(viewer.page.locator("html")).to_have_css("color-scheme", "dark")
    viewer.press("Light or dark")
    expect(viewer.page.locator("html")).to_have_css("color-scheme", "light")


def test_names_and_source_stay_text(viewer):
    markup = "</script><!--<script><img src=x onerror=alert(1)>&amp;'${x}{data}\u2028é"
    line = f'return x.sin().cos() if """{markup[:-2]}""" else x'
    file = Path("<i>&lt;.py").resolve()
    file.write_text(f"def function(self, x):\n    {line}\n")
    body = {"forward": runpy.run_path(str(file))["function"]}
    # Export takes a function's lines only if it is called `forward`.
    body["forward"].__code__ = body["forward"].__code__.replace(co_name="forward")
    export(nn.Sequential(type("Inner", (nn.Module,), body)()), (X,), "plain.pt2")

    def rename(graph):
        for node in graph["nodes"]:
            node["metadata"]["nn_module_stack"] = f"key,{module},Inner"

    module = markup.replace(";", "")
    source = edited("plain.pt2", rename)
    taper("compile", "plain.pt2", "--method", f"<b>={source}", "-o", "<u>.pte")
    taper("run", "<u>.pte", "-m", "<b>", "--etdump", "m.etdump")
    viewer.open("<u>.pte", "--etdump", "m.etdump", "--run_name", markup, "--html", "m.html")

    assert viewer.page.locator("h1").text_content() == markup
    assert viewer.selected.text_content() == "<b>"
    assert viewer.column("Module") == [module] * 2
    viewer.go_to("onerror sin_0")
    assert viewer.details.get_by_label("Source").locator("code").text_content() == line
    expect(viewer.details.get_by_label("Source")).to_contain_text("<i>&lt;.py:2")
    expect(viewer.box(module)).to_be_visible()
    for tab in viewer.page.get_by_role("tab").all():
        tab.click()
        expect(viewer.page.locator("img, b, i, u")).to_have_count(0)
    expect(viewer.page.get_by_role("tabpanel")).to_contain_text("<u>.pte")
    expect(viewer.page.locator("script")).to_have_count(3)


def test_a_name_that_is_not_utf8(viewer, timed):
    viewer.open(timed.with_head_called(b"a\xff\xc3b", Path("bad.pte")))
    assert viewer.column("Module")[-1] == "a\ufffd\ufffdb".ljust(len(HEAD), "_")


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


@pytest.mark.parametrize("has_modules", [True, False])
def test_ten_thousand_nodes(viewer, has_modules):
    def lengthen(graph):
        """Repeats the only call, as exporting so many would take a minute. All read the input."""
        names = ["x", *(f"n{k}" for k in range(9_999)), "add"]
        graph["nodes"] = json.loads(json.dumps(graph["nodes"] * 10_000))
        for k, node in enumerate(graph["nodes"]):
            node["name"] = node["outputs"][0]["as_tensor"]["name"] = names[k + 1]
            node["inputs"][0]["arg"]["as_tensor"]["name"] = names[k]
            graph["tensor_values"][names[k + 1]] = graph["tensor_values"]["x"]
            if has_modules:
                node["metadata"]["nn_module_stack"] = f"key,layers.{k // 200}.part{k // 20},Part"

    class Twice(nn.Module):
        def forward(self, x):
            return x + x

    viewer.open(edited(export(Twice(), (X,), "short.pt2"), lengthen))
    assert viewer.facts()["Nodes"] == "10,000"
    viewer.go_to("n7654")
    expect(viewer.box("n7654")).to_be_in_viewport(ratio=1)
    assert viewer.place("n7653")["y"] < viewer.place("n7654")["y"] < viewer.place("n7655")["y"]
    viewer.page.keyboard.press("Escape")

    rows = viewer.page.locator("tbody tr")
    first_rows = rows.count()
    rows.last.scroll_into_view_if_needed()
    expect(rows.nth(first_rows)).to_contain_text(f"n{first_rows}")
    viewer.press("Expand all")
    expect(viewer.box("n0")).to_be_in_viewport()
    expect(viewer.drawing.locator(".card .toggle")).to_have_count(0)
    assert viewer.drawing.locator(".card").count() < 200
