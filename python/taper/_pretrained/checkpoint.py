"""Loads a model and its tokenizer, and has the model compute in float32."""

import itertools
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.utils import parametrize

from taper._errors import Error, FileError, InvalidArgumentError, InvalidFileError, UnsupportedError

_LONGEST_DEFAULT_CONTEXT = 4096
# With relative positions an encoder-decoder has no limit, but T5 learned on inputs this long.
_DEFAULT_ENCODER_CONTEXT = 512
_LIMIT_NAMES = ("max_position_embeddings", "max_target_positions", "max_seq_len")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.json", "spiece.model")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    model: Any
    tokenizer: Any
    """None if it has none."""
    extractor: Any
    """What makes features of sound. None for a model that reads text."""
    is_narrow: bool
    """Whether its weights have 16 bits."""

    @staticmethod
    def load(name: str) -> "Checkpoint":
        try:
            model, tokenizer = _load_model(name), _load_tokenizer(name)
            extractor = None if model.main_input_name == "input_ids" else _load_extractor(name)
        except Error:
            raise
        except Exception as error:  # Each library that it calls has errors of its own.
            kind = FileError if isinstance(error, OSError) else InvalidFileError
            raise kind(f"cannot load '{name}': {error}") from error
        is_narrow = model.dtype.itemsize < 4
        _compute_in_float32(model)
        _fix_rotary_frequencies(model)
        return Checkpoint(name, model, tokenizer, extractor, is_narrow)

    @property
    def config(self) -> Any:
        """The decoder's."""
        return self.model.config.get_text_config(decoder=True)

    def choose_context(self, wanted: int | None) -> int:
        limits: list[int] = [getattr(self.config, name, None) or 0 for name in _LIMIT_NAMES]
        # Past this length LongRoPE has other frequencies, for which the cache is filled anew.
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            limits.append(rope["original_max_position_embeddings"])
        limits = [limit for limit in limits if limit > 0]
        if wanted is None and not limits and self.model.config.is_encoder_decoder:
            return _DEFAULT_ENCODER_CONTEXT
        if wanted is None:
            return min([*limits, _LONGEST_DEFAULT_CONTEXT])
        if limits and wanted > min(limits):
            raise InvalidArgumentError(
                f"a context of {wanted} tokens is past the limit of '{self.name}', {min(limits)}"
            )
        return int(wanted)

    def routers(self) -> list[str]:
        """The modules that choose experts. Rounding their weights would change the choices."""
        return [
            f"{path}.{name}"
            for path, block in self.model.named_modules()
            if (count := getattr(getattr(block, "experts", None), "num_experts", None))
            for name, child in block.named_children()
            if hasattr(child, "weight") and len(child.weight) == count
        ]


def _load_config(name: str) -> Any:
    path = Path(name)
    if path.exists() and not (path / "config.json").is_file():
        raise FileError(f"'{name}' is not a model's folder, which has a config.json")
    try:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        if path.exists() or not isinstance(error, OSError):
            raise UnsupportedError(f"transformers does not take '{name}': {error}") from error
        raise FileError(
            f"'{name}' is neither a folder nor a model that Hugging Face gives: {error}"
        ) from error


def _loader_for(name: str, config: Any) -> Any:
    """Many kinds of model have a causal class too, so the class that was saved decides."""
    saved = [getattr(transformers, each, None) for each in config.architectures or ()]
    generates = all(each is None or each.can_generate() for each in saved)
    loaders = (
        [transformers.AutoModelForSeq2SeqLM, transformers.AutoModelForSpeechSeq2Seq]
        if config.is_encoder_decoder
        else [transformers.AutoModelForCausalLM]
    )
    for loader in loaders:
        if generates and type(config) in loader._model_mapping:
            return loader
    advice = "give its module to taper.compile"
    kind = ", ".join(config.architectures or [config.model_type])
    raise UnsupportedError(
        f"'{name}' is a {kind}, and not a model that generates text\n  help: {advice}", help=advice
    )


def _load_model(name: str) -> Any:
    config = _load_config(name)
    if getattr(config, "quantization_config", None):
        advice = "give the model that it was made from, with quantize="
        raise UnsupportedError(f"'{name}' is already quantized\n  help: {advice}", help=advice)
    model, report = _loader_for(name, config).from_pretrained(
        name, dtype="auto", trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):  # transformers makes those up.
        raise InvalidFileError(f"'{name}' lacks {len(missing)} of its weights, as {missing[0]}")
    return model.eval().requires_grad_(False)


def _load_tokenizer(name: str) -> Any:
    """Without its files, transformers fails or else makes one of a few special tokens."""
    if not any(transformers.utils.has_file(name, file) for file in _TOKENIZER_FILES):
        warnings.warn(f"'{name}' has no tokenizer, so the program takes only tokens", stacklevel=4)
        return None
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        warnings.warn(f"the tokenizer of '{name}' has no tokenizer.json to store", stacklevel=4)
    return tokenizer


def _load_extractor(name: str) -> Any:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
    if not isinstance(extractor, transformers.WhisperFeatureExtractor):
        kind = type(extractor).__name__
        raise UnsupportedError(f"'{name}' needs a {kind}, and taper has only Whisper's features")
    return extractor


class _Widen(torch.nn.Module):
    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight.float()


def _compute_in_float32(model: torch.nn.Module) -> None:
    """A 16-bit matrix is widened where it is read, so it stays small in memory and in the file."""
    for module in list(model.modules()):
        tensors = itertools.chain(
            module.named_parameters(recurse=False), module.named_buffers(recurse=False)
        )
        for name, tensor in list(tensors):
            if not tensor.is_floating_point() or tensor.dtype == torch.float32:
                continue
            if tensor.dim() > 1 and tensor.dtype.itemsize < 4:
                parametrize.register_parametrization(module, name, _Widen(), unsafe=True)
            else:
                tensor.data = tensor.data.float()


def _fix_rotary_frequencies(model: torch.nn.Module) -> None:
    """These kinds look at the positions, but change only past the limit of `choose_context`."""
    for module in model.modules():
        if getattr(module, "rope_type", None) in ("dynamic", "longrope"):
            module.rope_type = "default"  # type: ignore[assignment]
