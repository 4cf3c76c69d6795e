"""The search box on the page of `taper inspect`."""

import re

import pytest
import torch
from harness import Lambda, export
from playwright.sync_api import expect
from timed_program import CALLS
from torch import nn

pytestmark = pytest.mark.xdist_group("timed")

TIMES = "\N{MULTIPLICATION SIGN}"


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


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(8, 13)

    def forward(self, x):
        return self.query(x).softmax(-1)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.fc3 = Attention(), nn.Linear(13, 8)

    def forward(self, x):
        return self.fc3(self.attention(x))


def test_what_queries_find(viewer):
    """Every shape has a 3, as do a module of each layer and the names of several nodes."""
    layers = nn.Sequential(*(Layer() for _ in range(14)))
    export(Lambda(lambda m, x: m.layer(x), layer=layers), (torch.ones(1, 3, 8),), "m.pt2")
    viewer.open("m.pt2")
    modules = {name: row["Module"] for name, row in viewer.rows().items()}

    def within(pattern):
        return {name for name, module in modules.items() if re.fullmatch(pattern, module)}

    attention, queries = within(r".*attention.*"), within(r".*query")
    third = within(r"layer\.3\.attention.*")
    line = Attention.forward.__code__.co_firstlineno + 1
    shapes = [
        "[1, 3, 13]",
        TIMES.join(["1", "3", "13"]),
        "1x3x13",
        "[1,3,13]",
        "1 x 3 x 13",
        "(1, 3, 13)",
        "1, 3, 13",
    ]
    wanted = [
        (third, ["layer 3 attention", "layer.3.attention", "layer[3].attention"]),
        (third, ["\u200b Layer\u00a0 3\tattention ", "attention layer 3"]),
        (attention, [*shapes, "float32[1, 3, 13]", "torch.Size([1, 3, 13])"]),
        (attention, [f"test_viewer_search.py:{line} 1x3x13"]),
        (attention, [f'File "{__file__}", line {line}, in forward']),
        (queries, ["query.weight", f"13{TIMES}8", "query linear"]),
        (attention - queries, ["softmax", "torch.ops.aten.softmax", "aten::softmax"]),
        (within(r".*fc3"), ["return  self.fc3( self.attention(x) )"]),
        (within(r"layer\.1\..*"), ["layer 1"]),
        (within(r"layer\.13\..*query"), ["%layer.13.attention.query.weight"]),
        (
            set(),
            ["layer 14", "[1, 3]", "int64[1, 3, 13]", "(((", "a[b\\", f"search.py:{line // 10}"],
        ),
    ]
    assert (len(third), len(queries), len(attention)) == (2, 14, 28)
    for nodes, texts in wanted:
        for text in texts:
            viewer.search(text)
            assert set(viewer.column("Node")) == nodes, text

    viewer.search("query.weight")
    viewer.tab("Tensors")
    assert viewer.column("Tensor") == [f"layer.{k}.attention.query.weight" for k in range(14)]
