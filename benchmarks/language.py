"""Races a language model on taper, llama.cpp, ONNX Runtime GenAI and OpenVINO GenAI.

docs/benchmarks.md has the method.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import telemetry
from figures import table
from generation.artifacts import cached, checkpoint, size_of
from generation.language_engines import ENGINES, Engine
from generation.options import chosen, make_parser
from generation.processes import Command, peak_bytes, seconds_to_first_output
from generation.workload import DEPTHS, PROMPT, SHORT_PROMPT, STEPS, Workload

TITLES = ["Engine", "MiB", "KL"]
TIMED_TITLES = [
    f"Prompt of {PROMPT}, tokens/s",
    *(f"Decoding at {depth}" for depth in DEPTHS),
    "First token, ms",
    "Peak MiB",
]


@dataclass
class Entry:
    """One engine with one format."""

    engine: Engine
    format: str
    # By round and setting.
    speeds: list[list[list[float]]] = field(default_factory=list)
    starts: list[list[float]] = field(default_factory=list)

    @property
    def model(self) -> Path:
        engine = self.engine
        path = engine.folder / f"{self.format}{engine.suffix}"
        return cached(path, lambda model: engine.convert(engine.formats[self.format], model))

    def describe(self) -> list[str]:
        model = self.model
        kl = cached(
            self.engine.folder / f"{self.format}.kl",
            lambda file: file.write_text(str(self.engine.divergence(model))),
        )
        title = f"{self.engine.title}, {self.format}"
        return [title, f"{size_of(model) / 2**20:.0f}", f"{float(kl.read_text()):z.4f}"]

    def commands(self, prompt: int, tokens: int) -> list[Command]:
        engine = self.engine
        command = engine.command(self.model, engine.work.prompt(prompt), tokens)
        return [command + each + loading for each in engine.settings for loading in engine.loadings]

    def time_round(self) -> None:
        self.speeds.append([self.engine.speeds(self.model, each) for each in self.engine.settings])
        self.starts.append(list(map(seconds_to_first_output, self.commands(SHORT_PROMPT, 1))))

    def results(self) -> list[str]:
        speeds = np.median(self.speeds, 0).max(0)
        start = np.median(self.starts, 0).min()
        peak = min(map(peak_bytes, self.commands(max(DEPTHS), STEPS + 1)))
        return [f"{value:.0f}" for value in [*speeds, 1e3 * start, peak / 2**20]]


def main() -> None:
    parser = make_parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct", ENGINES)
    parser.add_argument("--taper", type=Path, default=Path("build/taper"), help="the command")
    parser.add_argument("--llama-cpp", type=Path, metavar="DIR", help="a checkout that is built")
    options = parser.parse_args()
    names = chosen(ENGINES, options.engines)
    if "llama.cpp" in names and options.llama_cpp is None:
        parser.error("name llama.cpp's folder with --llama-cpp, or choose other --engines")
    telemetry.turn_off()
    folder = options.artifacts / "language" / options.model.replace("/", "--")
    work = Workload(checkpoint(options.model), folder, options.threads)
    engines = [ENGINES[name](work, options) for name in names]
    entries = [
        Entry(engine, format)
        for engine in engines
        for format in chosen(engine.formats, options.formats)
    ]
    rows = [entry.describe() for entry in entries]
    if options.rounds == 0:
        print(table(TITLES, rows))
        return
    for number in range(1, options.rounds + 1):
        print(f"round {number} of {options.rounds}", file=sys.stderr)
        for entry in entries:
            entry.time_round()
    rows = [row + entry.results() for row, entry in zip(rows, entries, strict=True)]
    print(table(TITLES + TIMED_TITLES, rows))


if __name__ == "__main__":
    main()
