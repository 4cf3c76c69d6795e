"""Operators that the CPU runs as one kernel, and that a .pte spells in many calls."""

import torch
import torch.nn.functional as F
import torchvision
from harness import Case, Lambda, case
from torch import rand, randint, randn
from torch.export import Dim


def resizing_of_bytes():
    def f(x):
        return [
            F.interpolate(image, size, mode=mode, align_corners=aligned, antialias=smooth)
            for image, size, aligned in ((x, (9, 50), False), (x[:, :1, :3], (7, 5), True))
            for mode in ("bilinear", "bicubic")
            for smooth in (False, True)
        ] + [F.interpolate(x, scale_factor=0.7, mode="bilinear")]

    return case(f, randint(256, (1, 3, 37, 29), dtype=torch.uint8), executorch_compiles=False)


def a_frame_of_any_size_is_resized():
    def f(_, frame):
        planes = frame.permute(2, 0, 1)[None]
        return [F.interpolate(planes, (8, 12), mode="bilinear", antialias=a) for a in (False, True)]

    calls = [(randint(256, (*size, 3), dtype=torch.uint8),) for size in ((20, 30), (8, 40), (5, 7))]
    sizes = {0: Dim.DYNAMIC(max=40), 1: Dim.DYNAMIC(max=40)}
    return Case(Lambda(f), calls, dynamic_shapes=((sizes,),))


def one_of_each_fused_kernel():
    def f(x, grid, regions, index):
        rows = x[0].flatten(1)
        return (
            F.grid_sample(x, grid, align_corners=False),
            torchvision.ops.roi_align(x, regions, 2),
            F.interpolate(x, (4, 3), mode="bilinear", antialias=True),
            F.interpolate(x, (12, 16), mode="bicubic"),
            torch.view_as_real(torch.fft.rfft(rows)),
            F.embedding_bag(index.view(2, 3), rows, mode="max"),
            rows.index_reduce(0, index, rows.flip(0), "amax"),
            rows.cummax(1).indices,
            torch.searchsorted(rows.sort().values, rows),
            rows.round().kthvalue(7).indices,
        )

    regions = torch.tensor([[0, 0.5, 1, 7, 5], [0, -3, 2, 30, 2.5]])
    inputs = randn(1, 6, 6, 8), rand(1, 3, 2, 2) * 2 - 1, regions, randint(6, (6,))
    return case(f, *inputs, executorch_compiles=False)


CASES = [resizing_of_bytes, a_frame_of_any_size_is_resized, one_of_each_fused_kernel]
