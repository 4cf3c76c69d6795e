"""How a method's tensors nest in Python, as PyTorch serializes that.

PyTorch's own reader imports modules that a file names, so it is not used.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from taper._errors import InvalidArgumentError

_SEQUENCES = {"builtins.tuple": tuple, "builtins.list": list}
_NAMED_TUPLE = "collections.namedtuple"
_DEEPEST = 64


class Fields(dict[Any, Any]):
    """Stands for an object whose class is not loaded. Its items are its attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _pytree() -> Any:
    return sys.modules.get("torch.utils._pytree")


@dataclass(frozen=True)
class Tree:
    kind: str | None = None
    """The container's type, or None for a leaf."""
    context: Any = None
    children: tuple["Tree", ...] = ()
    keys: tuple[Any, ...] | None = None
    """The children's names, where the file has them."""
    size: int = 1
    """The number of leaves."""

    @staticmethod
    def flat(count: int) -> "Tree":
        return Tree("builtins.tuple", children=(Tree(),) * count, size=count)

    @staticmethod
    def parse(text: str) -> "Tree | None":
        """None if the file has no tree, or one in another format."""
        try:
            return Tree._from_json(json.loads(text)[1], 0)
        except (ValueError, LookupError, TypeError, RecursionError):
            return None

    @staticmethod
    def _from_json(node: Any, depth: int) -> "Tree":
        if depth > _DEEPEST:
            raise ValueError
        if node["type"] is None:
            return Tree()
        kind, context = str(node["type"]), node["context"]
        children = tuple(Tree._from_json(child, depth + 1) for child in node["children_spec"])
        if isinstance(context, str) and context.startswith(("[", "null")):
            context = json.loads(context)
        # A default dict's keys lie beside its factory, and a dataclass's beside its empty fields.
        keys = context.get("dict_context") if isinstance(context, dict) else context
        if isinstance(keys, list) and keys and isinstance(keys[0], list):
            keys = keys[0]
        has_keys = isinstance(keys, list) and len(set(keys)) == len(children)
        size = sum(child.size for child in children)
        return Tree(kind, context, children, tuple(keys or ()) if has_keys else None, size)

    def flatten(self, value: Any, label: str, leaves: list[Any]) -> None:
        if self.kind is None:
            leaves.append(value)
            return
        for k, item in enumerate(self._items_of(value, label)):
            key = self.keys[k] if self.keys else k
            self.children[k].flatten(item, f"{label}[{key!r}]", leaves)

    def _items_of(self, value: Any, label: str) -> list[Any]:
        if self.keys is not None and isinstance(value, Mapping):
            if value.keys() == set(self.keys):
                return [value[key] for key in self.keys]
            raise InvalidArgumentError(f"{label} has the keys {[*value]}, not {[*self.keys]}")
        if self.keys is None and isinstance(value, tuple | list):
            items = list(value)
        elif _pytree() is not None and type(value) is self._loaded_class():
            items, context = _pytree().SUPPORTED_NODES[type(value)].flatten_fn(value)
            if self.keys is not None and json.loads(json.dumps(context)) != self.context:
                raise InvalidArgumentError(f"{label} has the fields {context}, not {self.context}")
        else:
            given = type(value).__name__
            raise InvalidArgumentError(f"{label} is a {given}, but was a {self.kind} at export")
        if len(items) != len(self.children):
            raise InvalidArgumentError(f"{label} has {len(items)} items, not {len(self.children)}")
        return items

    def _loaded_class(self) -> Any:
        """The class that has been registered with PyTorch under the tree's name, or None."""
        name = str(self.context) if self.kind == _NAMED_TUPLE else self.kind
        return _pytree().SERIALIZED_TYPE_TO_PYTHON_TYPE.get(name) if _pytree() else None

    def build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        items = [child.build(leaves) for child in self.children]
        if self.kind in _SEQUENCES:
            return _SEQUENCES[self.kind](items)
        if self.kind == "builtins.dict" and self.keys is not None:
            return dict(zip(self.keys, items, strict=True))
        if (loaded := self._loaded_class()) is not None:
            if self.kind == _NAMED_TUPLE:
                return loaded(*items)
            if _pytree().SUPPORTED_SERIALIZED_TYPES[loaded].from_dumpable_context is None:
                return _pytree().SUPPORTED_NODES[loaded].unflatten_fn(items, self.context)
        return tuple(items) if self.keys is None else Fields(zip(self.keys, items, strict=True))
