"""How each engine converts a language model, and how it is run."""

import argparse
import json
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from generation.artifacts import cached, folder_for_taper
from generation.processes import Command, output_of
from generation.workload import CONTEXT, DEPTHS, PROMPT, STEPS, WINDOW, WINDOWS, Workload

WORKER = Path(__file__).with_name("language_worker.py")


class Engine(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    suffix: ClassVar[str] = ""
    # What `convert` needs for each.
    formats: ClassVar[Mapping[str, Any]]
    # Where no one setting is best at everything, each column takes its best.
    settings: ClassVar[Sequence[Command]] = [[]]
    # The same, for those that change only the start and the memory.
    loadings: ClassVar[Sequence[Command]] = [[]]

    def __init__(self, work: Workload, options: argparse.Namespace) -> None:
        self.work, self.options = work, options

    @cached_property
    def folder(self) -> Path:
        return self.work.folder / self.name

    @abstractmethod
    def convert(self, recipe: Any, model: Path) -> None: ...

    @abstractmethod
    def divergence(self, model: Path) -> float: ...

    @abstractmethod
    def speeds(self, model: Path, setting: Command) -> list[float]:
        """Tokens a second for the prompt, and then for decoding at each depth."""

    @abstractmethod
    def command(self, model: Path, prompt: Path, tokens: int) -> Command:
        """Generates greedily, and prints nothing before the first token."""

    def worker(self, python: object, task: str, model: Path, *inputs: Path) -> Command:
        limits = ["--threads", self.work.threads, "--context", CONTEXT]
        return [python, WORKER, task, self.name, model, *inputs, *limits]

    @property
    def timed_prompts(self) -> list[Path]:
        return [self.work.prompt(length) for length in [PROMPT, *DEPTHS]]


def speeds_in(reports: list[dict[str, float]]) -> list[float]:
    first, *rest = reports
    decoding = [1e3 * (report["tokens"] - 1) / report["decode_ms"] for report in rest]
    return [1e3 * first["prompt_tokens"] / first["prefill_ms"], *decoding]


class Taper(Engine):
    name, title, suffix = "taper", "taper", ".pte"
    # How to quantize, and whether to calibrate.
    formats: ClassVar = {
        "unquantized": (None, False),
        "int8": ("int8", False),
        "int4": ("int4", False),
        "int4-calibrated": ("int4", True),
    }

    @cached_property
    def folder(self) -> Path:
        return folder_for_taper(self.work.folder)

    def convert(self, recipe: tuple[Any, bool], model: Path) -> None:
        import taper

        quantize, is_calibrated = recipe
        texts = [self.work.calibration_text] if is_calibrated else []
        taper.from_pretrained(
            self.work.source, quantize=quantize, calibrate=texts, context=CONTEXT
        ).save(model)

    def divergence(self, model: Path) -> float:
        command = self.worker(sys.executable, "divergence", model, self.work.reference)
        return float(output_of(*command))

    def speeds(self, model: Path, setting: Command) -> list[float]:
        commands = [self.command(model, prompt, STEPS + 1) for prompt in self.timed_prompts]
        return speeds_in([json.loads(output_of(*command, "--json")) for command in commands])

    def command(self, model: Path, prompt: Path, tokens: int) -> Command:
        text = ["--raw", "--prompt-file", prompt, "--max-tokens", tokens, "--ignore-eos"]
        device = ["--device", "cpu", "--threads", self.work.threads]
        return [self.options.taper, "generate", model, *text, "--temperature", 0, *device]


class LlamaCpp(Engine):
    name, title, suffix = "llama.cpp", "llama.cpp", ".gguf"
    # The type, and whether it has an importance matrix.
    formats: ClassVar = {
        "Q8_0": ("Q8_0", False),
        "Q4_0": ("Q4_0", False),
        "IQ4_NL": ("IQ4_NL", False),
        "IQ4_NL-imatrix": ("IQ4_NL", True),
    }
    settings: ClassVar = [["--flash-attn", "on"], ["--flash-attn", "off"]]
    loadings: ClassVar = [["--load-mode", "mmap"], ["--load-mode", "none"]]

    def program(self, name: str) -> Path:
        checkout: Path = self.options.llama_cpp
        for path in sorted(checkout.glob(f"*/bin/llama-{name}")):
            return path
        raise SystemExit(f"error: build llama-{name} in a folder of {checkout}")

    def tool(self, name: str, model: Path) -> Command:
        return [self.program(name), "--model", model, "--threads", self.work.threads]

    @property
    def floats(self) -> Path:
        convert = [sys.executable, self.options.llama_cpp / "convert_hf_to_gguf.py"]
        return cached(
            self.folder / "F32.gguf",
            lambda file: output_of(*convert, self.work.source, "--outtype=f32", "--outfile", file),
        )

    @property
    def importance_matrix(self) -> Path:
        command = [*self.tool("imatrix", self.floats), "--file", self.work.calibration_text]
        return cached(
            self.folder / "imatrix.gguf",
            lambda file: output_of(*command, "--ctx-size", WINDOW, "--no-ppl", "--output", file),
        )

    def convert(self, recipe: tuple[str, bool], model: Path) -> None:
        kind, has_matrix = recipe
        matrix = ["--imatrix", self.importance_matrix] if has_matrix else []
        output_of(self.program("quantize"), *matrix, self.floats, model, kind, self.work.threads)

    def divergence(self, model: Path) -> float:
        """Its own tool takes the same mean, against its own float32."""

        def perplexity(of: Path, base: Path, *flags: object) -> str:
            windows = ["--ctx-size", WINDOW, "--chunks", WINDOWS, "--kl-divergence-base", base]
            return output_of(*self.tool("perplexity", of), *windows, *flags)

        base = cached(
            self.folder / "F32.logits",
            lambda file: perplexity(self.floats, file, "--file", self.work.test_text),
        )
        [mean] = re.findall(r"Mean +KLD: +(\S+)", perplexity(model, base, "--kl-divergence"))
        return float(mean)

    def speeds(self, model: Path, setting: Command) -> list[float]:
        def bench(*test: object) -> list[float]:
            flags = [*setting, *test, "--repetitions", 1, "--output", "json"]
            rows = json.loads(output_of(*self.tool("bench", model), *flags))
            return [row["avg_ts"] for row in rows]

        depths = ",".join(map(str, DEPTHS))
        return bench("-p", PROMPT, "-n", 0) + bench("-p", 0, "-n", STEPS, "-d", depths)

    def command(self, model: Path, prompt: Path, tokens: int) -> Command:
        text = ["--no-conversation", "--file", prompt, "--predict", tokens, "--ignore-eos"]
        quick = ["--no-display-prompt", "--no-warmup", "--fit", "off"]
        return [*self.tool("completion", model), *text, "--temp", 0, "--ctx-size", CONTEXT, *quick]


class PythonPeer(Engine):
    def divergence(self, model: Path) -> float:
        command = self.worker(self.options.peers_python, "divergence", model, self.work.reference)
        return float(output_of(*command))

    def speeds(self, model: Path, setting: Command) -> list[float]:
        command = self.worker(self.options.peers_python, "time", model, *self.timed_prompts)
        return speeds_in(json.loads(output_of(*command, "--max-tokens", STEPS + 1, *setting)))

    def command(self, model: Path, prompt: Path, tokens: int) -> Command:
        command = self.worker(self.options.peers_python, "generate", model, prompt)
        return [*command, "--max-tokens", tokens]


class OnnxRuntime(PythonPeer):
    name, title = "onnxruntime", "ONNX Runtime GenAI"
    # Groups of 32 and int8 activations are its defaults. As llama.cpp does, "k_quant_last" searches
    # for scales, and keeps the output layer in 8 bits.
    formats: ClassVar = {"int8": ("int8", "default"), "int4": ("int4", "k_quant_last")}

    def convert(self, recipe: tuple[str, str], model: Path) -> None:
        precision, algorithm = recipe
        config = json.loads((self.work.source / "config.json").read_text())
        shared = json.dumps(config.get("tie_word_embeddings", False))
        extras = [f"algo_config={algorithm}", f"shared_embeddings={shared}", "prune_lm_head=true"]
        output_of(
            *[self.options.peers_python, "-m", "onnxruntime_genai.models.builder"],
            *["--input", self.work.source, "--output", model, "--cache_dir", model / "cache"],
            *["--precision", precision, "--execution_provider", "cpu"],
            *["--extra_options", *extras, "hf_token=false"],
        )


class OpenVino(PythonPeer):
    name, title = "openvino", "OpenVINO GenAI"
    formats: ClassVar = {"int8": ["int8"], "int4": ["int4", "--group-size", 32, "--ratio", 1]}
    settings: ClassVar = [["--attention", "PA"], ["--attention", "SDPA"]]
    loadings: ClassVar = [[], ["--cache"]]

    def convert(self, recipe: Command, model: Path) -> None:
        output_of(
            *[self.options.peers_python.with_name("optimum-cli"), "export", "openvino", model],
            *["--model", self.work.source, "--task", "text-generation-with-past"],
            *["--weight-format", *recipe],
        )


ENGINES: dict[str, type[Engine]] = {
    engine.name: engine for engine in (Taper, LlamaCpp, OnnxRuntime, OpenVino)
}
