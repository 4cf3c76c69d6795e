"""Calls a PyTorch module without leaving a trace on it."""

import contextlib
import copy
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

_MOST_ITERATIONS = 1000


def _storage_of(value: object) -> torch.UntypedStorage | None:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return value.untyped_storage() if is_dense else None  # type: ignore[attr-defined]


class EndlessLoopError(Exception):
    """A `while_loop` went on for so long that it may never end."""


def _limited(body: Callable[..., Any]) -> Callable[..., Any]:
    iterations = itertools.count()

    def counted(*args: Any) -> Any:
        if next(iterations) == _MOST_ITERATIONS:
            raise EndlessLoopError
        return body(*args)

    return counted


class Journal(TorchDispatchMode):
    """Saves each of some tensors before its first write, so that weights need no copy."""

    supports_higher_order_operators = True

    def __init__(self, watched: Sequence[object]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._watched = {id(each): each for each in map(_storage_of, watched) if each is not None}
        self._saved: dict[int, torch.UntypedStorage] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        formals = func._schema.arguments if isinstance(func, torch._ops.OpOverload) else []
        for k, formal in enumerate(formals):
            # The schemas of batch norms do not admit that they update their statistics.
            if formal.is_write or formal.name.startswith("running_"):
                self._save(args[k] if k < len(args) else kwargs.get(formal.name))
        if func in (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop):
            # The mode is off while it runs, so it is turned on again for the bodies.
            args = [self._within(each) if callable(each) else each for each in args]
            if func is torch.ops.higher_order.while_loop:
                args[1] = _limited(args[1])
        return func(*args, **kwargs)

    def _within(self, body: Callable[..., Any]) -> Callable[..., Any]:
        def journaled(*args: Any) -> Any:
            with self:
                return body(*args)

        return journaled

    def _save(self, argument: object) -> None:
        for key in (id(_storage_of(leaf)) for leaf in pytree.tree_leaves(argument)):
            if key in self._watched and key not in self._saved:
                self._saved[key] = self._watched[key].clone()  # type: ignore[no-untyped-call]

    def was_written(self, tensor: torch.Tensor) -> bool:
        return id(_storage_of(tensor)) in self._saved

    def undo(self) -> None:
        for key, saved in self._saved.items():
            self._watched[key].copy_(saved)


def _items_of(holder: Any) -> list[object]:
    return list(holder.values() if isinstance(holder, dict) else holder)


def _put_back(holder: Any, content: Any) -> None:
    if list(map(id, _items_of(holder))) != list(map(id, _items_of(content))):
        holder.clear()
        (holder.update if isinstance(holder, dict) else holder.extend)(content)


@contextlib.contextmanager
def sandbox(module: torch.nn.Module, constants: Sequence[object]) -> Iterator[Journal]:
    """Puts back the module's tensors and attributes, its other `constants`, and the random state.

    Random operators draw the same numbers in every sandbox.
    """
    holders = [
        holder
        for part in module.modules()
        for holder in (vars(part), *vars(part).values())
        if isinstance(holder, dict | list)
    ]
    contents = [copy.copy(holder) for holder in holders]
    journal = Journal([*itertools.chain.from_iterable(map(_items_of, contents)), *constants])
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad(), warnings.catch_warnings(), journal:
            warnings.simplefilter("ignore")
            torch.default_generator.manual_seed(0)
            yield journal
    finally:
        journal.undo()
        for holder, content in zip(holders, contents, strict=True):
            _put_back(holder, content)
