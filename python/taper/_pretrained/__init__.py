"""From a Hugging Face model's name to a program that generates.

The other modules here import torch and transformers, which `import taper` must not.
"""

import importlib.util
import operator
import os
from collections.abc import Sequence
from typing import Literal

from taper._compile import Compiled, compile
from taper._errors import InvalidArgumentError, UnsupportedError
from taper._files import PathLike, as_paths

_PACKAGES = ("torch", "transformers")


def from_pretrained(
    name_or_folder: PathLike,
    *,
    quantize: Literal["int8", "int4"] | None = None,
    calibrate: PathLike | Sequence[PathLike] = (),
    context: int | None = None,
    backend: Literal["portable", "xnnpack", "vulkan", "openvino"] = "portable",
) -> Compiled:
    """Compiles a Hugging Face causal language model, with its cache and its tokenizer.

    `calibrate` has text files to fit the quantized weights to. `context` is how many tokens the
    cache holds: by default the model's limit, and at most 4096.
    """
    if quantize not in (None, "int8", "int4"):
        raise InvalidArgumentError(f"quantize is {quantize!r}, not 'int8', 'int4' or None")
    if calibrate and quantize is None:
        raise InvalidArgumentError("calibrate needs quantize")
    if context is not None and operator.index(context) < 2:
        raise InvalidArgumentError(f"the context must be at least 2 tokens, and is {context}")
    if missing := [name for name in _PACKAGES if importlib.util.find_spec(name) is None]:
        advice = f"pip install {' '.join(missing)}"
        raise UnsupportedError(
            f"from_pretrained needs {' and '.join(missing)}\n  help: {advice}", help=advice
        )
    from taper._pretrained import calibration, causal, experts, generation
    from taper._pretrained.checkpoint import Checkpoint

    texts = [calibration.read_text(path) for path in as_paths(calibrate or ())]
    checkpoint = Checkpoint.load(os.fspath(name_or_folder))
    context = checkpoint.choose_context(context)
    calls = calibration.calls(checkpoint, texts, context) if texts else None
    narrow_cache = quantize is not None or checkpoint.is_narrow
    return compile(
        causal.export(checkpoint, context, narrow_cache),
        backend=backend,
        constants=generation.constants(checkpoint, context),
        files=generation.files(checkpoint),
        quantize=quantize,
        calibrate=calls,
        keep=experts.routers(checkpoint.model) if quantize else (),
    )
