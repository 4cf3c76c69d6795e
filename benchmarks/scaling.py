"""Shows how time and memory grow with a model's nodes and with its weights.

PyTorch would take many minutes to export such models, so one exported block is repeated.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any

import torch

NODE_COUNTS = (5_000, 50_000)
WEIGHT_GIB = (0.5, 5)
REPETITIONS = 3


class Block(torch.nn.Module):
    def __init__(self, width: int, branches: bool) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(width, width)
        self.branches = branches

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = torch.relu(self.layer(x)) + x
        if self.branches:
            y = torch.cond(y.sum() > 0, lambda z: z.sin(), lambda z: z.cos(), (y,))
        return torch.softmax(y * 0.5, -1)


class Template:
    """An exported block."""

    def __init__(
        self, folder: Path, width: int, branches: bool = False, is_dynamic: bool = False
    ) -> None:
        shapes = ({0: torch.export.Dim("rows", max=8)},) if is_dynamic else None
        exported = torch.export.export(
            Block(width, branches).eval(), (torch.ones(2, width),), dynamic_shapes=shapes
        )
        torch.export.save(exported, folder / "block.pt2")
        with zipfile.ZipFile(folder / "block.pt2") as archive:
            self.entries = {
                name.removeprefix("block/"): archive.read(name) for name in archive.namelist()
            }
        self.model = self.entries.pop("models/model.json").decode()
        self.weights = json.loads(self.entries.pop("data/weights/model_weights_config.json"))[
            "config"
        ]
        self.data = {
            name: self.entries.pop(f"data/weights/{weight['path_name']}")
            for name, weight in self.weights.items()
        }
        graph = json.loads(self.model)["graph_module"]["graph"]
        self.nodes = len(graph["nodes"])
        self.result: str = graph["outputs"][0]["as_tensor"]["name"]
        names = [*graph["tensor_values"], *graph["sym_int_values"], *self.weights]
        self.names = re.compile('"(' + "|".join(map(re.escape, names)) + ')"')

    def copy(self, k: int) -> Any:
        """With names of its own. It reads the result of the copy before."""

        def rename(found: re.Match[str]) -> str:
            if found[1] == "x":
                return f'"{self.result}_{k - 1}"' if k > 0 else '"x"'
            return f'"{found[1]}_{k}"'

        return json.loads(self.names.sub(rename, self.model))

    def write(self, blocks: int, path: Path) -> None:
        whole = self.copy(0)
        graph, signature = whole["graph_module"]["graph"], whole["graph_module"]["signature"]
        for k in range(1, blocks):
            block = self.copy(k)["graph_module"]
            graph["nodes"] += block["graph"]["nodes"]
            graph["tensor_values"] |= block["graph"]["tensor_values"]
            graph["sym_int_values"] |= block["graph"]["sym_int_values"]
            graph["inputs"][-1:-1] = block["graph"]["inputs"][:-1]
            signature["input_specs"][-1:-1] = block["signature"]["input_specs"][:-1]
            graph["outputs"] = block["graph"]["outputs"]
            signature["output_specs"] = block["signature"]["output_specs"]
        config = {}
        with zipfile.ZipFile(path, "w") as archive:
            for k in range(blocks):
                for name, weight in self.weights.items():
                    config[f"{name}_{k}"] = weight | {"path_name": f"{name}_{k}"}
                    # Equal weights would be stored once.
                    distinct = torch.tensor(k * 1e-6).numpy().tobytes() + self.data[name][4:]
                    write_aligned(archive, f"data/weights/{name}_{k}", distinct)
            write_aligned(archive, "models/model.json", json.dumps(whole).encode())
            config_text = json.dumps({"config": config}).encode()
            write_aligned(archive, "data/weights/model_weights_config.json", config_text)
            for name, content in self.entries.items():
                write_aligned(archive, name, content)


def write_aligned(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    """As PyTorch does, so that weights can be mapped."""
    entry = zipfile.ZipInfo(f"model/{name}")
    local_header_bytes, field_header_bytes = 30, 4
    padding = (
        -(archive.start_dir + local_header_bytes + len(entry.filename) + field_header_bytes) % 64
    )
    entry.extra = b"FB" + padding.to_bytes(2, "little") + bytes(padding)
    archive.writestr(entry, content)


def measure(command: list[str | Path], output: Path | None) -> tuple[float, float]:
    """The least seconds of a few runs, and the peak MiB."""
    seconds = []
    with tempfile.NamedTemporaryFile("r") as peak:
        for _ in range(REPETITIONS):
            # Replacing it would add the time that the system takes to drop the old one.
            if output:
                output.unlink(missing_ok=True)
            start = time.perf_counter()
            # This process's own pages would count toward a direct child's peak.
            timed = ["time", "--format=%M", f"--output={peak.name}", *command]
            subprocess.run(timed, check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
            os.sync()
        return min(seconds), int(peak.read()) / 1024


def compare(
    taper: Path, title: str, template: Template, blocks: list[int], jobs: list[str], folder: Path
) -> None:
    source, program, copy = folder / "model.pt2", folder / "model.pte", folder / "copy"
    compiling: list[str | Path] = [taper, "compile", source, "-o", program]
    # Each with the output to remove before a run.
    commands: dict[str, tuple[list[str | Path], Path | None]] = {
        "compile": (compiling, program),
        "compile for xnnpack": ([*compiling, "--backend", "xnnpack"], program),
        "compile for vulkan": ([*compiling, "--backend", "vulkan"], program),
        "load and run": ([taper, "run", program], None),
        "inspect": ([taper, "inspect", program, "--html", folder / "page.html"], None),
        # What the system alone takes to write as much.
        "`cp`": (["cp", "--reflink=never", source, copy], copy),
    }
    figures = []
    for count in blocks:
        template.write(count, source)
        os.sync()
        figures.append([measure(*commands[job]) for job in jobs])
    for job, (small, large) in zip(jobs, zip(*figures, strict=True), strict=True):
        print(
            f"| {title} | {job} | {small[0]:.2f} s | {large[0]:.2f} s | {large[0] / small[0]:.1f} "
            f"| {small[1]:.0f} MiB | {large[1]:.0f} MiB | {large[1] / small[1]:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taper", type=Path)
    parser.add_argument("--only", choices=["nodes", "weights"])
    arguments = parser.parse_args()
    print("| Model | Job | Small | Large | Ratio | Small | Large | Ratio |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = ["compile", "load and run", "inspect"]
        if arguments.only != "weights":
            for title, template, more in (
                ("Layers", Template(folder, 8), ["compile for xnnpack", "compile for vulkan"]),
                ("Dynamic shapes", Template(folder, 8, is_dynamic=True), []),
                ("Branches", Template(folder, 8, branches=True), []),
            ):
                blocks = [count // template.nodes for count in NODE_COUNTS]
                compare(arguments.taper, title, template, blocks, jobs + more, folder)
        if arguments.only != "nodes":
            width = 4096
            blocks = [int(gib * 2**30) // (4 * width * width) for gib in WEIGHT_GIB]
            jobs.append("`cp`")
            compare(arguments.taper, "Weights", Template(folder, width), blocks, jobs, folder)


if __name__ == "__main__":
    main()
