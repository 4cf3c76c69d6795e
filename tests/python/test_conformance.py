"""Compares taper with PyTorch's answers, and with ExecuTorch in both directions."""

import os

import bfloat16_cases
import dynamic_cases
import model_cases
import pytest
import tensor_cases
from exported import CASES as SHARED_CASES
from exported import each
from harness import kernels_in, save_calls, taper

CASES = SHARED_CASES + bfloat16_cases.EXACT_CASES
EXCUSED = [make for make in CASES if not make().executorch_compiles]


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
    dynamic_cases.the_branch_not_taken_would_fail, dynamic_cases.a_kv_cache_written_in_place,
    *bfloat16_cases.CASES, *bfloat16_cases.EXACT_CASES,
]  # fmt: skip


@each(ON_VULKAN)
def test_vulkan_engine_runs_the_archive(exported, make):
    model = exported(make)
    engines = set(model.check(model.source, "--device", "vulkan", "--repeat", 1)["nodes"])
    assert engines == {"vulkan"} or make not in model_cases.NETWORKS


@each(CASES)
def test_executorch_runs_our_program(exported, make):
    model = exported(make)
    model.check_on_executorch(model.ours)


@each([make for make in CASES if make not in EXCUSED])
def test_we_run_the_program_of_executorch(exported, make):
    model = exported(make)
    model.check(model.from_executorch)


@each(EXCUSED)
def test_a_case_is_excused_only_if_executorch_fails_it(exported, make):
    model = exported(make)
    try:
        program = model.from_executorch
    except Exception:  # Its compiler raises errors of many kinds.
        return
    with pytest.raises(AssertionError):
        model.check(program)
    # Otherwise the fault would be taper's.
    with pytest.raises((AssertionError, RuntimeError)):
        model.check_on_executorch(program)


def test_we_run_a_program_that_executorch_updates_in_place(exported):
    model = exported(model_cases.buffers_keep_their_writes)
    model.check(model.lower_with_executorch("in_place.pte", run_reinplace_pass=True))


@each(model_cases.CASES + dynamic_cases.CASES)
def test_the_functional_dialect_gives_the_same(exported, make):
    model = exported(make)
    model.check(model.functional)


@each([make for make in CASES if make is not tensor_cases.random_numbers_have_their_distributions])
def test_check_raises_no_false_alarm(exported, make):
    model = exported(make)
    calls = save_calls(model.case.calls, model.folder)
    for file in (
        (model.ours, model.from_executorch) if model.case.executorch_compiles else (model.ours,)
    ):
        taper("check", file, "--against", model.source, "-i", *calls)


@each(model_cases.NETWORKS)
def test_all_three_files_end_in_the_same_kernels(exported, make):
    model = exported(make)

    def kernels(file):
        return kernels_in(model.check(file, "--profile")["profile"])

    assert kernels(model.source) == kernels(model.ours) == kernels(model.from_executorch)
