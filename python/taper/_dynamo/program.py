"""Compiles the part of a graph that computes, with some of its inputs as constants."""

import contextlib
import dataclasses
import operator
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import fx
from torch._export.serde.serialize import SerializeError
from torch._export.verifier import SpecViolationError
from torch._ops import OpOverload
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as spec
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils import _pytree as pytree

from taper._arrays import from_array, to_array
from taper._compile import compile, source_file
from taper._decompose import decomposing_as_needed
from taper._dynamo.split import Split, aten
from taper._errors import InvalidArgumentError, InvalidFileError, UnsupportedError
from taper._files import TemporaryFolder, unmentioned
from taper._model import Model, load

# A quantized program needs bounds on its sizes. They are this many times those of the present call.
_HEADROOM = 4
_CHOICES = {"precision": ("fp32", "fp16"), "quantize": (None, "int8", "int4")}
_ARGUMENTS: dict[type, Any] = {
    torch.SymInt: spec.SymIntArgument,
    torch.SymFloat: spec.SymFloatArgument,
    torch.SymBool: spec.SymBoolArgument,
}
# Dynamo's form of these is not the one that `torch.export.save` takes.
_UNSAVED = {"nn_module_stack", "source_fn_stack", "custom"}
# These cross as DLPack capsules, which is quickest, and leaves the tensor resizable.
_COMMON_DTYPES = (torch.float32, torch.float64, torch.float16, torch.int64, torch.int32, torch.bool)


@dataclasses.dataclass(frozen=True)
class Options:
    device: str | None = None
    threads: int | None = None
    precision: Literal["fp32", "fp16"] = "fp32"
    quantize: Literal["int8", "int4"] | None = None

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        names = [field.name for field in dataclasses.fields(Options)]
        for name, value in given.items():
            if name not in names:
                raise InvalidArgumentError(f"taper has no option {name!r}, but {', '.join(names)}")
            if value not in _CHOICES.get(name, [value]):
                raise InvalidArgumentError(f"{name} is {value!r}, and none of {_CHOICES[name]}")
        return Options(**given)


def is_random(module: fx.GraphModule) -> bool:
    return any(map(_draws, _nodes_of(module)))


def _nodes_of(module: fx.GraphModule) -> list[fx.Node]:
    """With those of its branches and loops."""
    graphs = [each.graph for each in module.modules() if isinstance(each, fx.GraphModule)]
    return [node for graph in graphs for node in graph.nodes]


def _draws(node: fx.Node) -> bool:
    target = node.target
    if not isinstance(target, OpOverload) or torch.Tag.nondeterministic_seeded not in target.tags:
        return False
    formals = target._schema.arguments
    values = {each.name: each.default_value for each in formals}
    values |= dict(zip(values, node.args, strict=False)) | dict(node.kwargs)
    return bool(values.get("dropout_p", 1))  # Attention has the tag even without dropout.


def _argument(node: fx.Node) -> Any:
    return _ARGUMENTS.get(type(node.meta["val"]), spec.TensorArgument)(node.name)


def _expression(value: Any) -> Any:
    return value.node.expr if isinstance(value, torch.SymInt) else None


def _export(split: Split, weights: Mapping[int, torch.Tensor]) -> tuple[ExportedProgram, list[int]]:
    """The program, and the positions of the graph's inputs that it takes.

    The graph is already what `torch.export` would make, so it is not traced again.
    """
    graph = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    inputs: list[spec.InputSpec] = []
    state: dict[str, Any] = {}

    def add(node: fx.Node, stored: torch.Tensor | None = None) -> fx.Node:
        copy = copies[node] = graph.placeholder(node.name)
        copy.meta = dict(node.meta)
        if stored is None:
            inputs.append(spec.InputSpec(spec.InputKind.USER_INPUT, _argument(copy), None))
        else:
            is_part = stored.nbytes < stored.untyped_storage().nbytes()  # All would be saved.
            own = stored.detach().clone() if is_part else stored.detach()
            state[copy.name] = torch.nn.Parameter(own, requires_grad=False)
            inputs.append(spec.InputSpec(spec.InputKind.PARAMETER, _argument(copy), copy.name))
        return copy

    def call(target: Any, value: Any, *args: Any) -> fx.Node:
        node = graph.call_function(target, args)
        node.meta["val"] = value
        return node

    for k, weight in weights.items():
        add(split.inputs[k], weight)
    for node in split.module.graph.find_nodes(op="get_attr"):
        if isinstance(value := operator.attrgetter(node.target)(split.module), torch.Tensor):
            add(node, value)
    given = {k: node for k, node in enumerate(split.inputs) if node in split.needed - set(copies)}
    # Dynamo passes each dynamic size as a number too.
    axes = {
        _expression(size): (node, axis)
        for node in given.values()
        for axis, size in enumerate(getattr(node.meta["val"], "shape", ()))
        if isinstance(size, torch.SymInt)
    }
    taken = {k: node for k, node in given.items() if _expression(node.meta["val"]) not in axes}
    for node in taken.values():
        add(node)
    for node in split.module.graph.nodes:
        if node in copies or node not in split.needed:
            continue
        if node.op == "placeholder":
            tensor, axis = axes[_expression(node.meta["val"])]
            copies[node] = call(aten.sym_size.int, node.meta["val"], copies[tensor], axis)
        elif node.target is torch.ops.prims.convert_element_type.default:  # Of a Python float.
            copies[node] = call(aten._to_copy.default, node.meta["val"], copies[node.args[0]])
            copies[node].kwargs = {"dtype": node.args[1]}
        else:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    results = [
        copies[node]
        if order is None
        else call(aten.permute.default, node.meta["val"].permute(order), copies[node], list(order))
        for node, order in split.results.items()
    ]
    graph.output(tuple(results))
    for node in (*graph.nodes, *_nodes_of(split.module)):
        for key in node.meta.keys() & _UNSAVED:
            del node.meta[key]

    outputs = [spec.OutputSpec(spec.OutputKind.USER_OUTPUT, _argument(n), None) for n in results]
    trees = (
        pytree.tree_structure(((0,) * len(taken), {})),
        pytree.tree_structure((0,) * len(results)),
    )
    program = ExportedProgram(
        split.module,
        graph,
        spec.ExportGraphSignature(inputs, outputs),
        state,
        _ranges([node.meta.get("val") for node in graph.nodes]),
        [ModuleCallEntry("", ModuleCallSignature([], [], *trees))],
    )
    program._guards_code = []  # Dynamo checks them, on values that the program may not take.
    return program, list(taken)


def _sizes(values: Any) -> Iterator[Any]:
    """The numbers and the sizes of the tensors, in order."""
    for value in pytree.tree_leaves(values):
        yield from value.shape if isinstance(value, torch.Tensor) else [value]


def _ranges(values: Any) -> dict[Any, Any]:
    sizes: list[Any] = [size for size in _sizes(values) if isinstance(size, torch.SymInt)]
    return {
        symbol: size.node.shape_env.var_to_range[symbol]
        for size in sizes
        for symbol in free_symbols(size)
    }


class Program:
    def __init__(
        self, split: Split, options: Options, frozen: Sequence[int], args: Sequence[Any]
    ) -> None:
        """The arguments at the `frozen` positions become constants."""
        with _as_refusals():
            program, self._positions = _export(split, {k: args[k] for k in frozen})
        examples = [split.inputs[k].meta["val"] for k in self._positions]
        self._is_common = [
            isinstance(each, torch.Tensor)
            and each.dtype in _COMMON_DTYPES
            and not (each.is_neg() or each.is_conj())
            for each in examples
        ]
        self._symbols = list(map(_expression, _sizes(examples)))
        self.bounds = {
            name: _HEADROOM * abs(size)
            for name, size in self._named_sizes(args).items()
            if options.quantize
        }
        with _as_refusals():
            self._model = _load(program, options, self.bounds)
        self._run = self._model._runner.run
        self._random_lock = threading.Lock() if is_random(split.module) else None

    def _named_sizes(self, args: Sequence[Any]) -> dict[str, int]:
        sizes = zip(self._symbols, _sizes([args[k] for k in self._positions]), strict=True)
        return {str(symbol): size for symbol, size in sizes if symbol and symbol.is_Symbol}

    def is_outgrown(self, args: Sequence[Any]) -> bool:
        return any(size > self.bounds[name] for name, size in self._named_sizes(args).items())

    def __call__(self, args: Sequence[Any]) -> list[torch.Tensor]:
        inputs = [
            torch._C._to_dlpack(args[k]) if is_common else to_array(args[k], "", "an input")
            for k, is_common in zip(self._positions, self._is_common, strict=True)
        ]
        if self._random_lock is None:
            outputs = self._run(0, inputs, ())
        else:
            with self._random_lock:
                self._model.seed(int(torch.randint(2**62, ())))  # So `torch.manual_seed` counts.
                outputs = self._run(0, inputs, ())
        return [from_array(output, as_torch=True) for output in outputs]


def _load(program: ExportedProgram, options: Options, bounds: Mapping[str, int]) -> Model:
    def load_file(path: Path) -> Model:
        return load(
            path, device=options.device, threads=options.threads, precision=options.precision
        )

    def attempt(programs: Sequence[ExportedProgram]) -> Model:
        # The model maps its file, which may therefore go.
        with TemporaryFolder() as folder, unmentioned(folder):
            path = source_file(programs[0], folder / "graph.pt2")
            if options.quantize is None:
                return load_file(path)
            output = path.with_suffix(".pte")
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # They are about running on ExecuTorch.
                compile(path, output=output, quantize=options.quantize, max_sizes=bounds)
            return load_file(output)

    return decomposing_as_needed(attempt, [program])


@contextlib.contextmanager
def _as_refusals() -> Iterator[None]:
    """Dynamo takes graphs that a `.pt2` cannot hold. Its users know nothing of such a file."""
    try:
        yield
    except UnsupportedError as refusal:
        raise UnsupportedError(str(refusal).partition("\n  help: ")[0]) from None
    except (SerializeError, SpecViolationError, InvalidFileError) as error:
        reason = str(error).partition("\n")[0]
        raise UnsupportedError(f"it cannot be exported: {reason}") from error
