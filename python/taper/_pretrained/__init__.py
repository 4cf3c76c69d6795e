"""From a Hugging Face model's name to a program that generates.

The other modules here import torch and transformers, which `import taper` must not.
"""

import importlib.util
import operator
import os
import warnings
from collections.abc import Sequence
from typing import Literal

from taper._compile import Compiled, compile
from taper._errors import FileError, InvalidArgumentError, UnsupportedError
from taper._files import PathLike, as_paths

_PACKAGES = ("torch", "transformers")


def from_pretrained(
    name_or_folder: PathLike,
    *,
    quantize: Literal["int8", "int4"] | None = None,
    calibrate: PathLike | Sequence[PathLike] = (),
    max_error: float | None = None,
    keep: str | Sequence[str] = (),
    context: int | None = None,
    backend: Literal["portable", "xnnpack", "vulkan", "openvino"] = "portable",
    language: str | None = None,
    task: Literal["transcribe", "translate"] | None = None,
) -> Compiled:
    """Compiles a Hugging Face model that generates text, with its cache and its tokenizer.

    It takes causal language models, and encoder-decoders such as T5 and Whisper. `calibrate` has
    text files to fit a causal model's quantized weights to. `context` is how many tokens the cache
    holds: by default the model's limit, and at most 4096. `language` and `task` are for Whisper,
    which otherwise detects the language and transcribes. The others are as for `compile`.
    """
    if quantize not in (None, "int8", "int4"):
        raise InvalidArgumentError(f"quantize is {quantize!r}, not 'int8', 'int4' or None")
    is_quantized = quantize is not None or max_error is not None
    if (calibrate or keep) and not is_quantized:
        raise InvalidArgumentError("calibrate and keep need quantize or max_error")
    if context is not None and operator.index(context) < 2:
        raise InvalidArgumentError(f"the context must be at least 2 tokens, and is {context}")
    texts = as_paths(calibrate or ())
    if absent := [path for path in texts if not path.is_file()]:  # Before the long export.
        raise FileError(f"there is no file {absent[0]} to calibrate on")
    if missing := [name for name in _PACKAGES if importlib.util.find_spec(name) is None]:
        advice = f"pip install {' '.join(missing)}"
        raise UnsupportedError(
            f"from_pretrained needs {' and '.join(missing)}\n  help: {advice}", help=advice
        )
    from taper._pretrained import causal, encoder_decoder, generation, prompt
    from taper._pretrained.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(os.fspath(name_or_folder))
    context = checkpoint.choose_context(context)
    files = generation.files(checkpoint)
    if texts and "tokenizer.json" not in files:
        raise InvalidArgumentError("calibrate needs a tokenizer, and the model has none")
    narrow_cache = is_quantized or checkpoint.is_narrow
    if checkpoint.model.config.is_encoder_decoder:
        if texts:
            raise InvalidArgumentError("calibrate is for causal models, and not encoder-decoders")
        start = prompt.make_prompt(checkpoint.model.generation_config, language, task)
        encode, forward = encoder_decoder.export(checkpoint, context, narrow_cache, start)
        methods, constants = {"encode": encode}, {"get_decoder_start_ids": prompt.start_ids(start)}
    else:
        if language is not None or task is not None:
            raise InvalidArgumentError("a causal model has no language or task to choose")
        forward, methods, constants = causal.export(checkpoint, context, narrow_cache), {}, {}
    kept = [*([keep] if isinstance(keep, str) else keep), *checkpoint.routers()]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "methods share state")  # That is what `encode` is for.
        return compile(
            forward.program,
            methods=methods,
            backend=backend,
            constants=generation.constants(checkpoint, forward) | constants,
            files=files,
            quantize=quantize,
            calibrate=texts or None,
            max_error=max_error,
            keep=[f"model.{pattern}" for pattern in kept if is_quantized],
        )
