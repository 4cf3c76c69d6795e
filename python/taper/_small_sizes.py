"""Makes an exported program refuse the sizes 0 and 1 where its module acts differently.

Export assumes that every dynamic size is at least 2, and records no guard for that. An `if` on a
size therefore takes the branch of larger sizes, whatever the range says. Only the module knows the
other branch, so it is called at those sizes beside the graph.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from taper._sandbox import EndlessLoopError, sandbox

Sizes: TypeAlias = Mapping[Any, int]
"""Values for some of the SymPy symbols. The others keep the example's."""
Call: TypeAlias = list[Any]
"""Flattened arguments."""
Observations: TypeAlias = dict[tuple[Any, ...], Any]
"""Results, arguments after a call, and changed buffers, each under the place where it was seen."""


class _CallError(Exception):
    def __init__(self, index: int, cause: Exception) -> None:
        self.index = index
        self.is_assertion = isinstance(cause, AssertionError) or "Runtime assertion" in str(cause)
        self.is_endless = isinstance(cause, EndlessLoopError)


@dataclass(frozen=True)
class _Dimension:
    """A dynamic dimension of an input, or with no axis an integer input."""

    node: torch.fx.Node
    axis: int | None
    size: Any
    """Its `torch.SymInt`."""

    def __str__(self) -> str:
        return self.node.name if self.axis is None else f"{self.node.name}.size({self.axis})"

    def at(self, sizes: Sizes) -> int:
        """The example's size, unless `sizes` has all its symbols."""
        size = self.size.node.expr.subs(sizes)
        return int(size if size.is_number else self.size.node.hint)

    def example(self) -> int:
        """The value at export of its one symbol, in which the size is linear."""
        (symbol,) = self.size.node.expr.free_symbols
        offset = self.at({symbol: 0})
        return int(self.size.node.hint - offset) // (self.at({symbol: 1}) - offset)


def _dimensions_of(node: torch.fx.Node) -> list[_Dimension]:
    value = node.meta.get("val")
    sizes = enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]
    return [_Dimension(node, axis, size) for axis, size in sizes if isinstance(size, torch.SymInt)]


def _varied(tensor: torch.Tensor, trial: int, generator: torch.Generator) -> torch.Tensor:
    """A copy with values that hide less than an example's zeros or ones would.

    Integers may be tokens, positions or masks, so only the last trial strays from the example's.
    """
    tensor = tensor.detach().clone()
    if tensor.is_floating_point() and trial < 2:
        draw = torch.rand if trial == 0 else torch.randn
        return tensor.copy_(draw(tensor.shape, generator=generator))
    if tensor.is_floating_point() or trial < 2:
        return tensor
    if tensor.dtype in (torch.uint16, torch.uint32):  # PyTorch cannot add these.
        return tensor.copy_(tensor.long() + 2)
    return tensor.fill_(True) if tensor.dtype == torch.bool else tensor.add_(2)


def _is_close(a: Any, b: Any, tolerance: float) -> bool:
    if not (isinstance(a, torch.Tensor) or isinstance(b, torch.Tensor)):
        return not isinstance(a, bool | int | float | None) or bool(a == b)
    if not all(isinstance(each, torch.Tensor | bool | int | float) for each in (a, b)):
        return False
    a, b = torch.as_tensor(a), torch.as_tensor(b)
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.is_complex():
        a, b = (torch.view_as_real(each.resolve_conj()) for each in (a, b))
    elif a.is_floating_point() and a.element_size() == 1:  # Float8 has few operators.
        a, b = a.float(), b.float()
    if (is_equal := torch.equal(a, b)) or not a.is_floating_point():
        return is_equal
    # The median, since a few huge values, as in a mask, must not hide the rest.
    typical = float(a[a.isfinite() & (a != 0)].abs().nanmedian().nan_to_num())
    return torch.allclose(a, b, tolerance, tolerance * typical, equal_nan=True)


class _Trials:
    def __init__(self, module: torch.nn.Module, program: ExportedProgram) -> None:
        self._module, self._program = module, program
        self._example, self._tree = pytree.tree_flatten(program.example_inputs)
        placeholders = program.graph.find_nodes(op="placeholder")
        specs = zip(placeholders, program.graph_signature.input_specs, strict=True)
        self._inputs = [node for node, spec in specs if spec.kind == InputKind.USER_INPUT]
        self._dimensions: dict[Any, _Dimension] = {}
        """For each symbol, the first dimension that is linear in it alone."""
        for each in itertools.chain.from_iterable(map(_dimensions_of, self._inputs)):
            expression = each.size.node.expr
            if len(symbols := expression.free_symbols) == 1 and expression.diff().is_Integer:
                self._dimensions.setdefault(next(iter(symbols)), each)

    @functools.cached_property
    def _traced(self) -> torch.nn.Module:
        return self._program.module()

    @functools.cached_property
    def _tolerance(self) -> float:
        """Half the digits of the coarsest float, as another branch may round in another way."""
        values = [node.meta.get("val") for node in self._program.graph.nodes]
        dtypes = {value.dtype for value in values if isinstance(value, torch.Tensor)}
        floats = [dtype for dtype in dtypes if dtype.is_floating_point or dtype.is_complex]
        epsilons = [torch.finfo(dtype).eps for dtype in floats]
        return float(max(epsilons, default=0) ** 0.5)

    def untraced_sizes(self) -> Iterator[Sizes]:
        """Each symbol at 0, and combinations of symbols at 1, the smaller ones first."""
        ranges = self._program.range_constraints
        lowest = {each: ranges[each].lower if each in ranges else 0 for each in self._dimensions}
        # As in PyTorch, a range that starts at 2 lets 0 and 1 pass.
        yield from ({symbol: 0} for symbol, least in lowest.items() if least <= 0 or least == 2)
        symbols = [symbol for symbol, least in lowest.items() if least <= 2]
        counts = {1, 2, len(symbols)} if len(symbols) <= 4 else {1, len(symbols)}
        for count in sorted(counts - {0}):
            yield from (dict.fromkeys(some, 1) for some in itertools.combinations(symbols, count))

    def _calls(self, sizes: Sizes) -> list[Call]:
        """The start of the example and then its end, so that a cache has a past to attend to."""
        sizes = {**{symbol: each.example() for symbol, each in self._dimensions.items()}, **sizes}
        generator = torch.Generator().manual_seed(0)

        def resized(node: torch.fx.Node, value: Any, trial: int) -> Any:
            for each in _dimensions_of(node):
                size = each.at(sizes)
                if each.axis is None:
                    return size
                if not 0 <= size <= value.shape[each.axis]:
                    return value  # The graph will reject the call.
                value = value.narrow(each.axis, 0 if trial == 0 else -size, size)
            return _varied(value, trial, generator) if isinstance(value, torch.Tensor) else value

        pairs = list(zip(self._inputs, self._example, strict=True))
        return [[resized(node, value, trial) for node, value in pairs] for trial in range(3)]

    def _observe(self, module: torch.nn.Module, calls: Sequence[Call]) -> Observations:
        """Makes the calls in turn, from the module's present state."""
        seen: Observations = {}
        buffers = dict(module.named_buffers())
        with sandbox(module, list(self._program.constants.values())) as journal:
            for k, call in enumerate(calls):
                leaves = pytree.tree_map_only(torch.Tensor, torch.clone, call)
                try:
                    args, kwargs = pytree.tree_unflatten(leaves, self._tree)
                    results = pytree.tree_leaves(module(*args, **kwargs))
                except Exception as error:
                    raise _CallError(k, error) from error
                seen["count", k] = len(results)
                # A result may be a buffer, which the next call changes.
                results = pytree.tree_map_only(torch.Tensor, torch.clone, results)
                seen |= {("result", k, n): value for n, value in enumerate(results)}
                seen |= {("input", k, n): value for n, value in enumerate(leaves)}
            for name, buffer in module.named_buffers():
                if buffer is not buffers.get(name) or journal.was_written(buffer):
                    seen["buffer", name] = buffer.clone()
        return seen

    def _accepted(
        self, module: torch.nn.Module, calls: Sequence[Call]
    ) -> tuple[list[Call], Observations]:
        """Leaves out the calls that raise, as made-up values may, unless all do."""
        calls = list(calls)
        while True:
            try:
                return calls, self._observe(module, calls)
            except _CallError as error:
                del calls[error.index]
                if not calls:
                    raise

    def _differences(self, sizes: Sizes) -> set[tuple[Any, ...]]:
        """Where the graph gives what the module does not."""
        calls = self._calls(sizes)
        try:
            calls, got = self._accepted(self._traced, calls)
        except _CallError as error:
            # taper checks the graph's assertions and loops too, but may compute where its
            # operators raise.
            if error.is_assertion or error.is_endless:
                return set()
            got = {}
        try:
            valid, wanted = self._accepted(self._module, calls)
            if got and len(valid) < len(calls):
                got = self._observe(self._traced, valid)
        except _CallError:
            wanted = {}
        if not (got and wanted):
            return {("exception",)} if got or wanted else set()
        unchanged = {("buffer", name): buffer for name, buffer in self._module.named_buffers()}
        places = wanted.keys() | got.keys()
        wanted, got = {**unchanged, **wanted}, {**unchanged, **got}
        return {
            place
            for place in places & wanted.keys() & got.keys()
            if not _is_close(wanted[place], got[place], self._tolerance)
        }

    @functools.cached_property
    def _differences_at_any_size(self) -> set[tuple[Any, ...]]:
        """Such as those from Python's own random numbers, which export made constants."""
        return self._differences({})

    def as_dimensions(self, sizes: Sizes) -> list[tuple[_Dimension, int]]:
        return [(self._dimensions[symbol], self._dimensions[symbol].at(sizes)) for symbol in sizes]

    def differ_at(self, sizes: Sizes) -> bool:
        found = self._differences(sizes)
        return bool(found and found - self._differences_at_any_size)


def _add_refusal(graph: torch.fx.Graph, refused: Sequence[tuple[_Dimension, int]]) -> None:
    """Adds an assertion that fails if all these dimensions have these sizes."""

    def add(target: Callable[..., Any], value: Any, *args: Any) -> torch.fx.Node:
        node = graph.call_function(target, args)
        node.meta["val"] = value
        return node

    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        tests = []
        for each, value in refused:
            size = each.node
            if each.axis is not None:
                size = add(torch.ops.aten.sym_size.int, each.size, each.node, each.axis)
            tests.append(add(operator.ne, each.size != value, size, value))
        passes = functools.reduce(
            lambda a, b: add(operator.or_, a.meta["val"] | b.meta["val"], a, b), tests
        )
        sizes = " and ".join(f"{each} is {value}" for each, value in refused)
        message = (
            f"where {sizes}, the module acts differently from its export, which traced only "
            "larger sizes; compile it again with an example of that size, or branch with torch.cond"
        )
        add(torch.ops.aten._assert_scalar.default, None, passes, message)


def refuse_untraced_sizes(module: torch.nn.Module, program: ExportedProgram) -> None:
    """Adds assertions to the program, which was exported from the module."""
    tensors = [*pytree.tree_leaves(program.example_inputs), *program.state_dict.values()]
    if any(isinstance(each, torch.Tensor) and each.is_meta for each in tensors):
        return
    trials = _Trials(module, program)
    refused: list[Sizes] = []
    for sizes in trials.untraced_sizes():
        if not any(known.items() <= sizes.items() for known in refused) and trials.differ_at(sizes):
            refused.append(sizes)
    for sizes in refused:
        _add_refusal(program.graph, trials.as_dimensions(sizes))
    if refused:
        program.graph_module.recompile()
