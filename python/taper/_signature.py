"""Turns a Python call into a method's flat inputs, and its flat outputs into a Python result."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taper._arrays import Array, adopt, from_array, is_torch, overwrite, to_array
from taper._errors import InvalidArgumentError, UnsupportedError
from taper._inputs import Input, first_leaf, has_torch, is_number, refusal
from taper._trees import Tree

_UNBOUNDED = 2**63 - 1
_ABSENT = object()


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    shape: tuple[int | None, ...]
    """The largest size of each dimension, or None where there is no limit."""


@dataclass(frozen=True)
class _Parameter:
    name: str
    tree: Tree
    fixed: tuple[str | None, ...] | None
    """If it holds no tensor: the None or text that export saw in each leaf."""

    @property
    def label(self) -> str:
        return self.name or ", ".join(map(repr, self.fixed or ()))


def _describe(tensors: list[dict[str, Any]]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(t["name"], t["dtype"], tuple(None if n == _UNBOUNDED else n for n in t["shape"]))
        for t in tensors
    )


class Signature:
    def __init__(self, method: dict[str, Any]) -> None:
        self.name: str = method["name"]
        self.inputs = _describe(method["inputs"])
        self.outputs = _describe(method["outputs"])
        self._labels = [f"input {k} ('{info.name}')" for k, info in enumerate(self.inputs)]
        self._none_inputs: list[int] = method["none_inputs"]
        self._texts: dict[int, str] = dict(method["text_inputs"])
        self._none_outputs: list[int] = method["none_outputs"]
        self._literals: dict[int, bool] = dict(method["literals"])
        self._mutated: list[int] = method["mutated"]
        self._converters = [self._converter(k, method) for k in range(len(self.inputs))]
        self._read_parameters(Tree.parse(method["input_tree"]))

        count = len(self.outputs) + len(self._none_outputs) - len(self._mutated)
        self._result = Tree.parse(method["output_tree"]) or (
            Tree() if count == 1 else Tree.flat(count)
        )
        if self._result.size > count:
            self._result = Tree.flat(count)
        self._knows_mutations = self._result.size == count

    def _converter(self, k: int, method: dict[str, Any]) -> Callable[[Any], Array]:
        """A number that export baked in is only compared, and a mutated input is written back."""
        info, label = self.inputs[k], self._labels[k]
        if (is_baked := method["inputs"][k]["is_baked"]) or k in self._mutated:
            return functools.partial(to_array, dtype="" if is_baked else info.dtype, label=label)
        sizes = zip(info.shape, method["fixed_axes"][k], strict=True)
        shape = [size if is_fixed else None for size, is_fixed in sizes]
        return Input(label, info.dtype, shape, info.shape).array

    def _read_parameters(self, call: Tree | None) -> None:
        names: list[str | None] = [info.name for info in self.inputs]
        for position in self._none_inputs:
            names.insert(position, None)
        args, kwargs = Tree.flat(len(names)), Tree.flat(0)
        if call is not None and call.size == len(names) and len(call.children) == 2:
            first, second = call.children
            if first.kind is not None and (second.size == 0 or second.keys is not None):
                args, kwargs = first, second

        self._positional_count = len(args.children)
        self._parameters: list[_Parameter] = []
        start = 0
        keys = [None] * len(args.children) + list(kwargs.keys or ())
        for key, tree in zip(keys, args.children + kwargs.children, strict=False):
            own = [name for name in names[start : start + tree.size] if name is not None]
            name = str(key) if key is not None else _name_of(tree, own)
            fixed = None if own else tuple(map(self._texts.get, range(start, start + tree.size)))
            self._parameters.append(_Parameter(name, tree, fixed))
            start += tree.size

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """A value for each parameter."""
        if len(args) == 1 and hasattr(args[0], "keys") and self._takes_keywords_of(args[0]):
            return self._bind_batch(args[0], kwargs)
        if len(args) > self._positional_count:
            raise self._misuse(f"got {len(args)} positional arguments")
        values = [*args] + [_ABSENT] * (len(self._parameters) - len(args))
        names = [parameter.name for parameter in self._parameters]
        for key, value in kwargs.items():
            # Export writes the names of positional parameters in lower case.
            name = key if key in names else key.lower()
            places = [names.index(name)] if name in names else self._nameless_for(value, values)
            if not places:
                raise self._misuse(f"got an unknown argument '{key}'")
            if values[places[0]] is not _ABSENT:
                raise self._misuse(f"got '{key}' twice")
            values[places[0]] = value
        return values

    def _takes_keywords_of(self, batch: object) -> bool:
        """Whether a lone mapping, such as a tokenizer's, cannot be the first argument itself."""
        is_leaf = self._positional_count == 0 or self._parameters[0].tree.kind is None
        return is_leaf and isinstance(batch, Mapping) and all(isinstance(key, str) for key in batch)

    def _bind_batch(self, batch: Mapping[str, Any], kwargs: Mapping[str, Any]) -> list[Any]:
        names = [parameter.name for parameter in self._parameters]
        known = [key for key in batch if key in names or key.lower() in names]
        if known and len(known) < len(batch):
            extra = ", ".join(repr(key) for key in batch if key not in known)
            call = ", ".join(f"{key}=x[{key!r}]" for key in known)
            raise refusal(str(self._misuse(f"got {extra} too")), f"write\n    model({call})")
        if twice := batch.keys() & kwargs.keys():
            raise self._misuse(f"got '{min(twice)}' twice")
        return self._bind((), {**batch, **kwargs})

    def as_arguments(self, call: Any) -> Sequence[Any]:
        """Several arguments come as a tuple or a list, but a list may also be the only tensor."""
        if isinstance(call, list) and len(self.inputs) == 1:
            leaf, depth = first_leaf(call)
            if is_number(leaf) and depth == len(self.inputs[0].shape):
                return (call,)
        return call if isinstance(call, tuple | list) else (call,)

    def _nameless_for(self, value: Any, values: list[Any]) -> list[int]:
        """A file has no name for a positional None or text, so one is known by its value."""
        return [
            k
            for k, parameter in enumerate(self._parameters)
            if isinstance(value, str | None)
            and (parameter.name, parameter.fixed) == ("", (value,))
            and values[k] is _ABSENT
        ]

    def _misuse(self, what: str) -> InvalidArgumentError:
        names = [parameter.label for parameter in self._parameters]
        if len(names) > self._positional_count:
            names.insert(self._positional_count, "*")
        return InvalidArgumentError(f"{what}, but the method is {self.name}({', '.join(names)})")

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """A value for each of `inputs`."""
        leaves: list[Any] = []
        for parameter, value in zip(self._parameters, self._bind(args, kwargs), strict=True):
            if value is not _ABSENT:
                parameter.tree.flatten(value, f"'{parameter.name}'", leaves)
            elif parameter.fixed is not None and all(leaf is None for leaf in parameter.fixed):
                leaves += [_ABSENT] * parameter.tree.size
            else:
                raise self._misuse(f"got nothing for {parameter.label}")
        for position in reversed(self._none_inputs):
            given, fixed = leaves.pop(position), self._texts.get(position)
            if given is not _ABSENT and not (type(given) is type(fixed) and given == fixed):
                # ExecuTorch's files have None in the place of text.
                advice = "\n  help: leave it out" if fixed is None else ""
                shown = repr(given) if isinstance(given, str | None) else type(given).__name__
                raise InvalidArgumentError(f"got {shown} where export fixed {fixed!r}{advice}")
        for k in self._mutated:
            leaves[k] = adopt(leaves[k], self._labels[k])
        return leaves

    def arrays(self, leaves: Sequence[Any]) -> list[Array]:
        return [convert(leaf) for convert, leaf in zip(self._converters, leaves, strict=True)]

    def require_writable(self, leaves: Sequence[Any], arrays: list[Array]) -> None:
        if not self._knows_mutations:
            raise UnsupportedError(
                f"'{self.name}' changes inputs in place, and its file does not say which\n"
                "  help: call its run(), or compile it again from the .pt2"
            )
        for k in self._mutated:
            array, label = arrays[k], self._labels[k]
            repeats = any(
                n > 1 and step == 0 for n, step in zip(array.shape, array.strides, strict=True)
            )
            is_writable = isinstance(leaves[k], np.ndarray) and leaves[k].flags.writeable
            if (repeats and array.size > 0) or not (is_writable or is_torch(leaves[k])):
                raise InvalidArgumentError(f"{label} is read-only, and the model writes it")
            if any(np.shares_memory(array, other) for other in arrays[:k] + arrays[k + 1 :]):
                raise InvalidArgumentError(
                    f"{label} shares memory with another input, and the model writes it"
                )

    def finish(self, leaves: Sequence[Any], outputs: list[Array]) -> Any:
        """Writes the inputs that the model mutates, and builds its result."""
        for k, array in zip(self._mutated, outputs, strict=False):
            overwrite(leaves[k], array)
        as_torch = has_torch(leaves)
        values = [from_array(array, as_torch) for array in outputs]
        for k, is_text in self._literals.items():
            values[k] = (
                outputs[k].tobytes().decode(errors="replace") if is_text else outputs[k].item()
            )
        for position in self._none_outputs:
            values.insert(position, None)
        return self._result.build(iter(values[len(self._mutated) :]))

    def flatten_result(self, result: Any) -> list[Array]:
        """The outputs that a result stands for, where the method mutates no input."""
        leaves: list[Any] = []
        self._result.flatten(result, "the expected result", leaves)
        leaves = [leaf for leaf in leaves if leaf is not None]
        if len(leaves) != len(self.outputs):
            raise InvalidArgumentError(
                f"the expected result has {len(leaves)} tensors, but '{self.name}' has "
                f"{len(self.outputs)} outputs, with the inputs that it changes"
            )
        return [
            to_array(leaf, info.dtype, f"the expected {info.name}")
            for leaf, info in zip(leaves, self.outputs, strict=True)
        ]


def _name_of(tree: Tree, leaf_names: list[str]) -> str:
    """Export names a leaf after its parameter and then its path, as in `pair_0`."""
    name = leaf_names[0] if leaf_names else ""
    suffix = ""
    while tree.children:
        suffix += f"_{tree.keys[0] if tree.keys else 0}".lower()
        tree = tree.children[0]
    return name.removesuffix(re.sub("[^a-z0-9]", "_", suffix))
