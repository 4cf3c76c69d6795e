"""`taper inspect --tensorboard`, in TensorBoard's own reader, server and page."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from harness import Lambda, export, failure, taper
from playwright.sync_api import expect
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from timed_program import CALLS, HEAD, PACE, with_dump

pytestmark = pytest.mark.xdist_group("timed")


def written(*arguments, name="run"):
    """The run as TensorBoard reads it, which verifies the checksums."""
    taper("inspect", *arguments, "--tensorboard", "logs", "--run_name", name)
    return EventAccumulator(f"logs/{name}").Reload()


def nodes_of(run):
    nodes = {node.name: node for node in run.Graph().node}
    assert len(nodes) == len(run.Graph().node)
    assert {name.partition(":")[0] for node in nodes.values() for name in node.input} <= set(nodes)
    return nodes


def stats_of(run):
    devices = run.RunMetadata("mean").step_stats.dev_stats
    return {stats.node_name: stats for device in devices for stats in device.node_stats}


def scoped(call):
    return f"{call.module}.{call.name}".strip(".").replace(".", "/")


def shapes_of(node):
    return [[dim.size for dim in shape.dim] for shape in node.attr["_output_shapes"].list.shape]


def test_the_graph(timed):
    nodes = nodes_of(written(*timed.arguments))
    calls = {name: node.op for name, node in nodes.items() if node.op.startswith("aten")}
    assert calls == {scoped(call): call.operator for call in CALLS}
    assert nodes["add_6"].input == ["blocks/2/tanh_5", "image"]
    assert nodes["add_6"].attr["arguments.alpha"].s == b"1"
    assert b"timed_program.py:" in nodes["add_6"].attr["source"].s
    head = nodes[f"{HEAD}/mm_7"]
    assert sorted(nodes[name].op for name in head.input) == ["Const", "aten::add.out"]
    assert shapes_of(head) == [[2, 3]]


def test_the_times(timed):
    run = written(*timed.arguments)
    micros = {name: stats.all_end_rel_micros for name, stats in stats_of(run).items()}
    assert micros == {scoped(call): round(1000 * call.typical_ms) for call in CALLS}
    calls = run.Scalars("call_ms/forward")
    assert [call.step for call in calls] == list(range(len(PACE)))
    assert [call.value for call in calls] == pytest.approx(sum(call.times for call in CALLS))


def test_dynamic_shapes_and_several_results(tmp_path):
    module = Lambda(lambda _, x: x.topk(2)[1])
    sizes = {"inputs": ({0: torch.export.Dim("n", max=8)},)}
    source = export(module, (torch.ones(3, 5),), tmp_path / "max.pt2", dynamic_shapes=sizes)
    taper("compile", source, "-o", "max.pte")
    for file in [source, "max.pte"]:
        nodes = nodes_of(written(file)).values()
        assert [shapes_of(node) for node in nodes if node.op == "Input"] == [[[-1, 5]]]
        assert any(name.endswith(":1") for node in nodes for name in node.input)


def test_methods_and_delegates_are_scopes(timed, source):
    methods = [timed.source, "--method", f"scale={source}"]
    taper("compile", *methods, "--backend", "vulkan", "-o", "both.pte")
    nodes = nodes_of(written("both.pte"))
    assert {name.partition("/")[0] for name in nodes} == {"forward", "scale"}
    [delegate] = [n for n in nodes if n.startswith("forward") and nodes[n].op == "VulkanBackend"]
    inside = [name for name, node in nodes.items() if "tanh" in node.op]
    assert [name.rpartition("/")[0] for name in inside] == [
        f"{delegate}/blocks/{k}" for k in range(3)
    ]


def test_a_record(timed):
    run = written("--etrecord", timed.record, "--etdump", timed.dump)
    assert stats_of(run)
    assert set(stats_of(run)) <= set(nodes_of(run))


def test_names_cannot_open_scopes_or_spoil_the_file(timed, tmp_path):
    program = timed.with_head_called(b"^a/b:1\n\xff", tmp_path / "hostile.pte")
    run = written(*with_dump(program))
    name = r"_a_b_1\n\xff" + 17 * "_" + "/mm_7"
    assert name in nodes_of(run)
    assert name in stats_of(run)


def test_a_run_replaces_only_our_earlier_one(timed):
    written(*timed.arguments, name="other")
    written(*timed.arguments)
    Path("logs/run/notes.txt").write_text("mine")
    assert written(timed.program).Tags()["run_metadata"] == []
    assert Path("logs/run/notes.txt").read_text() == "mine"
    assert stats_of(EventAccumulator("logs/other").Reload())
    assert [path.name for path in Path().iterdir()] == ["logs"]


def test_the_default_name_is_the_model_and_the_time(timed):
    done = taper("inspect", timed.program, "--tensorboard", "new/logs")
    [run] = Path("new/logs").iterdir()
    assert re.fullmatch(r"net\W?_?\d{4}.*", run.name)
    assert str(run) in done.stdout


@pytest.mark.parametrize("name", ["..", "a/../../b", "{folder}/b", "."])
def test_a_run_stays_inside_the_folder(timed, tmp_path, name):
    flags = ["--tensorboard", "logs", "--run_name", name.format(folder=tmp_path)]
    assert "would not be inside logs" in failure("inspect", timed.program, *flags)
    assert list(tmp_path.iterdir()) == []


def test_a_file_is_not_a_folder(timed):
    Path("logs").write_text("mine")
    assert "cannot make the folder" in failure("inspect", timed.program, "--tensorboard", "logs")
    assert Path("logs").read_text() == "mine"


@contextmanager
def tensorboard(folder):
    """Gives the server's address."""
    flags = ["--logdir", folder, "--host", "127.0.0.1", "--port", "0"]
    command = [sys.executable, "-m", "tensorboard.main", *flags]
    environment = os.environ | {"TMPDIR": str(Path.cwd())}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            said = ""
            while not (address := re.search(r"http://127\S+", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield address[0]
        finally:
            server.terminate()


def test_the_page_shows_the_graph_and_its_times(timed, page):
    def node(name):
        return page.locator(f'g.node[data-name="{name}"] > .nodeshape')

    def assert_shows(name, milliseconds):
        # A scope of one node has that node's time, so the card must have the name too.
        card = page.locator("tf-node-info", has_text=name).locator(".node-stats")
        shown = re.compile(rf"Compute Time\s*{milliseconds:.3g}0* ms")
        # TensorBoard drops a click that comes while it draws, and gives no sign when it is done.
        for _ in range(60):
            node(name).dispatch_event("click")
            page.wait_for_timeout(500)
            if any(map(shown.search, card.all_text_contents())):
                break
        expect(card).to_have_text(shown)

    written(*timed.arguments, name="first try")
    with tensorboard("logs") as address:
        page.goto(f"{address}#graphs")
        runs, tags = (page.locator("tf-graph-controls paper-dropdown-menu").nth(k) for k in [0, 1])
        expect(runs.locator("input")).to_have_value("first try", timeout=60_000)
        tags.click()
        tags.locator("paper-item", has_text="mean").click()
        page.get_by_role("radio", name="Compute time").click()
        expect(page.get_by_text("Devices included in stats")).to_be_visible(timeout=60_000)

        assert_shows(HEAD, CALLS[7].typical_ms)
        assert_shows("blocks", sum(call.typical_ms for call in CALLS[:6]))
        for scope in ["blocks", "blocks/1", "blocks/1/linear"]:
            node(scope).dispatch_event("dblclick")
        assert_shows("blocks/1/linear/mm_2", CALLS[2].typical_ms)
        expect(page.locator("tf-node-info")).to_contain_text("aten::mm.out")
