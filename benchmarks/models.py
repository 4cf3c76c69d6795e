"""Exports one of the suite's models, with a call and PyTorch's answer to it.

Weights are random, which does not change the time of a call.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision.models as vision
import transformers
from torch import Tensor, nn


@dataclass
class Model:
    module: nn.Module
    inputs: tuple[Tensor, ...]
    is_strict: bool = False
    dynamic_shapes: Any = None


Change = Callable[[Model, Path], None]


class FirstResult(nn.Module):
    """Passes inputs by keyword, and keeps the first field of the result."""

    def __init__(self, inner: nn.Module, *names: str, **fixed: Any) -> None:
        super().__init__()
        self.inner, self.names, self.fixed = inner, names, fixed

    def forward(self, *inputs: Tensor) -> Any:
        result = self.inner(**dict(zip(self.names, inputs, strict=True)), **self.fixed)
        return next(iter(result.values()))


class Step(nn.Module):
    def __init__(self, cached: nn.Module) -> None:
        super().__init__()
        self.cached = cached

    def forward(self, tokens: Tensor, positions: Tensor) -> Any:
        return self.cached(input_ids=tokens, cache_position=positions)


def image_model(module: nn.Module, side: int = 224) -> Model:
    # Untrained batch norms let activations shrink to nothing, so they get real statistics first.
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        module.train()(torch.randn(4, 3, side, side))
    return Model(module, (torch.randn(1, 3, side, side),))


def deeplab() -> Model:
    network = vision.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return image_model(FirstResult(network, "x"), 256)


def vit_base() -> Model:
    network = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))
    return Model(FirstResult(network, "pixel_values"), (torch.randn(1, 3, 224, 224),))


def minilm() -> Model:
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    module = FirstResult(transformers.BertModel(config), "input_ids", "attention_mask")
    return Model(module, (torch.randint(30000, (1, 128)), (torch.arange(128) < 100).long()[None]))


def minilm_dynamic() -> Model:
    """Exported for any batch and length, and called with three padded sentences."""
    sizes = {0: torch.export.Dim("batch", max=8), 1: torch.export.Dim("length", max=256)}
    mask = (torch.arange(90) < torch.tensor([[90], [61], [75]])).long()
    inputs = (torch.randint(30000, mask.shape), mask)
    return Model(minilm().module, inputs, dynamic_shapes=((sizes, sizes),))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(80, 256, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, frames: Tensor) -> Any:
        return self.layers(frames)[0]


def distilgpt2() -> Model:
    network = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))
    return Model(
        FirstResult(network, "input_ids", use_cache=False), (torch.randint(50000, (1, 64)),)
    )


def whisper_encoder() -> Model:
    network = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    return Model(FirstResult(network, "input_features"), (torch.randn(1, 80, 3000),))


def decode_step(network: transformers.PreTrainedModel) -> Model:
    """One step of a language model, in the middle of a KV cache of 256 tokens."""
    network.generation_config = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 256},
    )
    step = Step(transformers.TorchExportableModuleWithStaticCache(network))
    token = torch.randint(network.config.vocab_size, (1, 1))
    return Model(step, (token, torch.tensor([128])), is_strict=True)


def smollm2_decode() -> Model:
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    return decode_step(transformers.LlamaForCausalLM(config).eval())


MODELS: dict[str, Callable[[], Model]] = {
    "resnet18": lambda: image_model(vision.resnet18()),
    "resnet50": lambda: image_model(vision.resnet50()),
    "mobilenet_v2": lambda: image_model(vision.mobilenet_v2()),
    "mobilenet_v3_small": lambda: image_model(vision.mobilenet_v3_small()),
    "efficientnet_b0": lambda: image_model(vision.efficientnet_b0()),
    "deeplab": deeplab,
    "vit_base": vit_base,
    "minilm": minilm,
    "distilgpt2": distilgpt2,
    "whisper_encoder": whisper_encoder,
    "minilm_dynamic": minilm_dynamic,
    "lstm": lambda: Model(Recurrent(), (torch.randn(1, 50, 80),)),
    "smollm2_decode": smollm2_decode,
}


@torch.no_grad()
def export_made(make: Callable[[], Model], folder: Path, change: Change | None = None) -> None:
    torch.manual_seed(0)
    model = make()
    if change:
        change(model, folder)
    model.module.eval()
    program = torch.export.export(
        model.module, model.inputs, dynamic_shapes=model.dynamic_shapes, strict=model.is_strict
    )
    torch.export.save(program, folder / "model.pt2")
    np.savez(folder / "call.npz", *(tensor.numpy() for tensor in model.inputs))
    np.savez(folder / "expected.npz", model.module(*model.inputs).numpy())


def export(name: str, folder: Path, change: Change | None = None) -> None:
    export_made(MODELS[name], folder, change)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("-o", dest="folder", type=Path, required=True)
    options = parser.parse_args()
    export(options.name, options.folder)
