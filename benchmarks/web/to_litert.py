"""Converts a .pt2 for LiteRT. It runs in an environment of its own: to_litert.py SOURCE TARGET"""

import sys
from typing import Any

import litert_torch  # type: ignore[import-not-found]
import torch


class NarrowInputs(torch.nn.Module):
    """Takes int32 for int64, which LiteRT.js has no tensors of."""

    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.inner(*(x if x.is_floating_point() else x.long() for x in inputs))


source, target = sys.argv[1:]
program = torch.export.load(source)
examples = tuple(x if x.is_floating_point() else x.int() for x in program.example_inputs[0])
litert_torch.convert(NarrowInputs(program.module()), examples).export(target)
