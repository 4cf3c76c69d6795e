"""The inputs of the calls that the sweep times, at a side `n`."""

import re
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

SIDES = {"small": 64, "large": 1024}


def boxes(count: int, side: float) -> Tensor:
    corners = torch.rand(count, 2) * side * 0.7
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * side * 0.3], 1)


def positive_definite(*shape: int) -> Tensor:
    root = torch.randn(shape)
    return root @ root.mT / shape[-1] + torch.eye(shape[-1])


INPUTS: dict[str, Callable[[int], Tensor]] = {
    # Matrices of n by n.
    **dict.fromkeys(("x", "y", "z"), lambda n: torch.randn(n, n)),
    **dict.fromkeys(("p", "q"), lambda n: torch.rand(n, n) * 0.9 + 0.05),
    **dict.fromkeys(("i", "j"), lambda n: torch.randint(1, 12, (n, n))),
    **dict.fromkeys(("mask", "flags"), lambda n: torch.rand(n, n) < 0.5),
    "index": lambda n: torch.randint(n, (n, n)),
    "i32": lambda n: torch.randint(1, 1000, (n, n), dtype=torch.int32),
    "i8": lambda n: torch.randint(-100, 100, (n, n), dtype=torch.int8),
    "u8": lambda n: torch.randint(256, (n, n), dtype=torch.uint8),
    "f64": lambda n: torch.randn(n, n, dtype=torch.float64),
    "f16": lambda n: torch.randn(n, n).half(),
    "bf16": lambda n: torch.randn(n, n).bfloat16(),
    # Vectors.
    **dict.fromkeys(("v", "w"), lambda n: torch.randn(n)),
    "rows": lambda n: torch.randint(n, (n,)),
    "order": lambda n: torch.randperm(n),
    "edges": lambda n: torch.randn(n).sort().values,
    **dict.fromkeys(("line", "other"), lambda n: torch.randn(n * n)),
    "ids": lambda n: torch.randint(n * 16, (n * 32,)),
    "offsets": lambda n: torch.arange(0, n * 32, 16),
    # Short rows, and batches of small matrices.
    **dict.fromkeys(("points", "normals"), lambda n: torch.randn(n * n // 4, 3)),
    "table": lambda n: torch.randn(n * 16, 64),
    **dict.fromkeys(("tiny", "tinier"), lambda n: positive_definite(n * n // 64, 3, 3)),
    **dict.fromkeys(("small", "smaller"), lambda n: positive_definite(n // 4, 16, 16)),
    "square": lambda n: positive_definite(n // 16, n // 16),
    "heads": lambda n: torch.randn(1, 4, n // 4, 64),
    # Signals, images and volumes.
    "sound": lambda n: torch.randn(1, n * n // 4),
    "sequence": lambda n: torch.randn(2, 64, n * 4),
    "image": lambda n: torch.randn(2, 32, n // 8, n // 8),
    "photo": lambda n: torch.randn(1, 3, n // 2, n // 2),
    "pixels": lambda n: torch.randint(256, (1, 3, n, n), dtype=torch.uint8),
    "frame": lambda n: torch.randint(256, (n, n, 3), dtype=torch.uint8),
    "volume": lambda n: torch.randn(1, 8, n // 32, n // 16, n // 16),
    "grid": lambda n: torch.rand(2, n // 8, n // 8, 2) * 2.2 - 1.1,
    "flow": lambda n: torch.rand(1, n // 2, n // 2, 2) * 2.2 - 1.1,
    "grid3": lambda n: torch.rand(1, n // 32, n // 32, n // 32, 3) * 2.2 - 1.1,
    "shifts": lambda n: torch.randn(2, 18, n // 8 - 2, n // 8 - 2),
    "boxes": lambda n: boxes(n, n / 8),
    "regions": lambda n: torch.cat([torch.zeros(n // 4, 1), boxes(n // 4, n / 8)], 1),
}

# Each ATen operator is also called with the first of these that it takes.
GENERIC_ARGUMENTS = (
    "p", "p, q", "i, j", "p, 1", "p, q, z", "p, [1]", "p, 0, 1", "p, 0.2, 0.7", "[x, y]",
    "p, [n, n]", "v, w", "v", "[v, w]", "n", "[n, n]", "n, n", "[n, n], 1.5", "p, [n, n], 1.5",
    "0, 1, n * n", "mask", "p, 0.5, False", "p, 1, False", "image, 2", "image, [4, 4]",
    "volume, [2, 2, 2]", "sequence, [4]", "p, q, 1", "p, q, z, x", "p, [n // 2, n // 2]",
    "p, -1, torch.float32", "p, None, torch.float32",
)  # fmt: skip
# These take a batch of small matrices instead.
FACTORIZATIONS = re.compile(
    "cholesky|det$|_eig|inverse|_p?inv|(^|_)lu(_|$)|svd|(^|_)solve|(^|_|ge|org|orm)qr|householder"
    "|_cond$|matrix_(exp|rank|sqrt)|linalg_polar"
)
MATRIX_ARGUMENTS = ("small", "small, smaller", "small, smaller, True", "small, smaller[:, 0]")


def expressions() -> list[str]:
    lines = Path(__file__).with_name("expressions.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]
