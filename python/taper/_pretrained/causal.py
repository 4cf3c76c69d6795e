"""Exports a causal language model."""

import inspect
from typing import Any

import torch
import transformers

from taper._pretrained import decoder
from taper._pretrained.cache import DecoderCache
from taper._pretrained.checkpoint import Checkpoint


class _Forward(torch.nn.Module):
    def __init__(self, model: Any, cache: DecoderCache) -> None:
        super().__init__()
        self.model, self.cache = model, cache

    def forward(self, tokens: torch.Tensor, pos: torch.Tensor) -> torch.Tensor:
        positions = pos + torch.arange(tokens.shape[1])
        optional = {"position_ids": positions[None], "logits_to_keep": 1}
        accepted = inspect.signature(self.model.forward).parameters
        result = self.model(
            input_ids=tokens,
            cache=self.cache.at(positions),
            use_cache=True,
            **{name: value for name, value in optional.items() if name in accepted},
        )
        logits: torch.Tensor = result.logits[:, -1]
        return logits


def export(checkpoint: Checkpoint, context: int, narrow_cache: bool) -> decoder.Decoder:
    model, tokens = checkpoint.model, decoder.example_tokens(checkpoint, context)
    with decoder.exporting(checkpoint):
        probe = transformers.DynamicCache(config=model.config)
        wanted = model(input_ids=tokens, cache=probe, use_cache=True).logits[0]
        cache = DecoderCache(probe, context, narrow_cache)
        forward = decoder.export(_Forward(model, cache), tokens, cache)
        decoder.verify(forward, tokens, wanted)
    return forward
