"""The page of `taper inspect` as a whole: its methods, warnings and themes, and hostile text."""

import runpy
from pathlib import Path

import pytest
import torch
from harness import export, taper
from inspect_page import dump_of, edited, event
from playwright.sync_api import expect
from timed_program import HEAD
from torch import nn

pytestmark = pytest.mark.xdist_group("timed")

X = torch.ones(2, 4)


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


def test_a_doubtful_dump_gets_a_warning(viewer, timed):
    """The program has four linear layers."""
    taper("compile", timed.source, "--backend", "xnnpack", "-o", "net.pte")
    events = [
        event(0, 1, label="Fully Connected (NC, F32) GEMM #1"),
        event(0, 2, "DELEGATE_CALL"),
        event(0, 2, "Method::execute", instruction=-1),
    ]
    viewer.open("net.pte", "--etdump", dump_of(events))
    expect(viewer.page.get_by_role("alert")).to_contain_text("dump.bin may be from another program")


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
