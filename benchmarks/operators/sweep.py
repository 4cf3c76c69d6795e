"""Times every operator beside eager PyTorch, at a small and a large size, and checks its results.

Each call is compiled to a .pte and run by the command. Both sides give contiguous results, so a
view counts as a copy.
"""

import argparse
import contextlib
import ctypes
import hashlib
import json
import re
import statistics
import subprocess
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from cases import FACTORIZATIONS, GENERIC_ARGUMENTS, INPUTS, MATRIX_ARGUMENTS, SIDES, expressions
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

ROUNDS = 3
SECONDS_PER_ROUND = 0.02
NOTABLE_MS = 0.1
SLOW = 1.5
NAMES = {
    "torch": torch,
    "aten": torch.ops.aten,
    "F": torch.nn.functional,
    "fft": torch.fft,
    "ops": torchvision.ops,
}


class Call(torch.nn.Module):
    def __init__(self, expression: str, side: int) -> None:
        super().__init__()
        self.expression, self.side = expression, side
        code = compile(expression, expression, "eval")
        self.names = [name for name in INPUTS if re.search(rf"(?<![.\w]){name}\b(?!=)", expression)]
        self.code = code
        self.weights: dict[tuple[int, ...], Tensor] = {}
        torch.manual_seed(0)
        self.inputs = tuple(INPUTS[name](side) for name in self.names)
        self.expected = self.forward(*self.inputs)

    def weight(self, *shape: int) -> Tensor:
        if shape not in self.weights:
            self.weights[shape] = torch.randn(shape) / shape[-1]
        return self.weights[shape]

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        scope = (
            NAMES
            | dict(zip(self.names, inputs, strict=True))
            | {"n": self.side, "weight": self.weight}
        )
        results = pytree.tree_leaves(eval(self.code, scope))
        tensors = [each.resolve_conj() for each in results if isinstance(each, Tensor)]
        return [
            (torch.view_as_real(each) if each.is_complex() else each).contiguous()
            for each in tensors
        ]

    def eager_ms(self) -> float:
        times: list[float] = []
        while sum(times) < SECONDS_PER_ROUND or len(times) < 3:
            start = time.perf_counter()
            results = self.forward(*self.inputs)
            # The command always writes its outputs.
            held = {each.untyped_storage().data_ptr() for each in self.inputs}
            results = [
                each.clone() if each.untyped_storage().data_ptr() in held else each
                for each in results
            ]
            times.append(time.perf_counter() - start)
        return 1e3 * statistics.median(times)


class Dispatched(TorchDispatchMode):
    """Lists the operators that a call comes down to."""

    def __init__(self, names: list[str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.names = names

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.append(func.name())
        return func(*args, **(kwargs or {}))


@dataclass
class Timing:
    expression: str
    size: str
    ours_ms: float
    eager_ms: float
    is_right: bool

    @property
    def ratio(self) -> float:
        return self.ours_ms / self.eager_ms


class Sweep:
    def __init__(self, taper: Path, work: Path, threads: int) -> None:
        self.taper, self.work, self.threads = taper, work, threads

    def command(self, *arguments: object) -> str:
        done = subprocess.run([self.taper, *map(str, arguments)], capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(
                done.stderr.strip().partition("\n")[0] or f"exit status {done.returncode}"
            )
        return done.stdout

    def operators(self) -> list[str]:
        entries = json.loads(self.command("ops", "--supported", "--json"))["operators"]
        return sorted({entry["name"].partition(".")[0] for entry in entries})

    def exported(self, call: Call) -> Path:
        """A folder with the archive, and the names of its operators, decomposed and not."""
        folder = (
            self.work / hashlib.sha256(f"{call.expression} {call.side}".encode()).hexdigest()[:16]
        )
        if not (folder / "operators.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            program = torch.export.export(call, call.inputs)
            torch.export.save(program, folder / "model.pt2")
            names = [
                node.target.name() for node in program.graph.nodes if hasattr(node.target, "name")
            ]
            with Dispatched(names):
                call.forward(*call.inputs)
            (folder / "operators.json").write_text(
                json.dumps([name.partition(".")[0] for name in names])
            )
        return folder

    def measure(self, call: Call, size: str) -> Timing:
        folder = self.exported(call)
        program, outputs = self.work / "model.pte", self.work / "outputs"
        self.command("compile", folder / "model.pt2", "-o", program)
        ours: list[float] = []
        eager: list[float] = []
        for round_ in range(ROUNDS):
            eager.append(call.eager_ms())
            repeats = min(max(round(1e3 * SECONDS_PER_ROUND / max(ours or eager)), 3), 200)
            flags = (
                "--examples-from",
                folder / "model.pt2",
                "--threads",
                self.threads,
                "--repeat",
                repeats,
                "--json",
            )
            report = self.command("run", program, *flags, *(("-o", outputs) if round_ == 0 else ()))
            ours.append(json.loads(report)["median_ms"])
        return Timing(call.expression, size, min(ours), min(eager), agrees(call, outputs))


def agrees(call: Call, outputs: Path) -> bool:
    """Results that differ from call to call, as draws and uninitialized memory do, always agree."""
    if "empty" in call.expression:
        return True
    found = [np.load(outputs / f"output{k}.npy") for k in range(len(call.expected))]
    for ours, expected, again in zip(found, call.expected, call.forward(*call.inputs), strict=True):
        if expected.dtype == torch.bfloat16 or not torch.allclose(expected, again, equal_nan=True):
            continue
        scale = expected.double().nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
        tolerance = 0.0 if not expected.is_floating_point() else 1e-3 * scale
        if ours.shape != expected.shape or not np.allclose(
            ours, expected, 0, tolerance, equal_nan=True
        ):
            return False
    return True


def generic_expression(operator: str) -> str | None:
    """A call with the first generic arguments for which PyTorch gives a tensor of modest size."""
    space, _, name = operator.partition("::")
    if space != "aten" or not hasattr(torch.ops.aten, name):
        return None
    side = SIDES["small"]
    for arguments in MATRIX_ARGUMENTS if FACTORIZATIONS.search(name) else GENERIC_ARGUMENTS:
        try:
            results = Call(expression := f"aten.{name}({arguments})", side).expected
        except (RuntimeError, IndexError, TypeError, ValueError):
            continue
        if results and results[0].numel() <= 16 * side * side:
            return expression
    return None


def all_expressions(sweep: Sweep, untimed: list[str]) -> Iterator[str]:
    reached: set[str] = set()
    for expression in expressions():
        yield expression
        with contextlib.suppress(Exception):  # Timing it has reported that.
            folder = sweep.exported(Call(expression, SIDES["small"]))
            reached.update(json.loads((folder / "operators.json").read_text()))
    for operator in sweep.operators():
        if expression_or_none := generic_expression(operator):
            yield expression_or_none
        elif operator not in reached:
            untimed.append(operator)


def summarize(timings: list[Timing], failures: list[str], untimed: list[str]) -> None:
    print("\n| Size | Calls | Speed over PyTorch's, geometric mean | Faster | Slow |")
    print("|---|--:|--:|--:|--:|")
    slow = [each for each in timings if each.ours_ms > NOTABLE_MS and each.ratio > SLOW]
    for size in SIDES:
        if ratios := [each.ratio for each in timings if each.size == size]:
            mean = 1 / statistics.geometric_mean(ratios)
            faster = sum(ratio < 1 for ratio in ratios)
            count = sum(each.size == size for each in slow)
            print(f"| {size} | {len(ratios)} | {mean:.2f} | {faster} | {count} |")
    print("\nSlow:")
    for each in sorted(slow, key=lambda each: -each.ratio):
        print(f"  {each.ratio:6.1f}x {each.ours_ms:8.2f} ms  {each.size}  {each.expression}")
    print("\nDifferent or refused:", *failures, sep="\n  ")
    print("\nNot timed:", *untimed)


def keep_freed_memory() -> None:
    """Otherwise glibc unmaps large results, and PyTorch pays for fresh pages in each call."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taper", type=Path)
    parser.add_argument(
        "patterns", nargs="*", help="time only the expressions that hold one of these"
    )
    parser.add_argument(
        "--work", type=Path, default=Path("build/operator-sweep"), help="keeps the exports"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--size", choices=SIDES)
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    keep_freed_memory()

    sweep = Sweep(options.taper, options.work, options.threads)
    timings: list[Timing] = []
    failures: list[str] = []
    untimed: list[str] = []
    for expression in all_expressions(sweep, untimed):
        if options.patterns and not any(pattern in expression for pattern in options.patterns):
            continue
        for size in [options.size] if options.size else SIDES:
            try:
                timings.append(timing := sweep.measure(Call(expression, SIDES[size]), size))
            except Exception as error:  # PyTorch's exporter raises many kinds.
                failures.append(f"{size}  {expression}: {str(error).partition(chr(10))[0][:160]}")
                continue
            print(
                f"{timing.ratio:6.2f}x {timing.ours_ms:8.3f} ms  {size}  {expression}", flush=True
            )
            if not timing.is_right:
                failures.append(f"{size}  {expression}: differs")
    summarize(timings, failures, untimed)


if __name__ == "__main__":
    main()
