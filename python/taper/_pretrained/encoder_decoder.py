"""Exports an encoder-decoder as two methods, which share the cross-attention cache."""

from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from taper._pretrained import decoder
from taper._pretrained.audio import LogMel
from taper._pretrained.cache import CrossAttentionCache, DecoderCache
from taper._pretrained.checkpoint import Checkpoint
from taper._pretrained.prompt import Prompt, banned_tokens


def _decode(
    model: Any, tokens: torch.Tensor, encoded: torch.Tensor, cache: Any, **rest: Any
) -> Any:
    outputs = BaseModelOutput(last_hidden_state=encoded)
    return model(
        decoder_input_ids=tokens, encoder_outputs=outputs, cache=cache, use_cache=True, **rest
    ).logits


class _Encode(torch.nn.Module):
    def __init__(self, model: Any, features: torch.nn.Module, cross: CrossAttentionCache) -> None:
        super().__init__()
        self.model, self.features, self.cross = model, features, cross

    def forward(self, source: torch.Tensor) -> torch.Tensor:
        """Gives the mean of the encoder's output, by which the quantizer judges its error."""
        encoded: torch.Tensor = self.model.get_encoder()(self.features(source))[0]
        # A step of the decoder projects the keys and values. The rest of it is dead code.
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        _decode(self.model, torch.zeros(1, 1, dtype=torch.int64), encoded, cache)
        self.cross.fill(cache.cross_attention_cache)
        return encoded.mean(1)


class _Forward(torch.nn.Module):
    banned: torch.Tensor

    def __init__(
        self,
        model: Any,
        cache: DecoderCache,
        cross: CrossAttentionCache,
        width: int,
        banned: torch.Tensor,
    ) -> None:
        super().__init__()
        self.model, self.cache, self.cross, self.width = model, cache, cross, width
        self.banned, self.bans_any = torch.nn.Buffer(banned), bool(banned.any())

    def forward(self, tokens: torch.Tensor, pos: torch.Tensor) -> torch.Tensor:
        positions = pos + torch.arange(tokens.shape[1])
        cache = EncoderDecoderCache(self.cache.at(positions), self.cross.filled())
        unread = torch.zeros(1, self.cross.length, self.width)
        scores = _decode(self.model, tokens, unread, cache, attention_mask=self.cross.mask())
        logits: torch.Tensor = scores[:, -1]
        if not self.bans_any:
            return logits
        row = positions[-1:].clamp(max=len(self.banned) - 1)
        return logits.masked_fill(self.banned[row], -torch.inf)


def _example_sound(count: int) -> torch.Tensor:
    """A rising tone in a little noise."""
    noise = torch.randn(count, generator=torch.Generator().manual_seed(0))
    return 0.2 * torch.sin(0.2 * torch.arange(count).square() / count) + 0.01 * noise


def export(
    checkpoint: Checkpoint, context: int, narrow_cache: bool, prompt: Prompt
) -> tuple[ExportedProgram, decoder.Decoder]:
    """`encode` and `forward`."""
    model, extractor = checkpoint.model, checkpoint.extractor
    tokens = decoder.example_tokens(checkpoint, context)
    features: torch.nn.Module
    if extractor is None:
        features, source = torch.nn.Identity(), tokens
        sizes = {1: Dim("source", min=1, max=context)}
    else:
        features, source = LogMel(extractor), _example_sound(extractor.n_samples // 2)
        sizes = {0: Dim("source", min=1, max=extractor.n_samples)}
    banned = banned_tokens(prompt, model.generation_config, checkpoint.config.vocab_size)

    with decoder.exporting(checkpoint):
        encoded = model.get_encoder()(features(source))[0]
        probe = EncoderDecoderCache(DynamicCache(), DynamicCache())
        wanted = _decode(model, tokens, encoded, probe)[0]
        cache = DecoderCache(probe.self_attention_cache, context, narrow_cache)
        cross = CrossAttentionCache(
            probe.cross_attention_cache,
            context if extractor is None else encoded.shape[1],
            narrow_cache,
            is_padded=extractor is None,
        )
        encoder = _Encode(model, features, cross)
        encode = torch.export.export(encoder, (source,), dynamic_shapes=(sizes,))
        forward = decoder.export(
            _Forward(model, cache, cross, encoded.shape[2], banned), tokens, cache
        )
        encode.module()(source)
        decoder.verify(forward, tokens, wanted)
        cross.clear()
    return encode, forward
