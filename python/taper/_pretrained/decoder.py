"""What all decoders share: `forward(tokens, pos)` gives the last token's logits."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.export import Dim, ExportedProgram

from taper._errors import UnsupportedError
from taper._pretrained.cache import DecoderCache
from taper._pretrained.checkpoint import Checkpoint

# A prompt goes in chunks of this many tokens, which bounds the memory of a call.
_LONGEST_CHUNK = 512
# The quantizer measures its error on the example, and text tells more than arbitrary tokens do.
_EXAMPLE = (
    "The lighthouse keeper climbed the stairs each evening, lit the lamp, and wrote in his book "
    "which ships had passed, and what the weather was like."
)
_EXAMPLE_TOKENS = 24


@dataclass(frozen=True)
class Decoder:
    program: ExportedProgram
    longest_chunk: int
    cache: DecoderCache


def example_tokens(checkpoint: Checkpoint, context: int) -> torch.Tensor:
    count = min(_EXAMPLE_TOKENS, context)
    text = checkpoint.tokenizer(_EXAMPLE).input_ids if checkpoint.tokenizer is not None else []
    return torch.tensor([[*text, *range(count)][:count]]) % int(checkpoint.config.vocab_size)


@contextlib.contextmanager
def exporting(checkpoint: Checkpoint) -> Iterator[None]:
    """Turns whatever the model's code or `torch.export` raises into a refusal."""
    try:
        with torch.no_grad():
            yield
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        kind = type(checkpoint.model).__name__.removeprefix("Parametrized")
        raise UnsupportedError(f"'{checkpoint.name}' ({kind}) does not export: {reason}") from error


def export(module: torch.nn.Module, tokens: torch.Tensor, cache: DecoderCache) -> Decoder:
    # The code of recurrent layers loops over a longer call in Python, which fixes its length.
    longest = 1 if cache.is_recurrent else min(_LONGEST_CHUNK, cache.length)
    program = torch.export.export(
        module,
        (tokens[:, :longest].clone(), torch.tensor([0])),
        dynamic_shapes=({1: Dim("tokens", min=1, max=longest)}, None) if longest > 1 else None,
    )
    return Decoder(program, longest, cache)


def verify(decoder: Decoder, tokens: torch.Tensor, wanted: torch.Tensor) -> None:
    """Requires the logits that the model itself gave for each token, from chunks and then a step.

    Model code that counts positions by itself, or that treats one token apart, exports without
    complaint and is wrong.
    """
    tolerance = max(1e-3, 64 * torch.finfo(decoder.cache.dtype).eps)
    module, last = decoder.program.module(), tokens.shape[1] - 1
    for first, end in itertools.pairwise([*range(0, last, decoder.longest_chunk), last, last + 1]):
        got = module(tokens[:, first:end], torch.tensor([first]))[0]
        allowed = ~got.isneginf()
        change = got[allowed].log_softmax(0) - wanted[end - 1, allowed].log_softmax(0)
        if not change.square().mean().sqrt() <= tolerance * wanted[end - 1].std():
            raise UnsupportedError("with a cache of fixed length it gives other logits")
    decoder.cache.clear()
