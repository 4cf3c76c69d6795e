"""The details and the tabs on the page of `taper inspect`."""

import re
from pathlib import Path

import pytest
import torch
from harness import ROOT, Lambda, export, patched, taper
from inspect_page import dump_of, event, is_within, milliseconds, typical_ms
from playwright.sync_api import expect
from timed_program import CALLS, Net

pytestmark = pytest.mark.xdist_group("timed")

X = torch.ones(2, 4)
FASTEST_FIRST = [call.name for call in sorted(CALLS, key=lambda call: call.typical_ms)]


def test_the_overview_names_the_slowest_line(viewer, timed):
    viewer.open(*timed.arguments, "--run_name", "first try")
    expect(viewer.page).to_have_title("first try · taper")
    facts = viewer.facts()
    assert (milliseconds(facts["Time per call"]), facts["Nodes"]) == (typical_ms(*CALLS), "8")

    slowest = viewer.details.get_by_label("Slowest lines").get_by_role("button").first
    expect(slowest).to_contain_text("return torch.tanh(self.linear(x))")
    expect(slowest).to_contain_text(f"{typical_ms(*CALLS[:6]) / typical_ms(*CALLS):.1%}")
    slowest.click()
    expect(viewer.drawing.locator(".card.selected")).to_have_count(6)
    viewer.page.keyboard.press("Escape")
    expect(viewer.selected).to_have_text("forward")


def test_the_panel_of_a_node(viewer, timed):
    viewer.open(*timed.arguments)
    viewer.box("mm_2").click()
    facts, times = viewer.facts(), CALLS[2].times
    shown = [milliseconds(facts[name]) for name in ["min", "Time", "max"]]
    assert shown == [times.min(), CALLS[2].typical_ms, times.max()]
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
    assert milliseconds(viewer.facts()["Time"]) == typical_ms(*CALLS[4:6])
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
    events = [
        event(0, 2, label="Pack"),
        event(3, 9, label="Submit"),
        event(2, 10, label="Compute"),
        event(5000, 5005, label="Shader"),
        event(0, 10, "DELEGATE_CALL"),
        event(0, 10, "Method::execute", instruction=-1),
    ]
    taper("compile", timed.source, "--backend", "vulkan", "-o", program := Path("net.pte"))
    program.write_bytes(patched(program, b"VulkanBackend", b"OpaqueBackend"))

    viewer.open(program, "--etdump", dump_of(events))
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


def test_tensors_show_their_true_values(viewer):
    inf, nan, big = float("inf"), float("nan"), 2**53 + 1
    constants = {
        "floor": (torch.full((2,), -inf), ["-inf", "-inf", "-inf", "2 of 2 infinite"]),
        "unknown": (torch.full((2,), nan), ["NaN", "NaN", "NaN", "2 of 2 NaN"]),
        "mask": (torch.tensor([0, -inf, 0]), ["-inf", "-inf", "0", "1 of 3 infinite"]),
        "both": (torch.tensor([inf, -inf]), ["-inf", "NaN", "inf", "2 of 2 infinite"]),
        "holed": (torch.tensor([nan, 1, 2]), ["1", "1.5", "2", "1 of 3 NaN"]),
        "token": (torch.tensor([50256]), ["50,256", "50,256", "50,256", ""]),
        "ids": (torch.tensor([-big, big]), [f"{-big:,}", "0", f"{big:,}", ""]),
        "flags": (torch.tensor([True, False]), ["False", "0.5", "True", "1 of 2 True"]),
        "nearly": (torch.tensor([0.1, 0.9999]), ["0.1", "0.550", "1.00", ""]),
        "vast": (
            torch.tensor([1e308, 1.5e308], dtype=torch.float64),
            ["1e+308", "1.25e+308", "1.5e+308", ""],
        ),
        "wide": (torch.tensor([1, 65535], dtype=torch.uint16), ["1", "32,768", "65,535", ""]),
        "coarse": (torch.tensor([-2, 448]).to(torch.float8_e4m3fn), ["-2", "223", "448", ""]),
        "turn": (torch.tensor([1 - 2j]), ["-2", "-0.5", "1", "of real and imaginary parts"]),
        "nothing": (torch.ones(0, 3), ["", "", "", "empty"]),
    }
    tensors = {name: tensor for name, (tensor, _) in constants.items()}
    model = Lambda(lambda m, x: [x + 1, *(tensor.clone() for tensor in m.buffers())], **tensors)
    viewer.open(export(model, (X,), "m.pt2"))
    viewer.tab("Tensors")
    rows = viewer.rows()
    shown = {name: [rows[name][c] for c in ["Min", "Mean", "Max", "Notes"]] for name in constants}
    assert shown == {name: cells for name, (_, cells) in constants.items()}
    viewer.sort_by("Max")
    assert viewer.column("Tensor")[:3] == ["unknown", "both", "vast"]

    viewer.go_to("nearly")
    assert viewer.facts()["max"] == "0.9999"
    viewer.go_to("mask")
    facts = viewer.facts()
    assert (facts["min"], facts["zeros"], facts["elements"]) == ("-inf", "2", "1 of 3 infinite")
    assert "deviation" not in facts
