"""Rewrites the figures of docs/performance.md from the suite's results.

It also takes the measurements that are no entry of a suite, such as the machine's limits. Each
figure stands between two comments, of which the first names the function here that makes it.
"""

import argparse
import json
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import Any

THREADS = "2"
OURS = "[portable] taper"
# Where a peer has several routes, its fastest counts.
PEERS = {
    "ONNX Runtime": ["[onnx] onnxruntime"],
    "OpenVINO": ["[openvino-ir] openvino", "[onnx] openvino"],
    "ncnn": ["[ncnn] ncnn"],
    "MNN": ["[mnn] mnn"],
    "ExecuTorch": ["[executorch-xnnpack] executorch"],
}
PACKAGES = ["onnxruntime", "openvino", "ncnn", "mnn", "executorch"]
DECODER = "smollm2_decode"


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], *remarks: str) -> str:
    head, *body = ("| " + " | ".join(cells) + " |" for cells in [titles, *rows])
    lines = [head, "|---" + "|--:" * (len(titles) - 1) + "|", *body]
    return "\n".join([*lines, "", *remarks] if remarks else lines)


def mean_of(ratios: Iterable[float]) -> str:
    return f"{geometric_mean(ratios):.2f}"


def number(value: float) -> str:
    return f"{value:.3g}" if value < 999.5 else f"{value:.0f}"


@dataclass
class Measurement:
    metrics: dict[str, Any]

    @property
    def ms(self) -> float:
        return float(self.metrics["real_time"]["median"]) / 1e6

    @property
    def ready_ms(self) -> float:
        return sum(float(self.metrics[k]["median"]) for k in ["load_time", "first_call_time"]) / 1e6

    @property
    def peak_mib(self) -> float:
        return float(self.metrics["host_memory"]["peak"]) / 2**20

    @property
    def compile_seconds(self) -> float:
        return float(self.metrics["compilation_time_ms"]) / 1e3


@dataclass
class Sources:
    build: Path
    suite: Path
    artifacts: Path
    results: dict[str, Any]

    def find(self, model: str, *routes: str) -> Measurement | None:
        names = [f"{model} {route} @ cpu" for route in routes]
        found = [b for b in self.results["benchmarks"] if b["info"]["name"] in names]
        return min((Measurement(b["metrics"]) for b in found), key=lambda m: m.ms, default=None)

    def get(self, model: str, route: str = OURS) -> Measurement:
        if (found := self.find(model, route)) is None:
            raise SystemExit(f"the results have no entry for {model} {route}")
        return found

    def peers(self, model: str) -> list[Measurement]:
        return [found for routes in PEERS.values() if (found := self.find(model, *routes))]

    def bench(self, *arguments: object) -> Any:
        return json.loads(output_of(self.build / "taper", "bench", *arguments, "--json"))

    def tagged(self, tag: str) -> list[str]:
        entries = self.bench("list", self.suite, "--model", tag)["entries"]
        return list(dict.fromkeys(entry["model"] for entry in entries))

    @cached_property
    def models(self) -> list[str]:
        return self.tagged("static")

    @cached_property
    def compared(self) -> list[str]:
        return self.models + self.tagged("sequence")

    @cached_property
    def processor(self) -> str:
        """With its cores and instructions, since virtual machines give many processors one name."""
        device = self.results["benchmarks"][0]["info"]["device_info"]
        cpu = json.loads(output_of(self.build / "taper", "devices", "--json"))["devices"][0]
        return f"{device['model']} ({cpu['description']})"

    @cached_property
    def limits(self) -> dict[str, float]:
        return dict(json.loads(output_of(self.build / "machine_limits", THREADS)))

    def call(self, model: str) -> list[str]:
        """The flags for our program and its inputs."""
        dump = self.bench("dump-cmds", "--suite", self.suite, "--artifacts", self.artifacts)
        [line] = [b["run"] for b in dump["benchmarks"] if b["name"] == f"{model} {OURS} @ cpu"]
        words = shlex.split(line)
        return [*words[2 : words.index("--device")], "--threads", THREADS]

    def work(self, model: str, kind: str) -> float:
        """The `flops` or `bytes` of one call."""
        profile = output_of(self.build / "taper", "run", *self.call(model), "--profile", "--json")
        return sum(float(row[kind]) for row in json.loads(profile)["profile"])


def machine(sources: Sources) -> str:
    flops, bandwidth = (sources.limits[kind] / 1e9 for kind in ["flops", "bytes"])
    peers = zip(PEERS, map(version, PACKAGES), strict=True)
    return "\n".join(
        [
            f"- Processor: {sources.processor}",
            f"- Limits on two threads: {flops:.0f} GFLOP/s, and {bandwidth:.1f} GB/s from memory",
            "- Peers: " + ", ".join(f"{name} {release}" for name, release in peers),
        ]
    )


def compare(sources: Sources, models: Iterable[str]) -> str:
    rows, ratios = [], []
    for model in models:
        ours = sources.get(model)
        peers = [sources.find(model, *routes) for routes in PEERS.values()]
        ratios.append(min(peer.ms for peer in peers if peer) / ours.ms)
        time = ours.metrics["real_time"]
        rate = sources.work(model, "flops") / ours.ms * 1e3
        rows.append(
            [
                model,
                f"{number(ours.ms)} ±{time['stddev'] / time['mean']:.0%}",
                *(number(peer.ms) if peer else "" for peer in peers),
                f"{ratios[-1]:.2f}",
                f"{rate / 1e9:.0f}",
                f"{rate / sources.limits['flops']:.0%}",
            ]
        )
    titles = ["Model", "taper", *PEERS, "Ratio", "GFLOP/s", "Of the limit"]
    return table(titles, rows, f"The geometric mean of the ratios is {mean_of(ratios)}.")


def running(sources: Sources) -> str:
    return compare(sources, sources.compared)


def others(sources: Sources) -> str:
    return compare(sources, sources.tagged("other"))


def executorch_programs(sources: Sources) -> str:
    routes = [
        OURS,
        "[executorch-portable] taper",
        "[executorch-xnnpack] taper",
        *PEERS["ExecuTorch"],
    ]
    times = {model: [sources.get(model, route).ms for route in routes] for model in sources.models}
    _, portable, xnnpack, theirs = (
        mean_of(row[k] / row[0] for row in times.values()) for k in range(len(routes))
    )
    return table(
        [
            "Model",
            "Ours",
            "ExecuTorch's portable",
            "ExecuTorch's XNNPACK",
            "The same on ExecuTorch",
        ],
        ([model, *map(number, row)] for model, row in times.items()),
        f"As geometric means, they take {portable}, {xnnpack} and {theirs} times our own's time.",
    )


def on_executorch(sources: Sources) -> str:
    rows, ratios = [], []
    for model in sources.models + sources.tagged("int8") + sources.tagged("stateful"):
        ours, theirs = (
            sources.get(model, f"[{by}] executorch").ms for by in ["xnnpack", "executorch-xnnpack"]
        )
        ratios.append(theirs / ours)
        rows.append([model, number(ours), number(theirs), f"{ratios[-1]:.2f}"])
    titles = ["Model", "Our program", "ExecuTorch's", "Ratio"]
    return table(titles, rows, f"The geometric mean of the ratios is {mean_of(ratios)}.")


def quantized(sources: Sources) -> str:
    rows = []
    for model in [*sources.tagged("int8"), "smollm2_int4"]:
        ours = sources.get(model)
        peers = [
            sources.find(model, route)
            for route in [*PEERS["ExecuTorch"], "[onnx-int8] onnxruntime"]
        ]
        ratio = min(peer.ms for peer in peers if peer) / ours.ms
        times = [ours, sources.get(model, "[executorch-xnnpack] taper"), *peers]
        rows.append([model, *(number(each.ms) if each else "" for each in times), f"{ratio:.2f}"])
    return table(
        ["Model", "taper", "ExecuTorch's file on taper", "ExecuTorch", "ONNX Runtime", "Ratio"],
        rows,
    )


def starting(sources: Sources) -> str:
    rows, sooner, smaller = [], [], []
    for model in sources.compared:
        ours, peers = sources.get(model), sources.peers(model)
        ready = min(peer.ready_ms for peer in peers)
        peak = min(peers, key=lambda peer: peer.ms).peak_mib
        sooner.append(ready / ours.ready_ms)
        smaller.append(peak / ours.peak_mib)
        rows.append([model, *(f"{x:.0f}" for x in [ours.ready_ms, ready, ours.peak_mib, peak])])
    titles = ["Model", "Ready, ms", "The soonest peer", "Peak MiB", "The fastest peer"]
    return table(
        titles,
        rows,
        f"As geometric means, those peers take {mean_of(sooner)} times as long to be ready, and",
        f"{mean_of(smaller)} times the memory.",
    )


def generating(sources: Sources) -> str:
    size = sources.work(DECODER, "bytes")
    rows = []
    for name, route in [("taper", OURS), ("ExecuTorch", *PEERS["ExecuTorch"])]:
        per_second = 1e3 / sources.get(DECODER, route).ms
        rate = size * per_second
        share = rate / sources.limits["bytes"]
        rows.append([name, f"{per_second:.1f}", f"{rate / 1e9:.1f}", f"{share:.0%}"])
    return table(["Engine", "Tokens per second", "GB/s", "Of the limit"], rows)


def openvino(sources: Sources) -> str:
    rows, ratios = [], []
    for model in sources.models:
        ours = sources.get(model, "[openvino] taper")
        theirs = sources.get(model, "[openvino-ir] openvino")
        ratios.append(theirs.ms / ours.ms)
        costs = [f"{ours.compile_seconds:.1f}", f"{ours.ready_ms:.0f}"]
        rows.append([model, number(ours.ms), number(theirs.ms), f"{ratios[-1]:.2f}", *costs])
    titles = ["Model", "Our payload", "OpenVINO's converter", "Ratio", "Compiling, s", "Ready, ms"]
    return table(titles, rows, f"The geometric mean of the ratios is {mean_of(ratios)}.")


def compiling(sources: Sources) -> str:
    rows = []
    for model in sources.models:
        ours = sources.get(model)
        seconds, peak = ours.compile_seconds, ours.metrics["compilation_peak_bytes"] / 2**20
        theirs = sources.get(model, "[executorch-portable] taper").compile_seconds
        rows.append(
            [model, f"{seconds:.2f}", f"{theirs:.1f}", f"{theirs / seconds:.0f}", f"{peak:.0f}"]
        )
    return table(["Model", "taper", "ExecuTorch", "Ratio", "Peak MiB"], rows)


def profiling(sources: Sources) -> str:
    def cost(model: str) -> float:
        return float(output_of(sources.build / "profile_benchmark", *sources.call(model))) - 1

    return table(["Model", "Cost"], ([model, f"{cost(model):z.1%}"] for model in sources.models))


def gpu_plans(sources: Sources) -> str:
    counts: dict[str, list[str]] = {}
    for line in output_of(sources.build / "gpu_benchmark", "--plan").splitlines():
        network, _precision, dispatches, _, _, levels, _ = line.split()
        counts.setdefault(network, [network]).extend([dispatches, levels])
    titles = ["Network", "fp32 dispatches", "Levels", "fp16 dispatches", "Levels"]
    return table(titles, counts.values())


def page(sources: Sources) -> str:
    import viewer

    rows = viewer.measure(sources.build / "taper", sources.artifacts / "viewer")
    return table(["Graph", "Nodes", "Page, MiB", "Median, ms", "Slowest, ms"], rows)


FIGURES: dict[str, Callable[[Sources], str]] = {
    figure.__name__: figure
    for figure in [
        machine,
        running,
        others,
        executorch_programs,
        on_executorch,
        quantized,
        starting,
        generating,
        openvino,
        compiling,
        profiling,
        gpu_plans,
        page,
    ]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--artifacts", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=FIGURES, default=list(FIGURES))
    options = parser.parse_args()
    here = Path(__file__).parent
    results = json.loads(options.results.read_text())
    sources = Sources(options.build.resolve(), here / "suite.toml", options.artifacts, results)
    document = here.parent / "docs" / "performance.md"
    for name in options.only:
        figure = FIGURES[name](sources)
        if name != "machine" and f"- Processor: {sources.processor}\n" not in document.read_text():
            figure += f"\n\nThis was measured on another machine: {sources.processor}."
        place = rf"(?s)(?<=<!-- figure: {name} -->\n).*?(?=<!-- end -->)"
        before, after = re.split(place, document.read_text(), maxsplit=1)
        document.write_text(f"{before}\n{figure}\n\n{after}")
        print(figure, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
