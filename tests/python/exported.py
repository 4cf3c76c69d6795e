"""Cases on disk, with PyTorch's answers, shared by the tests of each backend."""

import copy
from functools import cached_property

import bfloat16_cases
import dtype_cases
import dynamic_cases
import fake_quantization_cases
import fused_cases
import layer_cases
import linalg_cases
import model_cases
import operator_cases
import pytest
import tensor_cases
import torch
import varying_cases
from executorch import exir
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from harness import arrays, assert_match, pytorch_results, run, taper, traced
from torch.utils import _pytree as pytree

FAMILIES = (
    operator_cases, tensor_cases, layer_cases, model_cases, dynamic_cases, bfloat16_cases,
    linalg_cases, fake_quantization_cases, dtype_cases, fused_cases, varying_cases,
)  # fmt: skip
CASES = [make for family in FAMILIES for make in family.CASES]


class Exported:
    """A case on disk, with PyTorch's answers."""

    def __init__(self, make, folder):
        torch.manual_seed(0)
        self.case, self.folder = make(), folder
        self.program = traced(
            self.case.module, self.case.calls[0], dynamic_shapes=self.case.dynamic_shapes
        )
        self.source = folder / "model.pt2"
        torch.export.save(self.program, self.source)
        module = copy.deepcopy(self.case.module)
        self.expected = [pytorch_results(module, call) for call in self.case.calls]

    @cached_property
    def ours(self):
        taper("compile", self.source, "-o", self.folder / "ours.pte")
        return self.folder / "ours.pte"

    @cached_property
    def functional(self):
        torch.export.save(self.program.run_decompositions({}), self.folder / "functional.pt2")
        return self.folder / "functional.pt2"

    @cached_property
    def from_executorch(self):
        return self.lower_with_executorch("executorch.pte")

    def lower_with_executorch(self, name, partitioners=(), **options):
        config = exir.EdgeCompileConfig(_check_ir_validity=False)
        edge = exir.to_edge(torch.export.load(self.source), compile_config=config)
        for partitioner in partitioners:
            edge = edge.to_backend(partitioner)
        keep_state = exir.ExecutorchBackendConfig(
            passes=[InitializedMutableBufferPass([""])], **options
        )
        (self.folder / name).write_bytes(edge.to_executorch(keep_state).buffer)
        return self.folder / name

    def check(self, model, *flags):
        results, report = run(model, self.case.calls, self.folder, *flags)
        assert_match(results, self.expected)
        return report

    def check_on_executorch(self, program):
        method = Runtime.get().load_program(program).load_method("forward")
        results = []
        for call in copy.deepcopy(self.case.calls):
            inputs = pytree.tree_map_only(torch.Tensor, torch.Tensor.contiguous, call)
            if self.case.dynamic_shapes:  # A dynamic integer travels as a tensor.
                inputs = pytree.tree_map_only(int, torch.tensor, inputs)
            results.append(arrays(method.execute(pytree.tree_leaves(inputs))))
        assert_match(results, self.expected)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Exports each case once."""
    known = {}

    def get(make):
        if make not in known:
            known[make] = Exported(make, tmp_path_factory.mktemp(make.__name__))
        return known[make]

    return get


def each(cases):
    """A case's tests go to one process, which exports it once."""
    groups = [pytest.param(make, marks=pytest.mark.xdist_group(make.__name__)) for make in cases]
    return pytest.mark.parametrize("make", groups, ids=lambda make: make.__name__)
