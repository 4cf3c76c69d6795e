"""Exports a language model as two graphs that keep one KV cache in their buffers."""

import argparse
from pathlib import Path

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Step(torch.nn.Module):
    """Takes some tokens and their positions, and gives the logits for the token after them."""

    def __init__(self, name: str, context: int) -> None:
        super().__init__()
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        model.generation_config = transformers.GenerationConfig(
            use_cache=True,
            cache_implementation="static",
            cache_config={"batch_size": 1, "max_cache_len": context},
        )
        self.cached = transformers.TorchExportableModuleWithStaticCache(model.eval())

    def forward(self, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.cached(input_ids=tokens, cache_position=positions)
        return scores[0, -1]


def export(name: str, context: int, folder: Path) -> None:
    """Writes prefill.pt2, for a prompt of any length, and decode.pt2, for one token."""
    step = Step(name, context)
    length = torch.export.Dim("length", max=context - 1)
    methods = {"prefill": (4, ({1: length}, {0: length})), "decode": (1, None)}
    folder.mkdir(parents=True, exist_ok=True)
    for method, (count, sizes) in methods.items():
        example = (torch.ones(1, count, dtype=torch.int64), torch.arange(count))
        with torch.no_grad():
            program = torch.export.export(step, example, dynamic_shapes=sizes, strict=True)
        torch.export.save(program, folder / f"{method}.pt2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--model", default=MODEL, help="a name on the Hugging Face hub, or a folder"
    )
    parser.add_argument("--context", type=int, default=1024, help="the tokens that the cache holds")
    arguments = parser.parse_args()
    export(arguments.model, arguments.context, arguments.folder)


if __name__ == "__main__":
    main()
