"""The drawing of the graph on the page of `taper inspect`."""

import json
from itertools import pairwise

import pytest
import torch
from harness import Lambda, export, taper
from inspect_page import edited, is_within, milliseconds, typical_ms
from playwright.sync_api import expect
from timed_program import CALLS
from torch import nn

pytestmark = pytest.mark.xdist_group("timed")

X = torch.ones(2, 4)
NAMES = [call.name for call in CALLS]
FASTEST_FIRST = [call.name for call in sorted(CALLS, key=lambda call: call.typical_ms)]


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
    assert milliseconds(viewer.figure("blocks.1").text_content()) == typical_ms(*CALLS[2:4])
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
    assert milliseconds(viewer.figure("mm_2").text_content()) == typical_ms(CALLS[2])
    expect(viewer.page.get_by_label("Legend")).to_contain_text("7.00 ms")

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

    assert list(filter(viewer.is_red, NAMES)) == ["mm_2"]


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
    viewer.search("layers 7 2x4")
    expect(viewer.page.get_by_label("Matches")).to_have_text(f"{200 * has_modules} found")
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
