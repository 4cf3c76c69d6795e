"""Times the backend of `torch.compile` beside eager PyTorch and `taper.compile`, on one thread."""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import taper
import torch
import torchvision
import transformers
from torch import nn

ROUNDS = 11


def report(name: str, model: nn.Module, x: torch.Tensor, calls: int) -> None:
    ways: dict[str, Callable[..., Any]] = {
        "eager": model.eval(),
        "torch.compile": torch.compile(model, backend="taper", options={"threads": 1}),
        "taper.compile": taper.load(taper.compile(model, (x,)), threads=1),
    }
    timers = {
        label: timeit.Timer("way(x)", globals={"way": way, "x": x}) for label, way in ways.items()
    }
    # They take turns, so that all meet the same machine. The first round compiles.
    rounds = [[timer.timeit(calls) for timer in timers.values()] for _ in range(1 + ROUNDS)][1:]
    for label, seconds in zip(ways, zip(*rounds, strict=True), strict=True):
        print(f"{name:20} {label:14} {1000 * statistics.median(seconds) / calls:8.3f} ms")


def main() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    small = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    report("Two linear layers", small, torch.rand(1, 64), calls=200)
    report("ResNet-18", torchvision.models.resnet18(), torch.rand(1, 3, 224, 224), calls=1)
    sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
    encoder = transformers.BertModel(transformers.BertConfig(**sizes))
    report("MiniLM, 128 tokens", encoder, torch.randint(1000, (1, 128)), calls=1)


if __name__ == "__main__":
    main()
