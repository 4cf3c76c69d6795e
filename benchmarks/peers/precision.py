"""Times both precisions beside ONNX Runtime and OpenVINO, all through Python, with their errors."""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import convert
import numpy as np
import taper
import telemetry
from models import MODELS, export_made
from other_models import OTHERS
from run import milliseconds_of

import engines
from engines import Arrays, Call

ROUNDS = 5
SECONDS_PER_ROUND = 0.2
FLOAT32_TOLERANCE = 1e-3
TUNED = [name for name in MODELS if name != "smollm2_decode"]
HEADER = (
    "| Model | Fastest peer | fp32 | Ratio | Error | fp16 | Ratio | Error "
    "| OpenVINO bf16 | Error |\n"
    "|---" + "|--:" * 9 + "|"
)


@dataclass
class Runner:
    call: Call
    error: float
    rounds: list[float] = field(default_factory=list)

    @property
    def milliseconds(self) -> float:
        return statistics.median(self.rounds)

    def time_round(self, inputs: Arrays) -> None:
        time.sleep(0.1)  # The last engine's threads stop spinning.
        times = milliseconds_of(lambda: self.call(inputs), SECONDS_PER_ROUND, least=3)
        self.rounds.append(statistics.median(times))


def load_taper(program: taper.Compiled, threads: int, precision: Literal["fp32", "fp16"]) -> Call:
    model = taper.load(program, threads=threads, precision=precision)
    return lambda inputs: [model(*inputs)]


def load_all(source: Path, threads: int) -> dict[str, Call]:
    """Leaves out the routes by which a peer does not convert the model."""
    program = taper.compile(source)
    calls = {
        "fp32": load_taper(program, threads, "fp32"),
        "fp16": load_taper(program, threads, "fp16"),
    }
    for route, suffix in [("onnx", ".onnx"), ("openvino", ".xml")]:
        path = source.with_name(route + suffix)
        try:
            with contextlib.redirect_stdout(sys.stderr):
                convert.CONVERTERS[route](source, path)
            calls[f"peer OpenVINO {route}"] = engines.openvino(threads)(path)
            calls[f"bf16 {route}"] = engines.openvino(threads, "bf16")(path)
            if route == "onnx":
                calls["peer ONNX Runtime"] = engines.onnxruntime(threads)(path)
        except Exception as error:  # Each converter has errors of its own.
            print(f"no {route}: {str(error)[:200]}", file=sys.stderr)
    return calls


def measure(name: str, threads: int) -> dict[str, Runner]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        export_made((MODELS | OTHERS)[name], folder)
        inputs = list(np.load(folder / "call.npz").values())
        [expected] = np.load(folder / "expected.npz").values()
        runners = {
            engine: Runner(call, np.abs(call(inputs)[0] - expected).max() / np.abs(expected).max())
            for engine, call in load_all(folder / "model.pt2", threads).items()
        }
        for _ in range(ROUNDS):
            for runner in runners.values():
                runner.time_round(inputs)
    return runners


def fastest(runners: dict[str, Runner], prefix: str, tolerance: float = np.inf) -> Runner:
    fit = [r for name, r in runners.items() if name.startswith(prefix) and r.error <= tolerance]
    return min(fit, key=lambda runner: runner.milliseconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    telemetry.turn_off()
    for names in [arguments.models] if arguments.models else [TUNED, list(OTHERS)]:
        print(HEADER)
        medians: dict[str, list[float]] = {"fp32": [], "fp16": []}
        for name in names:
            runners = measure(name, arguments.threads)
            peer, bf16 = fastest(runners, "peer", FLOAT32_TOLERANCE), fastest(runners, "bf16")
            cells = [name, f"{peer.milliseconds:.3g}"]
            for precision, found in medians.items():
                own = runners[precision]
                ratios = np.divide(peer.rounds, own.rounds)
                found.append(float(np.median(ratios)))
                spread = f"{found[-1]:.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
                cells += [f"{own.milliseconds:.3g}", spread, f"{own.error:.0e}"]
            cells += [f"{bf16.milliseconds:.3g}", f"{bf16.error:.0e}"]
            print(f"| {' | '.join(cells)} |", flush=True)
        fp32, fp16 = map(statistics.geometric_mean, medians.values())
        print(f"| Geometric mean | | | {fp32:.2f} | | | {fp16:.2f} | | | |\n")


if __name__ == "__main__":
    main()
