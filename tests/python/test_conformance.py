"""Holds taper against PyTorch's answers, and against stock ExecuTorch in both directions."""

import copy
import os
from functools import cached_property

import dynamic_cases
import layer_cases
import model_cases
import operator_cases
import pytest
import tensor_cases
import torch
from executorch import exir
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from harness import arrays, assert_match, export, pytorch_results, run, save_calls, taper
from torch.utils import _pytree as pytree

FAMILIES = (operator_cases, tensor_cases, layer_cases, model_cases, dynamic_cases)
CASES = [make for family in FAMILIES for make in family.CASES]


class Exported:
    """A case on disk, with PyTorch's answers."""

    def __init__(self, make, folder):
        torch.manual_seed(0)
        self.case, self.folder = make(), folder
        self.source = export(
            self.case.module,
            self.case.calls[0],
            folder / "model.pt2",
            dynamic_shapes=self.case.dynamic_shapes,
        )
        module = copy.deepcopy(self.case.module)
        self.expected = [pytorch_results(module, call) for call in self.case.calls]

    @cached_property
    def ours(self):
        taper("compile", self.source, "-o", self.folder / "ours.pte")
        return self.folder / "ours.pte"

    @cached_property
    def stock(self):
        return self.lower_with_stock("stock.pte")

    def lower_with_stock(self, name, **options):
        config = exir.EdgeCompileConfig(_check_ir_validity=False)
        edge = exir.to_edge(torch.export.load(self.source), compile_config=config)
        keep_state = exir.ExecutorchBackendConfig(
            passes=[InitializedMutableBufferPass([""])], **options
        )
        (self.folder / name).write_bytes(edge.to_executorch(keep_state).buffer)
        return self.folder / name

    def check(self, model, *flags):
        results, report = run(model, self.case.calls, self.folder, *flags)
        assert_match(results, self.expected)
        return report


@pytest.fixture(scope="module")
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


@each(CASES)
def test_reference_engine_runs_the_archive(exported, make):
    model = exported(make)
    assert set(model.check(model.source, "--device", "reference")["nodes"]) == {"reference"}


@each(CASES)
def test_cpu_engine_runs_the_archive_and_our_program(exported, make):
    model = exported(make)
    for file in (model.source, model.ours):
        engines = set(model.check(file, "--repeat", 1)["nodes"])
        assert engines == {"cpu"} or not model.case.all_on_cpu


# A software driver takes seconds to compile each case's shaders.
ON_VULKAN = CASES if "TAPER_TEST_EFFORT" in os.environ else [
    *model_cases.NETWORKS, model_cases.buffers_keep_their_writes, model_cases.mutated_input,
    dynamic_cases.attention_at_any_length, dynamic_cases.loops_that_swap_and_count,
    dynamic_cases.the_branch_not_taken_would_fail, dynamic_cases.a_cache_that_is_written_in_place,
]  # fmt: skip


@each(ON_VULKAN)
def test_vulkan_engine_runs_the_archive(exported, make):
    model = exported(make)
    engines = set(model.check(model.source, "--device", "vulkan", "--repeat", 1)["nodes"])
    assert engines == {"vulkan"} or make not in model_cases.NETWORKS


@each(CASES)
def test_stock_runs_our_program(exported, make):
    model = exported(make)
    method = Runtime.get().load_program(model.ours).load_method("forward")
    results = []
    for call in copy.deepcopy(model.case.calls):
        inputs = pytree.tree_map_only(torch.Tensor, torch.Tensor.contiguous, call)
        if model.case.dynamic_shapes:  # An integer that varies travels as a tensor.
            inputs = pytree.tree_map_only(int, torch.tensor, inputs)
        results.append(arrays(method.execute(pytree.tree_leaves(inputs))))
    assert_match(results, model.expected)


@each([make for make in CASES if make().stock_compiles])
def test_we_run_the_program_of_stock(exported, make):
    model = exported(make)
    model.check(model.stock)


def test_we_run_a_program_that_stock_updates_in_place(exported):
    model = exported(model_cases.buffers_keep_their_writes)
    model.check(model.lower_with_stock("in_place.pte", run_reinplace_pass=True))


@each(model_cases.CASES + dynamic_cases.CASES)
def test_the_functional_dialect_gives_the_same(exported, make):
    model = exported(make)
    functional = model.folder / "functional.pt2"
    example, sizes = copy.deepcopy(model.case.calls[0]), model.case.dynamic_shapes
    program = torch.export.export(model.case.module, example, dynamic_shapes=sizes)
    torch.export.save(program.run_decompositions({}), functional)
    model.check(functional)


@each([make for make in CASES if make is not tensor_cases.random_numbers_have_their_distributions])
def test_check_raises_no_false_alarm(exported, make):
    model = exported(make)
    calls = save_calls(model.case.calls, model.folder)
    for file in (model.ours, model.stock) if model.case.stock_compiles else (model.ours,):
        taper("check", file, "--against", model.source, "-i", *calls)


@each(model_cases.NETWORKS)
def test_all_three_files_end_in_the_same_kernels(exported, make):
    model = exported(make)

    def kernels(file):
        return sorted(row["kernel"] for row in model.check(file, "--profile")["profile"])

    assert kernels(model.source) == kernels(model.ours) == kernels(model.stock)
