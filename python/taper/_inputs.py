"""Makes a value into an input where it can mean only one thing, and else says what to write."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from taper import _advice
from taper._arrays import BITS, Array, is_torch, to_array
from taper._errors import InvalidArgumentError

_MOST_AXES = 64  # A list may hold itself.


def refusal(text: str, advice: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{text}\n  help: {advice}" if advice else text, help=advice)


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range)


def first_leaf(value: Any) -> tuple[Any, int]:
    """The first thing in nested sequences that is none itself, and how deep it lies."""
    depth = 0
    while is_sequence(value) and len(value) > 0 and depth < _MOST_AXES:
        value, depth = value[0], depth + 1
    return value, depth


def has_torch(values: Sequence[Any]) -> bool:
    return any(map(is_torch, values)) or any(
        type(value) is not np.ndarray and is_torch(first_leaf(value)[0]) for value in values
    )


def is_number(value: object) -> bool:
    return isinstance(value, int | float | complex | np.number | np.bool_)


class Input:
    """One input of a method, which the method only reads."""

    def __init__(
        self, label: str, dtype: str, shape: _advice.Shape, largest: _advice.Shape
    ) -> None:
        """`shape` has the fixed sizes, and `largest` the bounds of the others too."""
        self._label, self._dtype, self._shape, self._largest = label, dtype, tuple(shape), largest
        self._wanted = np.dtype("float32" if dtype in BITS else dtype)

    def array(self, value: Any) -> Array:
        if not (type(value) is np.ndarray or is_torch(value)):
            value = self._as_numbers(value)
        array = to_array(value, self._dtype, self._label)
        if array.dtype == self._wanted and array.shape == self._shape:
            return array
        has_dtype = array.dtype == self._wanted or array.dtype.metadata is not None
        if not has_dtype and _kind_of(array.dtype) == _kind_of(self._wanted) != "":
            array, has_dtype = to_array(self._cast(array), self._dtype, self._label), True
        is_wrong = not (has_dtype and _advice.fits(array.shape, self._shape))
        if is_wrong and (
            advice := _advice.for_array(array, self._dtype, self._shape, self._largest)
        ):
            raise self._refusal(f"{array.dtype}{list(array.shape)}", advice)
        return array  # The call checks it.

    def _refusal(self, given: str, advice: str) -> InvalidArgumentError:
        sizes = ", ".join("?" if size is None else str(size) for size in self._shape)
        return refusal(f"{self._label} is {given}, but {self._dtype}[{sizes}] is expected", advice)

    def _cast(self, array: Array) -> Array:
        """Floats are rounded, but no number may leave its range."""
        with np.errstate(over="ignore", invalid="ignore"):
            cast = array.astype(self._wanted)
        is_inexact = self._wanted.kind in "fc"
        lost = np.isinf(cast) & ~np.isinf(array) if is_inexact else cast != array
        if lost.any():
            number = array[lost].flat[0]
            raise InvalidArgumentError(f"{self._label} has {number}, which is no {self._dtype}")
        return cast

    def _as_numbers(self, value: Any) -> Any:
        if is_sequence(value):
            return self._from_sequence(value)
        if type(value) in (int, float) and self._wanted.kind == "f":
            return self._cast(to_array(value, "", self._label))
        if _advice.is_image(value):
            return self._from_image(value)
        if isinstance(value, str | os.PathLike):
            given = "a text" if isinstance(value, str) else "a path"
            raise self._refusal(given, _advice.for_text(value, self._dtype, self._largest))
        return value

    def _from_image(self, image: Any) -> Array:
        """Only a model that takes bytes does the rest of the preparation itself."""
        axis = _advice.channel_axis(self._shape)
        if self._dtype == "uint8" and axis and _advice.MODES[self._shape[axis] or 0] == image.mode:
            pixels = np.moveaxis(np.atleast_3d(np.asarray(image)), -1, axis)
            pixels = pixels[None] if len(self._shape) == 4 else pixels
            if _advice.fits(pixels.shape, self._shape):
                return pixels
        given = f"an image of {image.width} x {image.height} in {image.mode}"
        raise self._refusal(given, _advice.for_image("x", self._dtype, self._largest))

    def _from_sequence(self, items: Any) -> Array:
        leaf, depth = first_leaf(items)
        if isinstance(leaf, str | os.PathLike) or (_advice.is_image(leaf) and depth > 1):
            self._as_numbers(leaf)
        is_plain = is_number(leaf) or is_sequence(leaf)
        if not is_plain:  # Each is one of a batch.
            item = Input(
                f"an item of {self._label}", self._dtype, self._shape[1:], self._largest[1:]
            )
            items = [item._as_numbers(each) for each in items]
            items = [to_array(each, "", item._label) for each in items]
            # NumPy would take the bits of a bfloat16 for an integer.
            if len({(_kind_of(each.dtype), str(each.dtype.metadata)) for each in items}) > 1:
                raise self._refusal("a list whose items differ in dtype", "")
        try:
            array = np.array(items)
        except ValueError:
            advice = "pad them, as tokenizer(texts, padding=True) does" * ("int" in self._dtype)
            raise self._refusal("a list whose items differ in size", advice) from None
        except (RuntimeError, TypeError):  # From a tensor among numbers.
            raise self._refusal("a list of both numbers and tensors", "") from None
        if not is_plain:
            return array.view(items[0].dtype) if items[0].dtype.metadata else array
        if array.dtype.kind not in "biuf" + "c" * (self._wanted.kind == "c"):
            raise self._refusal(f"a list that holds other things than {self._dtype}", "")
        if array.ndim + 1 == len(self._shape) and _advice.fits(array.shape, self._shape[1:]):
            raise self._refusal(f"a list of the shape {list(array.shape)}", "pass\n    x = [x]")
        return self._cast(array)


def _kind_of(dtype: "np.dtype[Any]") -> str:
    """Arrays are converted within a kind. Bytes are in none, as they may be pixels or quantized."""
    return "" if dtype.itemsize == 1 else dtype.kind.replace("u", "i")
