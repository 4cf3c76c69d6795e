"""Races Whisper on taper, CTranslate2 and whisper.cpp. docs/benchmarks.md has the method."""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import telemetry
import transformers
from figures import table
from generation.artifacts import cached, checkpoint, folder_for_taper, size_of
from generation.clips import RATE, choose_clips
from generation.options import chosen, make_parser
from generation.processes import Command, output_of
from generation.whisper_ggml import write_ggml

WORKER = Path(__file__).parent / "generation" / "speech_worker.py"
TITLES = {"taper": "taper", "ctranslate2": "CTranslate2", "whisper.cpp": "whisper.cpp"}
FORMATS = {"taper": ["int8"], "ctranslate2": ["int8", "float32"], "whisper.cpp": ["Q8_0", "F16"]}
# An engine's fastest counts.
SETTINGS: dict[str, list[Command]] = {"whisper.cpp": [[], ["--flash-attention"]]}


@dataclass
class Entry:
    """One engine with one format and setting."""

    engine: str
    format: str
    model: Path
    command: Command
    seconds: list[float] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    def time_round(self, clips: Path) -> None:
        report = json.loads(output_of(*self.command, clips))
        self.seconds.append(report["seconds"])
        self.texts = report["texts"]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def convert(engine: str, format: str, source: Path, options: argparse.Namespace) -> Path:
    folder = options.artifacts / "speech" / options.model.replace("/", "--")
    if engine == "taper":
        import taper

        quantize: Any = format
        return cached(
            folder_for_taper(folder) / f"{format}.pte",
            lambda file: taper.from_pretrained(source, quantize=quantize, language="en").save(file),
        )
    if engine == "whisper.cpp":
        file = folder / engine / f"{format}.bin"
        return cached(file, lambda partial: write_ggml(source, format, partial))
    converter = [options.peers_python.with_name("ct2-transformers-converter"), "--model", source]
    return cached(
        folder / engine / format,
        lambda model: output_of(*converter, "--quantization", format, "--output_dir", model),
    )


def entries_for(engine: str, format: str, source: Path, options: argparse.Namespace) -> list[Entry]:
    model = convert(engine, format, source, options)
    python = sys.executable if engine == "taper" else options.peers_python
    command = [python, WORKER, "--source", source, "--threads", options.threads]
    return [
        Entry(engine, format, model, [*command, *setting, engine, model])
        for setting in SETTINGS.get(engine, [[]])
    ]


def main() -> None:
    parser = make_parser(__doc__, "openai/whisper-tiny", FORMATS)
    parser.add_argument("--short", type=int, default=8, help="clips of a few seconds")
    parser.add_argument("--long", type=int, default=4, help="clips of nearly 30 seconds")
    options = parser.parse_args()
    telemetry.turn_off()
    source, clips = checkpoint(options.model), choose_clips(options.short, options.long)
    groups = [
        entries_for(engine, format, source, options)
        for engine in chosen(FORMATS, options.engines)
        for format in chosen(FORMATS[engine], options.formats)
    ]
    if options.rounds == 0:
        return
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *(clip.samples for clip in clips))
        for number in range(1, options.rounds + 1):
            print(f"round {number} of {options.rounds}", file=sys.stderr)
            for group in groups:
                for entry in group:
                    entry.time_round(Path(file.name))

    normalize = transformers.WhisperTokenizer.from_pretrained(source).normalize
    wanted = [normalize(clip.text) for clip in clips]
    rows = []
    for group in groups:
        best = min(group, key=lambda entry: entry.median)
        error_rate = jiwer.wer(wanted, list(map(normalize, best.texts)))
        title, size = f"{TITLES[best.engine]}, {best.format}", size_of(best.model) / 2**20
        rows.append([title, f"{size:.0f}", f"{best.median:.2f}", f"{error_rate:.1%}"])
    seconds = sum(len(clip.samples) for clip in clips) / RATE
    words = sum(len(text.split()) for text in wanted)
    remark = f"The {len(clips)} clips have {seconds:.0f} seconds of speech, and {words} words."
    print(table(["Engine", "MiB", "Seconds", "Word error rate"], rows, remark))


if __name__ == "__main__":
    main()
