"""Keeps a program for each set of weights that a graph is called with, and never a stale one.

Dynamo passes parameters and buffers as inputs, but they must be constants to be packed. A tensor's
version does not tell whether it has changed: writes through `.data` leave it alone, and inference
tensors have none. So its storage is marked as copy-on-write. That copies nothing, as it has no
other owner, and PyTorch clears the mark whenever it hands out a pointer for writing. Only then are
the elements hashed again.
"""

import contextlib
import dataclasses
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import torch

from taper import _native

Made = TypeVar("Made")

# A weight becomes an input once it has twice outdated a program that had served fewer calls.
_WORTHWHILE_CALLS = 8
_MOST_STRIKES = 2
# For one graph, such as that of a block which a model repeats.
_MOST_PROGRAMS = 128
_SLOW_TO_HASH = 2**20

_is_marked = torch._C._is_cow_tensor  # type: ignore[attr-defined]
_address = torch._C._data_address  # type: ignore[attr-defined]


class _Digests:
    """Those of the marked storages' tensors."""

    def __init__(self) -> None:
        self._known: weakref.WeakKeyDictionary[Any, dict[tuple[int, int], int]]
        self._known = weakref.WeakKeyDictionary()
        self.marks = 0
        """How often a storage has been marked. While that stays, a mark is the one seen before."""

    def of(self, tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        if not _is_marked(tensor) or storage not in self._known:
            self._known[storage] = {}
            # NumPy or another process may write to other memory, unseen.
            if storage.resizable() and not storage.is_shared():
                with contextlib.suppress(RuntimeError):
                    torch._lazy_clone(tensor)
                    self.marks += 1
        known, span = self._known[storage], _span(tensor)
        if span not in known:
            known[span] = _native.digest(*span)
        return known[span]


def _span(tensor: torch.Tensor) -> tuple[int, int]:
    """The address and the size of the bytes from its first element to its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    start = _address(tensor) + tensor.storage_offset() * tensor.itemsize
    return start, (last + 1) * tensor.itemsize if tensor.numel() else 0


_digests = _Digests()
_lock = threading.RLock()


@dataclasses.dataclass
class _Entry(Generic[Made]):
    made: Made
    digests: list[int]
    storages: list["weakref.ref[Any]"]
    marks: int
    calls: int = 0


class PerWeights(Generic[Made]):
    """What `make(positions of the weights, arguments)` gave, for as long as those weights live."""

    def __init__(
        self, positions: tuple[int, ...], make: Callable[[Sequence[int], Sequence[Any]], Made]
    ) -> None:
        self._make = make
        self._state: tuple[tuple[int, ...], dict[Any, _Entry[Made]]] = positions, {}
        """The positions and their entries. Threads read them without the lock, and so as one."""
        self._strikes: Counter[int] = Counter()

    def get(self, args: Sequence[Any], anew: bool = False) -> Made:
        positions, entries = self._state
        weights = [args[k] for k in positions]
        entry = None if anew else entries.get(_key(weights))
        # The count is read last, since another thread may mark a weight that has changed.
        if not (entry and all(map(_is_marked, weights)) and entry.marks == _digests.marks):
            with _lock:
                entry = self._checked(args, anew)
        entry.calls += 1
        return entry.made

    def _checked(self, args: Sequence[Any], anew: bool) -> _Entry[Made]:
        positions, entries = self._state
        weights = [args[k] for k in positions]
        if not anew and (entry := entries.get(_key(weights))):
            digests = list(map(_digests.of, weights))
            if digests == entry.digests:
                entry.marks = _digests.marks
                return entry
            pairs = zip(positions, digests, entry.digests, strict=True)
            self._strike(entry, [k for k, new, old in pairs if new != old])
        entries.pop(_key(weights), None)
        steady = tuple(k for k in positions if self._strikes[k] < _MOST_STRIKES)
        if len(entries) >= _MOST_PROGRAMS:
            latest = list(entries.values())[-1].digests
            pairs = zip(positions, map(_digests.of, weights), latest, strict=True)
            steady = tuple(k for k, new, old in pairs if new == old)
        if steady != positions:
            _warn_if_parameters([args[k] for k in positions if k not in steady])
            self._state = steady, {}
        return self._add(args)

    def _add(self, args: Sequence[Any]) -> _Entry[Made]:
        positions, entries = self._state
        made = self._make(positions, args)  # This clears the marks.
        weights = [args[k] for k in positions]
        digests, key = list(map(_digests.of, weights)), _key(weights)
        _warn_if_slow(weights)

        def drop(_: object) -> None:
            if (gone := entries.pop(key, None)) is not None:
                pairs = zip(positions, gone.storages, strict=True)
                self._strike(gone, [k for k, storage in pairs if storage() is None])

        storages = [weakref.ref(weight.untyped_storage(), drop) for weight in weights]
        entry = entries[key] = _Entry(made, digests, storages, _digests.marks)
        return entry

    def _strike(self, outdated: _Entry[Made], culprits: list[int]) -> None:
        if outdated.calls < _WORTHWHILE_CALLS:
            self._strikes.update(culprits)


def _key(weights: list[torch.Tensor]) -> tuple[int, ...]:
    """Dynamo has seen to their dtypes, shapes and strides."""
    return *map(_address, weights), *map(torch.Tensor.storage_offset, weights)


def _warn_if_parameters(unsteady: list[torch.Tensor]) -> None:
    """A buffer may well be a model's state."""
    if any(isinstance(weight, torch.nn.Parameter) for weight in unsteady):
        warnings.warn(
            "taper no longer packs or quantizes parameters that keep changing or being replaced\n"
            "  help: once they are final, call torch.compiler.reset()",
            stacklevel=2,
        )


def _warn_if_slow(weights: list[torch.Tensor]) -> None:
    if sum(weight.nbytes for weight in weights if not _is_marked(weight)) > _SLOW_TO_HASH:
        warnings.warn(
            "taper compares the weights in each call, since they share their memory with a file, "
            "NumPy or another process\n  help: to save that time, first do "
            "model = copy.deepcopy(model)",
            stacklevel=2,
        )
