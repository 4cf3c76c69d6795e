"""Times calls that each have a shape of their own, through Python, beside ONNX Runtime."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import taper
import telemetry
import torch
import torchvision
from torch import nn
from torch.export import Dim

ROUNDS = 7
SHAPES = 40
Call = Callable[[Any], Any]


@dataclass(frozen=True)
class Case:
    module: nn.Module
    shape: tuple[int, ...]
    """The largest."""
    axis: int
    least: int

    def input(self, size: int) -> Any:
        shape = (*self.shape[: self.axis], size, *self.shape[self.axis + 1 :])
        return np.random.default_rng(size).standard_normal(shape, np.float32)


def text_recognizer() -> nn.Module:
    """The convolutions of a small CRNN."""

    def block(inputs: int, outputs: int, stride: Any = 1) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU()]

    layers = [*block(3, 16), nn.MaxPool2d(2), *block(16, 32), nn.MaxPool2d(2), *block(32, 64)]
    return nn.Sequential(*layers, *block(64, 64, (2, 1)), nn.Conv2d(64, 40, 1))


def encoder() -> nn.Module:
    layer = nn.TransformerEncoderLayer(256, 8, 1024, batch_first=True)
    return nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)


CASES: dict[str, Callable[[], Case]] = {
    "encoder": lambda: Case(encoder(), (1, 64, 256), 1, 4),
    "crnn": lambda: Case(text_recognizer(), (1, 3, 32, 400), 3, 64),
    "mobilenet_v3_small": lambda: Case(
        torchvision.models.mobilenet_v3_small(), (1, 3, 96, 400), 3, 64
    ),
    "resnet18": lambda: Case(torchvision.models.resnet18(), (1, 3, 96, 400), 3, 64),
}


def loaders(case: Case, folder: Path, threads: int) -> dict[str, Callable[[], Call]]:
    import onnxruntime

    example = (torch.from_numpy(case.input(case.shape[case.axis])),)
    exported = torch.export.export(
        case.module.eval(), example, dynamic_shapes=({case.axis: Dim.DYNAMIC(min=case.least)},)
    )
    name = exported.graph_signature.user_inputs[0]
    compiled = taper.compile(exported, max_sizes={f"{name}.{case.axis}": case.shape[case.axis]})
    torch.onnx.export(exported, f=folder / "model.onnx", verbose=False)

    def load_peer() -> Call:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]

    return {"taper": lambda: taper.load(compiled, threads=threads), "ONNX Runtime": load_peer}


def milliseconds(call: Call, x: Any) -> float:
    start = time.perf_counter()
    call(x)
    return 1e3 * (time.perf_counter() - start)


def measure(case: Case, threads: int) -> dict[str, tuple[float, float]]:
    """For each engine, the mean time of a call with a new shape, and of that call repeated."""
    largest = case.shape[case.axis]
    inputs = list(map(case.input, random.Random(0).sample(range(case.least, largest), SHAPES)))
    with tempfile.TemporaryDirectory() as folder:
        engines = loaders(case, Path(folder), threads)
        rounds: dict[str, list[list[tuple[float, float]]]] = {name: [] for name in engines}
        for _ in range(ROUNDS):
            for name, load in engines.items():
                call = load()
                for size in largest, case.least:
                    with torch.no_grad():
                        expected = case.module(torch.from_numpy(case.input(size)))
                    np.testing.assert_allclose(call(case.input(size)), expected, atol=2e-3)
                time.sleep(0.2)  # PyTorch's threads stop spinning.
                rounds[name].append(
                    [(milliseconds(call, x), milliseconds(call, x)) for x in inputs]
                )
                del call
    return {
        name: (statistics.fmean(typical[:, 0]), statistics.fmean(typical[:, 1]))
        for name, times in rounds.items()
        for typical in [np.median(times, axis=0)]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=list(CASES))
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    telemetry.turn_off()
    print("| Model | Repeated | New | Extra | ONNX Runtime, new | Ratio |\n|---" + "|--:" * 5 + "|")
    for model in arguments.models:
        times = measure(CASES[model](), arguments.threads)
        (new, repeated), peer = times["taper"], times["ONNX Runtime"][0]
        print(
            f"| {model} | {repeated:.3g} | {new:.3g} | {new / repeated - 1:.0%} | {peer:.3g} "
            f"| {peer / new:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
