"""Exports a module with example inputs that need not be tensors."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from taper import _advice
from taper._inputs import first_leaf, is_number, refusal
from taper._sandbox import sandbox


def export(module: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> ExportedProgram:
    """A module may well want lists or float64, so those are converted only once it has failed."""
    if isinstance(args, Mapping) and not isinstance(args, dict):  # As a tokenizer gives.
        args, kwargs = (), {**args, **(kwargs or {})}
    elif not isinstance(args, tuple | list):
        args = () if args is None else (args,)

    def attempt(values: Any) -> ExportedProgram:
        return torch.export.export(module, *values, dynamic_shapes=dynamic_shapes)

    given = pytree.tree_map(_as_tensor, (tuple(args), dict(kwargs or {})))
    try:
        if any(map(_is_double, pytree.tree_leaves(given))):
            _try_out(module, *given)
        return attempt(given)
    except Exception as error:
        if _is_list_of_numbers(args) and is_number(args[0]):
            given = (args,), given[1]
        leaves = pytree.tree_leaves(given, _is_list_of_numbers)
        for leaf in leaves:
            _advise_on(leaf, error)
        if any(_is_list_of_numbers(leaf) or _is_double(leaf) for leaf in leaves):
            with contextlib.suppress(Exception):
                return attempt(pytree.tree_map(_as_usual, given, is_leaf=_is_list_of_numbers))
        raise


def _try_out(module: Any, args: Any, kwargs: Any) -> None:
    """Export does not notice that float64 meets float32 weights, which PyTorch refuses."""
    args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    if any(weight.dtype != torch.float64 for weight in module.parameters()):
        with sandbox(module, ()):
            module(*args, **kwargs)


def _is_list_of_numbers(value: object) -> bool:
    return isinstance(value, list) and is_number(first_leaf(value)[0])


def _is_double(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.float64


def _as_tensor(value: Any) -> Any:
    # The copy has no negative strides, which PyTorch refuses.
    return torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


def _as_usual(value: Any) -> Any:
    value = torch.tensor(value) if _is_list_of_numbers(value) else value
    return value.float() if _is_double(value) else value


def _advise_on(value: Any, error: Exception) -> None:
    """Raises if the example is one that needs preparing. The module's input is not known yet."""
    dtype, shape = "float32", (1, 3, None, None)
    if _advice.is_image(value):
        kind, advice = "an image", _advice.for_image("x", dtype, shape)
    elif isinstance(value, str | os.PathLike):
        kind, advice = "a path", _advice.for_text(value, dtype, shape)
    elif isinstance(value, torch.Tensor) and value.dtype == torch.uint8 and value.is_cpu:
        pixels = value.numpy()
        kind = "an image's bytes"
        advice = _advice.for_array(pixels, dtype, shape, shape) if _advice.is_pixels(pixels) else ""
    else:
        return
    if advice:
        raise refusal(
            f"the module could not be exported with {kind} as an example", advice
        ) from error
