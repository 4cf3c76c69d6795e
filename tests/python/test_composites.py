"""A .pte says which of its calls stand for one kernel."""

from pathlib import Path

import fused_cases
import numpy as np
import torch
import torch.nn.functional as F
from harness import Lambda, export, failure, kernels_in, patched, run, taper


def kernels_of(model, file):
    return kernels_in(model.check(file, "--profile")["profile"])


def test_our_program_runs_the_fused_kernels_of_its_archive(exported):
    model = exported(fused_cases.one_of_each_fused_kernel)
    kernels = kernels_of(model, model.ours)
    assert kernels == kernels_of(model, model.source)
    for name in ("grid sample", "roi align", "resize", "fft", "embedding bag", "quickselect"):
        assert any(name in kernel for kernel in kernels), name


def test_a_composite_of_an_unknown_name_runs_as_its_calls(exported, tmp_path):
    model = exported(fused_cases.one_of_each_fused_kernel)
    later = tmp_path / "later.pte"
    later.write_bytes(patched(model.ours, b"grid_sample\0", b"grid_simple\0"))
    assert not any("grid sample" in kernel for kernel in kernels_of(model, later))


def test_an_embedding_bag_refuses_bad_offsets_and_indices():
    bag = Lambda(
        lambda m, ids, starts: F.embedding_bag(ids, m.table, starts), table=torch.ones(3, 2)
    )
    export(bag, (torch.arange(3), torch.arange(2)), "bag.pt2")
    taper("compile", "bag.pt2", "-o", "bag.pte")
    for ids, starts, message in (
        ([0, 1, 2], [0, 4], "offset 1 of an embedding bag is 4"),
        ([0, 1, 2], [1, 2], "offset 0 of an embedding bag is 1"),
        ([0, 3, 2], [0, 2], "index 3 is out of range"),
    ):
        np.savez("call.npz", ids, starts)
        assert message in failure("run", "bag.pte", "-i", "call.npz")


def test_the_end_of_a_running_sum_keeps_its_precision():
    x = torch.tensor([1e8, 1, 1, -1e8])
    source = export(Lambda(lambda _, x: x.cumsum(0)[-1:]), (x,), "m.pt2")
    assert run(source, [(x,)], Path())[0][0][0] == 2
