"""Splits a functional graph into what computes, for taper, and the views that end it, for PyTorch.

taper's results are contiguous and share no memory, whereas the code after a graph counts on the
strides and the aliases that PyTorch would give.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

from taper._errors import UnsupportedError

aten = torch.ops.aten


def _is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    return isinstance(node.target, OpOverload) and node.target.is_view


def _is_arithmetic(node: fx.Node) -> bool:
    """Whether it computes a number from sizes, and not from a tensor's elements."""
    is_number = isinstance(node.meta.get("val"), torch.types.py_sym_types)
    is_plain = not isinstance(node.target, OpOverload) and node.target is not operator.getitem
    return node.target is aten.sym_size.int or (is_number and is_plain)


def _require_ordinary_tensors(graph: fx.Graph) -> None:
    for value in pytree.tree_leaves([node.meta.get("val") for node in graph.nodes]):
        if isinstance(value, torch.Tensor) and not (value.is_cpu and value.layout == torch.strided):
            kind = "" if value.layout == torch.strided else f"{value.layout} "
            raise UnsupportedError(f"it has a {kind}tensor on {value.device}")


def _require_known_storage(graph: fx.Graph) -> None:
    """`as_strided` may reach elements beyond its argument, which taper would not have."""
    values = [node.meta.get("val") for node in graph.find_nodes(op="placeholder")]
    given = {_storage(value) for value in values if isinstance(value, torch.Tensor)}
    for node in graph.nodes:
        if str(node.target).startswith("aten.as_strided"):
            base = node.args[0].meta["val"]
            if _storage(base) in given or not is_non_overlapping_and_dense_or_false(base):
                raise UnsupportedError(f"{node.target} depends on where an input or a slice lies")


def _storage(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())  # type: ignore[no-untyped-call]


class Split:
    def __init__(self, module: fx.GraphModule) -> None:
        _require_ordinary_tensors(module.graph)
        _require_known_storage(module.graph)
        self.module = module
        self.inputs: list[fx.Node] = module.graph.find_nodes(op="placeholder")
        self.results: dict[fx.Node, tuple[int, ...] | None] = {}
        """What taper computes, each with the order of its axes in memory if that is unusual."""
        self.finish = self._ending()
        """From the inputs and the results to the graph's outputs."""
        self.needed = self._needed()
        """The nodes that the results depend on, and the assertions."""

    def of_fixed_shape(self, positions: Iterable[int]) -> tuple[int, ...]:
        """Those inputs that are tensors which the results need, with a fixed size above 0."""
        nodes = {k: self.inputs[k] for k in sorted(positions) if self.inputs[k] in self.needed}
        return tuple(
            k
            for k, node in nodes.items()
            if isinstance(value := node.meta["val"], torch.Tensor)
            and all(isinstance(size, int) for size in (*value.shape, *value.stride()))
            and value.numel() > 0
        )

    def _ending(self) -> Callable[..., Any]:
        graph = fx.Graph()
        copies = {node: graph.placeholder(node.name) for node in self.inputs}

        def result(node: fx.Node) -> fx.Node:
            given = graph.placeholder(f"result{len(self.results)}")
            self.results[node] = None
            if not isinstance(value := node.meta["val"], torch.Tensor):
                return graph.call_method("item", (given,))
            order = value.dim_order()
            if list(order) == sorted(order):
                return given
            self.results[node] = order
            return graph.call_method("permute", (given, [order.index(k) for k in sorted(order)]))

        def copy(node: fx.Node) -> fx.Node:
            if node not in copies:
                stays = node.op == "get_attr" or _is_view(node) or _is_arithmetic(node)
                copies[node] = graph.node_copy(node, copy) if stays else result(node)
            return copies[node]

        graph.output(fx.map_arg(self.module.graph.output_node().args[0], copy))
        return fx.GraphModule(self.module, graph).forward

    def _needed(self) -> set[fx.Node]:
        needed = set(self.results)
        for node in reversed(self.module.graph.nodes):
            if node in needed or (node.op == "call_function" and not node.users):
                needed |= {node, *node.all_input_nodes}
        return needed
