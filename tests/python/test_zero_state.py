"""State that starts as zeros is not stored, and starts at zero on both runtimes all the same."""

from pathlib import Path

import numpy as np
import pytest
import torch
from harness import Lambda, export, patched, run, taper

X = (torch.ones(2),)
SHAPE = (512, 1024)


def accumulator(**buffers):
    """Adds its input to a corner of each buffer, and returns the sums of all their elements."""

    def forward(m, x):
        for buffer in m.buffers():
            buffer[0, :2] += x
        return torch.stack([buffer.sum() for buffer in m.buffers()])

    return Lambda(forward, **buffers)


def on_taper(program, calls, *flags):
    return [outputs[0].tolist() for outputs in run(program, [X] * calls, Path(), *flags)[0]]


@pytest.mark.parametrize("backend", ["portable", "xnnpack", "vulkan", "openvino"])
def test_it_is_not_stored(backend):
    module = accumulator(cache=torch.zeros(SHAPE).T, ones=torch.ones(2, 64))
    taper("compile", export(module, X, "m.pt2"), "-o", "m.pte", "--backend", backend)
    assert Path("m.pte").stat().st_size < 100_000
    assert on_taper("m.pte", 2, "--device", "cpu") == [[2, 130], [4, 132]]


@pytest.mark.parametrize("backend", ["portable", "xnnpack"])
def test_executorch_zeroes_it_once_in_dirty_memory(executorch_app, backend):
    module = accumulator(cache=torch.zeros(SHAPE), ones=torch.ones(2, 64), tiny=torch.zeros(1, 2))
    taper("compile", export(module, X, "m.pt2"), "-o", "m.pte", "--backend", backend, "--strip")
    assert executorch_app("m.pte", "forward", "forward") == [[2, 130, 2], [4, 132, 4]]


@pytest.mark.parametrize("name", ["shared", "other"])
def test_methods_do_not_zero_what_another_wrote(executorch_app, name):
    export(accumulator(shared=torch.zeros(SHAPE), a=torch.zeros(SHAPE)), X, "a.pt2")
    export(accumulator(**{name: torch.zeros(SHAPE)}, b=torch.zeros(SHAPE)), X, "b.pt2")
    taper("compile", "a.pt2", "--method", "b=b.pt2", "-o", "m.pte")
    assert Path("m.pte").stat().st_size < 100_000
    wanted = [[2, 2], [4, 2], [6, 4]] if name == "shared" else [[2, 2], [2, 2], [4, 4]]
    assert executorch_app("m.pte", "forward", "b", "forward") == wanted
    assert executorch_app("m.pte", "b", "forward", "b") == wanted


def test_the_importer_drops_the_prologue_and_is_right_without_that():
    export(accumulator(cache=torch.zeros(SHAPE)), X, "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte", "--etrecord", "m.etrecord")
    taper("compile", "m.pte", "-o", "again.pte")
    assert taper("ops", "again.pte").stdout == taper("ops", "m.pte").stdout
    assert "cache" in taper("inspect", "m.pte", "--json").stdout
    Path("bare.pte").write_bytes(patched("m.pte", b"taper.source_info", b"other.source_info"))
    assert on_taper("bare.pte", 2) == [[2], [4]]


@pytest.mark.parametrize("last", [-0.0, 1e-45])
def test_one_set_bit_has_it_stored(last):
    cache = torch.zeros(SHAPE)
    cache[-1, -1] = last
    module = Lambda(lambda m, x: (m.cache[0, :2].add_(x), m.cache[-1].clone())[1], cache=cache)
    taper("compile", export(module, X, "m.pt2"), "-o", "m.pte")
    row = run("m.pte", [X], Path())[0][0][0]
    assert row.tobytes() == np.array([0] * (SHAPE[1] - 1) + [last], np.float32).tobytes()
