"""Arrays without their pages of zeros, so that a nearly empty KV cache pickles small."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from taper._arrays import Array

_PAGE = 4096


@dataclass(frozen=True)
class SparseArray:
    dtype: "np.dtype[Any]"
    shape: tuple[int, ...]
    indices: Array
    """Of the whole pages that hold more than zeros."""
    pages: Array
    tail: Array

    @staticmethod
    def of(array: Array) -> "SparseArray":
        pages, tail = _split(array.reshape(-1).view(np.uint8))
        indices = np.flatnonzero(pages.any(axis=1))
        return SparseArray(array.dtype, array.shape, indices, pages[indices], tail.copy())

    def dense(self) -> Array:
        data = np.zeros(math.prod(self.shape) * self.dtype.itemsize, np.uint8)
        pages, tail = _split(data)
        pages[self.indices], tail[...] = self.pages, self.tail
        return data.view(self.dtype).reshape(self.shape)


def _split(data: Array) -> tuple[Array, Array]:
    whole = data.size - data.size % _PAGE
    return data[:whole].reshape(-1, _PAGE), data[whole:]
