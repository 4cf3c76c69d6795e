"""Runs one of Dynamo's graphs in taper, or else in PyTorch with a warning."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext

from taper._dynamo.program import Options, Program, is_random
from taper._dynamo.split import Split
from taper._dynamo.weights import PerWeights
from taper._errors import InvalidArgumentError, UnsupportedError


class Graph:
    """One of Dynamo's graphs, which runs in taper until there is a reason to leave it to PyTorch.

    Where gradients may be wanted, taper computes the outputs, and the backward pass computes all
    that it needs again. A model that was merely called without `no_grad` thus loses nothing.
    """

    def __init__(self, module: fx.GraphModule, inputs: Sequence[Any], options: Options) -> None:
        self._module, self._options = module, options
        self._is_left = False
        compiler = aot_autograd(
            inference_compiler=self._compile,
            fw_compiler=self._compile_forward,
            bw_compiler=self._compile_backward,
            partition_fn=_saving_inputs_alone,
        )
        self._compiled = compiler(module, inputs)

    def call(self, *inputs: Any) -> Any:
        return (self._module.forward if self._is_left else self._compiled)(*inputs)

    def _leave(self, reason: object) -> None:
        if not self._is_left:
            _warn(f"a graph runs in PyTorch, and not in taper: {reason}")
        self._is_left = True

    def _compile_forward(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        if not (is_random(module) or _written_inputs()):
            return self._compile(module, inputs)
        self._leave(
            "it needs gradients, and cannot be repeated for them, since it draws random numbers "
            "or writes in place\n  help: for inference, call eval(), and use torch.no_grad()"
        )
        return make_boxed_func(module.forward)

    def _compile_backward(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        def backward(*args: Any) -> Any:
            self._leave("its gradients are used, and taper does not train")
            return module.forward(*args)

        return make_boxed_func(backward)

    def _compile(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        try:
            split = Split(module)
        except UnsupportedError as refusal:
            self._leave(refusal)
            return make_boxed_func(module.forward)
        if not split.results:  # It only takes views.
            return make_boxed_func(module.forward)
        stored = set(_metadata().static_input_indices) - _written_inputs()
        programs = PerWeights(
            split.of_fixed_shape(stored), functools.partial(Program, split, self._options)
        )
        has_warned = False

        def run(args: list[Any]) -> Any:
            nonlocal has_warned
            try:
                program = programs.get(args)
                if program.bounds and program.is_outgrown(args):
                    program = programs.get(args, anew=True)
            except UnsupportedError as refusal:
                self._leave(refusal)
                return module.forward(*args)
            try:
                return split.finish(*args, *program(args))
            except (InvalidArgumentError, UnsupportedError) as refusal:
                reason = str(refusal)
            outputs = module.forward(*args)  # A bad input gets PyTorch's own exception.
            if not has_warned:
                has_warned = True
                _warn(f"a call runs in PyTorch, and not in taper: {reason}")
            return outputs

        run._boxed_call = True  # type: ignore[attr-defined]
        return run


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)


def _metadata() -> Any:
    """What AOTAutograd knows of the graph that it is compiling."""
    return TracingContext.get().fw_metadata


def _written_inputs() -> set[int]:
    return {k for k, info in enumerate(_metadata().input_info) if info.mutates_data}


def _saving_inputs_alone(*args: Any, **kwargs: Any) -> Any:
    with torch._functorch.config.patch(activation_memory_budget=0):
        return min_cut_rematerialization_partition(*args, **kwargs)
