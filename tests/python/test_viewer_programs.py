"""The page of `taper inspect` tells the truth about delegates, checks, branches and state."""

import copy
import json
import re

import numpy as np
import pytest
import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from harness import export, taper
from inspect_page import is_within, milliseconds
from playwright.sync_api import expect
from torch import nn

pytestmark = pytest.mark.xdist_group("viewer_programs")

WIDTH = 256
LINEARS = [f"layer.{k}.{name}" for k in range(3) for name in ["up", "down"]]


class Layer(nn.Module):
    """XNNPACK has no layer norm, so each layer is a delegate."""

    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x):
        return self.norm(self.down(self.up(x).relu()))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Sequential(Layer(), Layer(), Layer())

    def forward(self, x):
        return self.layer(x)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """The folder of `m.pt2`, and of `ours.pte`, which is compiled for XNNPACK."""
    folder = tmp_path_factory.mktemp("encoder")
    export(Encoder(), (torch.randn(64, WIDTH),), folder / "m.pt2")
    taper("compile", folder / "m.pt2", "--backend", "xnnpack", "-o", folder / "ours.pte")
    return folder


@pytest.fixture(params=["ours.pte", "theirs.pte"])
def delegated(request, encoder):
    program = encoder / request.param
    if not program.exists():
        exported = torch.export.load(encoder / "m.pt2")
        edge = exir.to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
        program.write_bytes(edge.to_executorch().buffer)
    return program


def test_layers_in_delegates_have_the_times_of_the_profile(viewer, delegated):
    flags = ["--profile", "--json", "--repeat", 20, "--etdump", "m.etdump"]
    report = json.loads(taper("run", delegated, *flags).stdout)
    viewer.open(delegated, "--etdump", "m.etdump")
    rows = viewer.rows()
    linears = [name for name in rows if name.startswith("FullyConnected")]
    profiled = sorted(report["profile"], key=lambda row: -row["ms"])
    heaviest = [row for row in profiled if row["flops"] >= 2 * 64 * WIDTH * 4 * WIDTH]
    assert len(linears) == len(heaviest) == len(LINEARS)
    assert [milliseconds(rows[name]["Time"]) for name in linears] == [r["ms"] for r in heaviest]
    assert milliseconds(viewer.column("Time")[0]) == profiled[0]["ms"]

    viewer.tab("Operators")
    shares = {name: row["Share"] for name, row in viewer.rows().items()}
    share = 100 * sum(row["ms"] for row in heaviest) / report["profile_ms"]
    assert float(shares["xnnpack.FullyConnected"].rstrip("%")) == pytest.approx(share, abs=0.06)
    footnote = viewer.page.locator(".footnote").inner_text()
    in_nodes, between, call = map(milliseconds, re.findall(r"[\d.]+ [µm]s", footnote))
    assert call == report["profile_ms"]
    assert in_nodes.expected + between.expected == pytest.approx(call.expected, rel=0.011)


def test_a_delegate_opens_to_its_operators(viewer, encoder):
    viewer.open(encoder / "ours.pte")
    viewer.press("Collapse all")
    viewer.press("Expand layer")
    viewer.press("Expand layer.1")
    delegate = viewer.box("XnnpackBackend")
    assert is_within(viewer.place("XnnpackBackend"), viewer.place("layer.1"))
    delegate.dblclick()
    linears = delegate.locator(".card", has_text="FullyConnected")
    expect(linears.locator(".title")).to_have_text(["FullyConnected"] * 2)
    linears.last.click()
    assert viewer.facts()["module"] == "layer.1.down"
    source = viewer.details.get_by_label("Source")
    expect(source).to_contain_text(f"programs.py:{Layer.forward.__code__.co_firstlineno + 1}")
    expect(source).to_contain_text("self.norm(self.down(")
    expect(viewer.details.get_by_label("Operands")).to_contain_text("layer.1.down.weight")


def test_weights_in_delegates_have_their_names(viewer, encoder):
    wanted = {f"{linear}.{part}" for linear in LINEARS for part in ["weight", "bias"]}
    viewer.open(encoder / "ours.pte")
    viewer.tab("Tensors")
    assert {name for name in viewer.column("Tensor") if re.search("up|down", name)} == wanted
    viewer.tab("File")
    closed = viewer.page.locator(".tree :is(details:not([open]) > summary, .more):visible")
    while closed.count() > 0:
        closed.first.click()
        viewer.page.evaluate("new Promise(requestAnimationFrame)")
    parts = viewer.page.locator(".tree .name").all_inner_texts()
    assert wanted <= set(parts)
    assert not any(re.search("[0-9a-f]{16}", part) for part in parts)

    viewer.search("down.weight")
    viewer.tab("Nodes")
    assert viewer.column("Module") == LINEARS[1::2]


@pytest.fixture(scope="module")
def convolutions(tmp_path_factory):
    """The folder of `m.pt2`, and of `changed.pt2`, where a weight of module 2 differs."""
    folder = tmp_path_factory.mktemp("convolutions")
    torch.manual_seed(0)
    first, second, third = (nn.Conv2d(4, 4, 3, padding=1) for _ in range(3))
    model = nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), third)
    changed = copy.deepcopy(model)
    changed[2].weight.data[1, 2, 0, 0] += 0.5
    for name, module in [("m", model), ("changed", changed)]:
        export(module, (torch.randn(1, 4, 8, 8),), folder / f"{name}.pt2")
    return folder


@pytest.mark.parametrize("backend", ["xnnpack", "vulkan"])
def test_the_page_opens_at_a_changed_weight_in_a_delegate(viewer, convolutions, backend):
    taper("compile", convolutions / "m.pt2", "--backend", backend, "-o", "m.pte")
    changed = convolutions / "changed.pt2"
    taper("check", "m.pte", "--against", changed, "--etdump", "errors", status=1)
    viewer.open("m.pte", "--etdump", "errors")
    name = viewer.selected.inner_text()
    assert name.lower().startswith("conv")
    assert viewer.facts()["module"] == "2"
    expect(viewer.box(name)).to_be_in_viewport(ratio=1)
    assert viewer.is_red(name)
    expect(viewer.drawing.locator(".card.wrong")).to_have_count(1)
    expect(viewer.verdict).to_contain_text("Check failed")


def test_the_page_opens_at_the_method_that_is_wrong(viewer, convolutions):
    right, changed = convolutions / "m.pt2", convolutions / "changed.pt2"
    taper("compile", right, "--method", f"second={changed}", "-o", "m.pte")
    taper("check", "m.pte", "-m", "forward", "--against", right, "--etdump", "first")
    taper("check", "m.pte", "-m", "second", "--against", right, "--etdump", "second", status=1)
    viewer.open("m.pte", "--etdump", "first", "--etdump", "second")
    menu = viewer.page.get_by_label("Graph", exact=True)
    expect(menu).to_have_value("second (wrong)")
    assert viewer.facts()["module"] == "2"

    menu.select_option("forward")
    expect(viewer.verdict).to_contain_text("Check failed in another method")
    viewer.press("Show second")
    expect(menu).to_have_value("second (wrong)")


def test_a_check_that_passed_says_so(viewer, convolutions):
    taper("check", convolutions / "m.pt2", "--etdump", "errors")
    viewer.open(convolutions / "m.pt2", "--etdump", "errors")
    expect(viewer.verdict).to_contain_text("Check passed")
    viewer.press("Error")
    assert not viewer.is_red("conv2d")


def test_a_failed_check_that_marks_no_node_is_not_green(viewer, convolutions):
    np.savez("wanted.npz", np.zeros((1, 4, 8, 8), np.float32))
    source = convolutions / "m.pt2"
    flags = ["--expect", "wanted.npz", "--etdump", "errors", "--json"]
    assert json.loads(taper("check", source, *flags, status=1).stdout)["methods"][0]["faults"] == []
    viewer.open(source, "--etdump", "errors")
    expect(viewer.verdict).to_contain_text("Check failed")
    expect(viewer.verdict.locator("p")).not_to_be_empty()
    errors = {name: row["Error"] for name, row in viewer.rows().items()}
    assert float(errors["conv2d"]) < 1e-5
    assert all(viewer.is_red(name) for name, error in errors.items() if error)


def test_an_infinite_error_says_so(viewer, convolutions):
    broken = torch.export.load(convolutions / "m.pt2")
    broken.state_dict["2.weight"].data[0, 0, 1, 1] = torch.nan
    torch.export.save(broken, "broken.pt2")
    taper(
        "check", "broken.pt2", "--against", convolutions / "m.pt2", "--etdump", "errors", status=1
    )
    viewer.open("broken.pt2", "--etdump", "errors")
    assert (viewer.facts()["module"], viewer.facts()["Own error"]) == ("2", "inf")
    assert viewer.column("Error")[0] == "inf"


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(6))

    def forward(self, x):
        y = torch.cond(x.abs().sum() >= 0, lambda z: z.sin() + 1, lambda z: z.cos() * 2, (x,))
        self.total.add_(y.sum(0))
        return y * self.total


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    sizes = ({0: torch.export.Dim("n", min=3, max=32)},)
    export(Gate(), (torch.ones(4, 6),), folder / "m.pt2", dynamic_shapes=sizes)
    taper("compile", folder / "m.pt2", "-o", folder / "m.pte")
    return folder


@pytest.mark.parametrize("file", ["m.pt2", "m.pte"])
def test_a_branch_with_state_and_a_dynamic_size(viewer, gate, file):
    taper("run", gate / file, "--etdump", "m.etdump")
    viewer.open(gate / file, "--etdump", "m.etdump")
    expect(viewer.drawing).not_to_contain_text("higher_order")
    expect(viewer.box("cond").locator("> .title")).to_have_text("cond")
    taken, other = viewer.place("if true"), viewer.place("if false")
    assert all(is_within(body, viewer.place("cond")) for body in [taken, other])
    assert taken["y"] < other["y"] + other["height"]
    assert other["y"] < taken["y"] + taken["height"]
    expect(viewer.drawing.locator(".or")).to_have_count(1)
    expect(viewer.box("if true")).to_contain_text("sin")
    expect(viewer.box("if true")).not_to_contain_text("never ran")
    expect(viewer.figure("if false")).to_have_text("never ran")

    expect(viewer.drawing.locator(".card", has_text="sym_size")).to_have_count(0)

    viewer.go_to("total")
    writer = viewer.details.get_by_label("Written by").get_by_role("button")
    name = writer.locator(".name").inner_text()
    expect(viewer.box("total")).to_contain_text("written by")
    expect(viewer.drawing.locator(".write")).to_have_count(1)
    writer.click()
    expect(viewer.box(name)).to_contain_text("writes total")
    expect(viewer.details.get_by_label("Writes")).to_contain_text("total")

    viewer.search(" ")
    viewer.tab("Tensors")
    symbol = re.fullmatch(r"float32\[([a-z]\w*), 6\]", viewer.rows()["x"]["Type"])[1]
    expect(viewer.page.get_by_label("Legend")).to_contain_text(f"{symbol}: 3 to 32")
    viewer.go_to(f"input {symbol}x6")
    assert (viewer.selected.inner_text(), viewer.facts()[symbol]) == ("x", "3 to 32")
