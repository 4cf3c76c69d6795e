"""What every engine is given for a language model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from corpus import dictionary_text, quotations

from generation.artifacts import cached

CONTEXT = 4096
WINDOWS, WINDOW = 8, 512
# Tokens in the prompt that is timed, and in those after which `STEPS` steps of decoding are.
PROMPT, DEPTHS, STEPS = 512, (64, 2048), 32
SHORT_PROMPT = 16
CHARACTERS = 30_000


@dataclass
class Workload:
    source: Path
    folder: Path
    threads: int

    def text(self, name: str, content: str) -> Path:
        return cached(self.folder / name, lambda file: file.write_text(content))

    @property
    def test_text(self) -> Path:
        return self.text("test.txt", dictionary_text()[:CHARACTERS])

    @property
    def calibration_text(self) -> Path:
        return self.text("calibration.txt", quotations()[:CHARACTERS])

    def prompt(self, length: int) -> Path:
        def write(file: Path) -> None:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.source)
            tokens = tokenizer.encode(self.test_text.read_text(), add_special_tokens=False)
            file.write_text(str(tokenizer.decode(tokens[:length])))

        return cached(self.folder / f"prompt{length}.txt", write)

    @property
    def reference(self) -> Path:
        """A folder with the windows' tokens, and float32's predictions of their second halves."""

        @torch.no_grad()
        def write(folder: Path) -> None:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.source)
            tokens = tokenizer.encode(self.test_text.read_text())
            windows = torch.tensor(tokens[: WINDOWS * WINDOW]).view(WINDOWS, WINDOW)
            model = transformers.AutoModelForCausalLM.from_pretrained(
                self.source, dtype=torch.float32
            )
            logits = [
                model(row[None, :-1], logits_to_keep=WINDOW // 2 - 1).logits for row in windows
            ]
            folder.mkdir()
            np.save(folder / "tokens.npy", windows[:, :-1].numpy())
            np.save(folder / "log_probabilities.npy", torch.cat(logits).log_softmax(-1).numpy())

        return cached(self.folder / "reference", write)
