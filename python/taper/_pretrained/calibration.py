"""Text files become the calls that a language model is calibrated on."""

from pathlib import Path

import torch

from taper._errors import FileError, InvalidArgumentError, InvalidFileError
from taper._pretrained.checkpoint import Checkpoint
from taper._pretrained.decoder import LONGEST_CHUNK, Decoder

# More text takes longer, and gains next to nothing.
_MOST_WINDOWS = 32
# A call shows only its last token to the head and to the measure of the error, so calls are short.
_CALL_TOKENS = 16


def read_text(path: Path) -> str:
    import charset_normalizer  # Only calibrating needs it.

    try:
        decoded = charset_normalizer.from_path(path).best()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    if decoded is None:
        raise InvalidFileError(f"{path} is not a text file")
    if not (text := "\n".join(str(decoded).splitlines())).strip():
        raise InvalidFileError(f"{path} has no text")
    return text


def calls(
    checkpoint: Checkpoint, texts: list[str], decoder: Decoder
) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Windows from all over the texts, each of which starts at position 0 as a prompt does."""
    tokenizer = checkpoint.tokenizer
    if tokenizer is None:
        raise InvalidArgumentError(f"calibrate needs a tokenizer, and '{checkpoint.name}' has none")
    start = [each for each in tokenizer("").input_ids[:1] if each == tokenizer.bos_token_id]
    size = min(LONGEST_CHUNK, decoder.cache.length) - len(start)
    step = min(_CALL_TOKENS, decoder.longest_chunk)
    windows = [
        start + tokens[first : first + size]
        for tokens in tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        for first in range(0, len(tokens), size)
    ]
    chosen = torch.randperm(len(windows), generator=torch.Generator().manual_seed(0))
    return [
        (torch.tensor([windows[k][first : first + step]]), torch.tensor([first]))
        for k in chosen[:_MOST_WINDOWS].tolist()
        for first in range(0, len(windows[k]), step)
    ]
