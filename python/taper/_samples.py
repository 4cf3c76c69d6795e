"""The calls that `compile` calibrates on."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from taper import _native
from taper._advice import is_image, is_image_file
from taper._arrays import Array, is_torch
from taper._errors import InvalidArgumentError
from taper._files import PathLike
from taper._signature import Signature


def _signature(model: Path, weights: list[Path]) -> Signature:
    """Of the method that takes samples."""
    methods = _native.Loaded(model, weights, "cpu", 1, "fp32", False, None, {}).methods()
    return Signature(next((each for each in methods if each["name"] == "forward"), methods[0]))


class Samples:
    """It goes over the caller's items once, however often a model is tried."""

    def __init__(self, items: PathLike | Iterable[Any] | None) -> None:
        if isinstance(items, np.ndarray | Mapping) or is_torch(items) or is_image(items):
            raise InvalidArgumentError("calibrate takes several calls: calibrate=[(x,), (y,)]")
        self._items = [items] if isinstance(items, str | os.PathLike) else items
        self._flat: list[Path | list[Array]] = []

    def flattened(self, model: Path, weights: list[Path]) -> list[Path | list[Array]]:
        """Each item as a path, or as copies of its inputs, since a loader may reuse its buffers."""
        if self._items is None or self._flat:
            return self._flat
        signature = functools.cache(lambda: _signature(model, weights))
        for item in self._items:
            if isinstance(item, str | os.PathLike) and not is_image_file(item):
                self._flat.append(Path(item))
                continue
            call = ((), item) if isinstance(item, Mapping) else (signature().as_arguments(item), {})
            arrays = signature().arrays(signature().flatten(*call))
            self._flat.append([array.copy() for array in arrays])
        if not self._flat:
            raise InvalidArgumentError("calibrate has no calls or paths")
        return self._flat
