"""Times how long the page of `taper inspect` takes to open, for graphs of 10,000 nodes.

The time runs from the start of navigation until the first frame with the graph has been painted, in
a new browser each round. Exported models are kept, so later runs start sooner.
"""

import random
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from playwright.sync_api import BrowserType, sync_playwright
from torch import Tensor, nn

NODES = 10_000
WIDTH = 8
CALLS = 10
ROUNDS = 5

# A task that is queued during a frame runs once that frame has been painted.
WHEN_DRAWN = """
window.whenDrawn = new Promise((resolve) => {
  const look = () =>
    document.querySelector(".box")
      ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now())))
      : requestAnimationFrame(look);
  look();
});
"""


class Layer(nn.Module):
    NODES = 16

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        y = self.norm(x)
        scores = self.query(y) @ self.key(y).t() + mask
        x = x + self.out(scores.softmax(-1) @ self.value(y))
        return torch.add(x, self.mlp(x))


class Transformer(nn.Module):
    """Nested modules, with skip connections and a mask that every layer reads."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(NODES // Layer.NODES))

    def forward(self, x: Tensor) -> Tensor:
        mask = x.neg()
        for layer in self.layers:
            x = layer(x, mask)
        return x


class Residual(nn.Module):
    """No modules: a chain with short skip connections."""

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(NODES // 4):
            x = x + x.sin() * x.cos()
        return x


class Hourglass(nn.Module):
    """No modules: each node of the first half is read by its mirror in the second."""

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for _ in range(NODES // 2):
            skips.append(x := x.sin())
        for skip in reversed(skips):
            x = x + skip
        return x


class FanOut(nn.Module):
    """No modules: one value is read by 5,000 branches, which one node joins."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([(x + k).sin() for k in range(2, NODES // 2 + 2)])


class Tangle(nn.Module):
    """No modules: each node reads the one before it, and any earlier one."""

    def forward(self, x: Tensor) -> Tensor:
        values, choose = [x], random.Random(0).choice
        for _ in range(NODES):
            values.append(values[-1] - choose(values))
        return values[-1]


MODELS: dict[str, Callable[[], nn.Module]] = {
    "transformer": Transformer,
    "residual": Residual,
    "hourglass": Hourglass,
    "fan_out": FanOut,
    "tangle": Tangle,
}


def pages_of(name: str, taper: Path, folder: Path) -> list[Path]:
    """The pages of the archive and of its program, each with the times of a dump."""

    def call(*arguments: object) -> None:
        done = subprocess.run([taper, *map(str, arguments)], capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)

    source, program, dump = (folder / f"{name}.{suffix}" for suffix in ["pt2", "pte", "etdump"])
    if not source.exists():
        exported = torch.export.export(MODELS[name]().eval(), (torch.randn(WIDTH, WIDTH),))
        torch.export.save(exported, source)
    call("compile", source, "-o", program)
    pages = []
    for model in [source, program]:
        pages.append(folder / f"{model.name}.html")
        call("run", model, "--repeat", CALLS, "--etdump", dump)
        call("inspect", model, "--etdump", dump, "--html", pages[-1])
    return pages


def open_once(chromium: BrowserType, file: Path) -> tuple[float, str]:
    """Milliseconds, and the number of nodes that the page reports."""
    with chromium.launch(executable_path=shutil.which("chromium")) as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(WHEN_DRAWN)
        page.goto(file.resolve().as_uri())
        return page.evaluate("whenDrawn"), page.inner_text("dt:text-is('Nodes') + dd")


def measure(taper: Path, folder: Path) -> list[list[str]]:
    """For each page: its name, nodes, mebibytes, and median and slowest milliseconds."""
    folder.mkdir(parents=True, exist_ok=True)
    files = [file for name in MODELS for file in pages_of(name, taper, folder)]
    rows = []
    with sync_playwright() as playwright:
        for file in files:
            rounds = [open_once(playwright.chromium, file) for _ in range(ROUNDS)]
            times, nodes = [time for time, _ in rounds], rounds[0][1]
            size, median = file.stat().st_size / 2**20, statistics.median(times)
            rows.append([file.stem, nodes, f"{size:.1f}", f"{median:.0f}", f"{max(times):.0f}"])
    return rows
