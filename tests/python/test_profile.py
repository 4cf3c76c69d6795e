"""Profiles, timelines, and ETDumps as ExecuTorch's Inspector reads them."""

import inspect
import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
import torch
import torchvision
from executorch.devtools import Inspector
from harness import BUILD, Lambda, export, failure, taper
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8)

    def forward(self, x):
        return self.norm(self.conv(x)).relu()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.block, self.head = Block(), nn.Linear(8 * 6 * 6, 5)

    def forward(self, x):
        return self.head(self.block(x).flatten(1)).softmax(-1)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    source = export(Network(), (torch.randn(1, 4, 8, 8),), folder / "m.pt2")
    for backend in ("portable", "vulkan"):
        taper("compile", source, "-o", folder / backend, "--backend", backend)
    return folder


def profile(*arguments):
    return json.loads(taper("run", *arguments, "--profile", "--json").stdout)


def assert_adds_up(report):
    for rows in ("profile", "profile_by_operator", "profile_by_module"):
        times = [row["ms"] for row in report[rows]]
        assert sum(times) == pytest.approx(report["profile_ms"])
        assert times == sorted(times, reverse=True)
        assert times[-1] >= 0


@pytest.mark.parametrize("file", ["m.pt2", "portable", "vulkan"])
@pytest.mark.parametrize("device", ["cpu", "vulkan", "reference"])
def test_rows_have_lines_shapes_and_work_and_add_up_to_the_call(files, file, device):
    report = profile(files / file, "--device", device, "--repeat", "1")
    assert_adds_up(report)
    assert report["profile_ms"] == pytest.approx(report["median_ms"])

    row = max(report["profile"], key=lambda row: row["flops"])
    line = inspect.getsourcelines(Block.forward)[1] + 1
    assert row["source"].endswith(f":{line} in block.conv:  return self.norm(self.conv(x)).relu()")
    assert row["shapes"] == "[1,4,8,8] [8,4,3,3] → [1,8,6,6]"
    assert row["engine"] == device
    assert row["flops"] == 2 * (8 * 6 * 6) * (4 * 3 * 3)
    least = 4 * (4 * 8 * 8 + 8 * 4 * 3 * 3 + 8 + 8 * 6 * 6)
    # The reference engine fuses nothing, so it writes and reads again what is between its kernels.
    assert row["bytes"] >= least if device == "reference" else row["bytes"] == least
    assert {"block.conv", "head"} <= {row["name"] for row in report["profile_by_module"]}


def test_the_tables_name_fused_nodes(files, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")  # A pipe gets everything nevertheless.
    tables = taper("run", files / "portable", "--profile").stdout
    for text in ("conv2d+batch_norm+relu", "GFLOP/s", "GB/s", "aten.linear.default", "100.0%"):
        assert text in tables


def test_a_narrow_terminal_keeps_the_source_lines(files, monkeypatch):
    monkeypatch.setenv("COLUMNS", "90")
    screen, terminal = pty.openpty()
    subprocess.run(
        [BUILD / "taper", "run", files / "portable", "--profile"], stdout=terminal, check=True
    )
    lines = os.read(screen, 1 << 16).decode().splitlines()
    assert max(len(line) for line in lines if "%" in line or ".py" in line) <= 90
    (row,) = [k for k, line in enumerate(lines) if "conv2d+batch_norm+relu" in line]
    assert lines[row + 1].endswith("in block.conv:  return self.norm(self.conv(x)).relu()")


def test_the_passes_of_a_loop_are_one_row():
    def f(m, x):
        return m.cell(x)[0]

    export(Lambda(f, cell=nn.RNN(8, 16)), (torch.randn(50, 1, 8),), "m.pt2")
    report = profile("m.pt2")
    assert_adds_up(report)
    assert len(report["profile"]) < 20
    assert max(row["flops"] for row in report["profile"]) == 50 * 2 * (8 + 16) * 16


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_trace_nests_kernels_in_modules_in_calls(files, device):
    taper("run", files / "portable", "--trace", "t.json", "--repeat", "3", "--device", device)
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    times = [event["ts"] for event in events]
    assert times == sorted(times)
    stack, convolutions = [], []
    for event in events:
        if event["ph"] == "E":
            stack.pop()
        elif event["ph"] == "B":
            if event["cat"] == "kernel" and "conv" in event["name"]:
                convolutions.append(list(stack))
            stack.append(event["name"])
    assert stack == []
    assert convolutions == [["forward", "block", "block.conv"]] * 3


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    path = tmp_path_factory.mktemp("resnet") / "resnet.pt2"
    return export(torchvision.models.resnet18(), (torch.randn(1, 3, 224, 224),), path)


@pytest.mark.xdist_group("resnet")
@pytest.mark.parametrize("backend", ["portable", "vulkan"])
def test_the_inspector_gives_most_of_resnet_18s_time_a_source_line(resnet, backend):
    taper("compile", resnet, "-o", "m.pte", "--etrecord", "m.etrecord", "--backend", backend)
    taper("run", "m.pte", "--etdump", "m.etdump", "--repeat", "3", "--device", "cpu")
    (events,) = [
        block.events
        for block in Inspector("m.etdump", etrecord="m.etrecord").event_blocks
        if block.name == "Execute"
    ]
    (call,) = [event for event in events if event.name == "Method::execute"]
    assert len(call.perf_data.raw) == 3

    # A kernel's event lies within its instruction's, and a delegate's holds many lines.
    leaves = [e for e in events if e.name.startswith("native_call_") or e.is_delegated_op]
    placed = [
        event
        for event in leaves
        if any('resnet.py", line' in trace for trace in event.stack_traces.values())
    ]
    assert 0.9 <= sum(event.perf_data.avg for event in placed) / call.perf_data.avg <= 1
    slowest = max(placed, key=lambda event: event.perf_data.avg)
    assert any("conv" in op for op in slowest.op_types)


def test_a_record_takes_the_dump_of_a_program_whose_views_vary():
    module, rows = Lambda(lambda _, x: x.sin().reshape(-1, 2).cos()), torch.export.Dim("n", max=9)
    source = export(module, (torch.randn(3, 4),), "m.pt2", dynamic_shapes=(({0: rows},),))
    taper("compile", source, "-o", "m.pte", "--etrecord", "m.etrecord")
    taper("run", "m.pte", "--etdump", "m.etdump")
    done = taper("inspect", "--etrecord", "m.etrecord", "--etdump", "m.etdump", "--json")
    assert done.stderr == ""
    events = Inspector("m.etdump", etrecord="m.etrecord").event_blocks[-1].events
    assert any("view_copy" in op for event in events for op in event.op_types)


def test_no_record_replaces_an_input_or_is_lost_after_the_run(files):
    program = files / "portable"
    before = program.read_bytes()
    for flag in ("--etdump", "--trace"):
        assert flag in failure("run", program, flag, program)
        assert "missing" in failure("run", program, flag, "missing/out", "-o", "out")
    assert "--trace" in failure("run", program, "--etdump", "same", "--trace", "same")
    assert program.read_bytes() == before
    assert list(Path().iterdir()) == []
