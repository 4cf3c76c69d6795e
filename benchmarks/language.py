"""What `--quantize` does to SmolLM2-135M: its speed beside llama.cpp's, and its perplexity.

The text is the start of Ambrose Bierce's "The Devil's Dictionary" (1911), from Debian's dict-devil.
"""

import gzip
import json
import math
import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from models import decode_step, export_made
from torch import Tensor, nn

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = Path("/usr/share/dictd/devil.dict.dz")
LLAMA = Path(__file__).parents[1] / ".cache" / "llama" / "bin"
# conda-forge's x86 build uses no AVX, so a fair comparison needs one that was made for this
# processor.
LLAMA_BUILDS = {"conda-forge": LLAMA / "llama-bench"}
if "LLAMA_BENCH" in os.environ:
    LLAMA_BUILDS["built for the processor"] = Path(os.environ["LLAMA_BENCH"])
WINDOW, WINDOWS = 512, 16
ROUNDS = 5
FORMATS = {"float32": [], "int8": ["--quantize", "int8"], "int4": ["--quantize", "int4"]}


def output_of(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), capture_output=True, check=True, text=True
    ).stdout


def dictionary_text() -> str:
    return " ".join(gzip.decompress(TEXT.read_bytes()).decode().split("ABASEMENT", 1)[1].split())


class Loss(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor) -> Tensor:
        scores = self.model(input_ids=tokens, use_cache=False).logits
        return nn.functional.cross_entropy(scores[0, :-1], tokens[0, 1:])


def write_gguf(model: transformers.PreTrainedModel, path: Path) -> None:
    """Good for timing alone: it has no tokenizer, and its heads are not in llama.cpp's order."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        writer.add_tensor(names.get_name(name, [".weight"]) or name, weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass
class Language:
    taper: Path
    folder: Path
    threads: str

    def prepare(self) -> None:
        if (self.folder / "q4_0.gguf").exists():
            return
        self.folder.mkdir(exist_ok=True)
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
        tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(
            dictionary_text()[: 8 * WINDOW * WINDOWS]
        ).input_ids
        windows = torch.tensor(tokens[: WINDOW * WINDOWS]).view(WINDOWS, 1, WINDOW)
        for k, window in enumerate(windows):
            np.savez(self.folder / f"window{k}.npz", window.numpy())
        with torch.no_grad():
            torch.export.save(
                torch.export.export(Loss(model), (windows[0].clone(),)), self.folder / "loss.pt2"
            )
        export_made(lambda: decode_step(model), self.folder)
        write_gguf(model, self.folder / "f32.gguf")
        output_of(
            LLAMA / "llama-quantize", self.folder / "f32.gguf", self.folder / "q4_0.gguf", "Q4_0"
        )

    def perplexity(self, name: str) -> float:
        program, losses = self.folder / "loss.pte", self.folder / "losses"
        output_of(self.taper, "compile", self.folder / "loss.pt2", "-o", program, *FORMATS[name])
        output_of(self.taper, "run", program, "-i", *self.folder.glob("window*.npz"), "-o", losses)
        return math.exp(
            statistics.mean(float(next(iter(np.load(file).values()))) for file in losses.iterdir())
        )

    def our_speed(self, program: Path, call: Path) -> float:
        flags = ["--threads", self.threads, "--warm-up", 0.2, "--seconds", 1, "--json"]
        report = json.loads(output_of(self.taper, "run", program, "-i", call, *flags))
        return 1e3 / float(report["median_ms"])

    def llama_speed(self, bench: Path, file: Path) -> float:
        """The better of two runs of 64 tokens around position 128, where our step is."""
        flags = ["-p", 0, "-n", 64, "-d", 96, "-r", 2, "-t", self.threads, "-dev", "none"]
        [report] = json.loads(output_of(bench, "-m", file, *flags, "-o", "json"))
        return float(max(report["samples_ts"]))

    def compare(self) -> dict[str, tuple[float, int]]:
        """Tokens per second and the file's bytes, for each format and each build of llama.cpp."""
        step, call = self.folder / "model.pt2", self.folder / "call.npz"
        files = {name: self.folder / f"{name}.pte" for name in FORMATS}
        for name, file in files.items():
            output_of(self.taper, "compile", step, "-o", file, *FORMATS[name])
        files |= dict.fromkeys(LLAMA_BUILDS, self.folder / "q4_0.gguf")

        def speed(name: str) -> float:
            if name in FORMATS:
                return self.our_speed(files[name], call)
            return self.llama_speed(LLAMA_BUILDS[name], files[name])

        rounds = [{name: speed(name) for name in files} for _ in range(ROUNDS)]
        return {
            name: (statistics.median(each[name] for each in rounds), file.stat().st_size)
            for name, file in files.items()
        }
