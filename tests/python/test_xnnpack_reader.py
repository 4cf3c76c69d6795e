"""Runs the XNNPACK payloads that ExecuTorch's exporter writes."""

import copy
import json
import random
import subprocess
from pathlib import Path

import pytest
import torch
from executorch import exir
from executorch.backends.xnnpack import xnnpack_preprocess
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from harness import (
    BUILD,
    arrays,
    assert_match,
    case,
    export,
    failure,
    kernels_in,
    pytorch_results,
    run,
    save_calls,
    taper,
)
from model_cases import NETWORKS
from torch import nn, randn
from xnnpack_cases import (
    any_batch_and_height,
    between_convolutions,
    binary_functions,
    channels_last_arguments,
    convolutions,
    half_precision,
    layers,
    matmuls,
    movement,
    pools,
    unary_functions,
)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def lower(model, change=lambda graph: None, **options):
    """Writes m.pte, and returns the types of its payloads' nodes. `change` may edit each graph."""
    kinds, serialize = set(), xnnpack_preprocess.serialize_xnnpack_binary

    def noting(graph, data):
        change(graph)
        kinds.update(type(node.xnode_union).__name__.removeprefix("XNN") for node in graph.xnodes)
        return serialize(graph, data)

    example = copy.deepcopy(model.calls[0])
    program = torch.export.export(model.module, example, dynamic_shapes=model.dynamic_shapes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xnnpack_preprocess, "serialize_xnnpack_binary", noting)
        edge = exir.to_edge_transform_and_lower(
            program,
            partitioner=[XnnpackPartitioner(**options)],
            compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
        )
    keep_state = exir.ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])])
    Path("m.pte").write_bytes(edge.to_executorch(keep_state).buffer)
    return kinds


def check(model, *flags, file="m.pte"):
    module = copy.deepcopy(model.module)
    results, report = run(file, model.calls, Path(), *flags)
    assert_match(results, [pytorch_results(module, call) for call in model.calls])
    return report


KINDS = {
    unary_functions: "Abs ApproxGelu Ceiling Clamp Cos ELU Exp Floor Gelu Hardswish LeakyReLU Log "
    "Negate ReciprocalSquareRoot Sigmoid Sin Square SquareRoot Tanh",
    binary_functions: "Add Div Maximum Minimum Multiply Subtract",
    matmuls: "BatchMatrixMultiply FullyConnected Softmax",
    convolutions: "Conv2d ConvTranspose2d DepthwiseConv2d",
    pools: "AvgPooling2d GlobalAvgPooling2d MaxPooling2d StaticResizeBilinear2D",
    movement: "Concatenate2 Concatenate3 Concatenate4 Concatenate5 StaticConstantPad StaticReshape "
    "StaticSlice StaticTranspose",
    between_convolutions: "Concatenate2 PReLU StaticConstantPad StaticSlice",
    channels_last_arguments: "Conv2d",
    any_batch_and_height: "Conv2d FullyConnected MaxPooling2d",
    half_precision: "Conv2d FullyConnected Multiply",
}


@pytest.mark.parametrize("make", KINDS)
def test_each_node_means_what_pytorch_does(make):
    model = make()
    assert set(KINDS[make].split()) <= lower(model)
    assert set(check(model)["nodes"]) == {"cpu"}
    taper("compile", "m.pte", "-o", "portable.pte")
    check(model, file="portable.pte")


@pytest.mark.parametrize("make", NETWORKS)
def test_a_payload_ends_in_the_same_kernels_as_its_source(make):
    model = make()
    export(model.module, model.calls[0], "m.pt2")

    def kernels(file):
        return kernels_in(check(model, "--profile", file=file)["profile"])

    assert lower(model)
    assert kernels("m.pte") == kernels("m.pt2")


def test_fusion_crosses_the_borders_of_delegates():
    block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.SiLU(), nn.Conv2d(4, 4, 1))
    model = layers(lambda m, x: (m.block(x) + x).relu(), randn(1, 4, 6, 6), block=block)
    export(model.module, model.calls[0], "m.pt2")
    lower(model, per_op_mode=True)
    ours, theirs = (check(model, "--profile", file=file)["profile"] for file in ["m.pt2", "m.pte"])
    assert kernels_in(theirs) == kernels_in(ours)


def test_the_tools_look_inside():
    model = convolutions()
    lower(model)
    calls = save_calls(model.calls, Path())
    taper(
        "check", "m.pte", "--against", export(model.module, model.calls[0], "m.pt2"), "-i", *calls
    )
    report = json.loads(taper("run", "m.pte", "--profile", "--etdump", "m.etdump", "--json").stdout)
    assert "xnnpack.DepthwiseConv2d" in str(report["profile"])
    assert taper("inspect", "m.pte", "--etdump", "m.etdump").stderr == ""


def test_a_fault_of_executorchs_compiler_gives_executorchs_answer_and_is_found():
    """It leaves a softmax in NHWC, where the last axis is another."""
    model = case(nn.Sequential(nn.Conv2d(3, 4, 1), nn.Softmax(-1)), randn(1, 3, 5, 7))
    lower(model)
    method = Runtime.get().load_program("m.pte").load_method("forward")
    assert_match(run("m.pte", model.calls, Path())[0], [arrays(method.execute(model.calls[0]))])
    source = export(model.module, model.calls[0], "m.pt2")
    assert "softmax" in taper("check", "m.pte", "--against", source, status=1).stdout


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("flags", 4, "the flags 0x4"),
        ("filter_id", 99, "value 99 does not exist"),
        ("groups", 0, "convolution"),
        ("kernel_height", 5, "convolution"),
    ],
)
def test_a_node_that_makes_no_sense_is_refused(field, value, message):
    def change(graph):
        [node] = [n.xnode_union for n in graph.xnodes if hasattr(n.xnode_union, "filter_id")]
        setattr(node, field, value)

    lower(case(nn.Conv2d(3, 4, 3), randn(1, 3, 8, 8)), change)
    assert message in failure("run", "m.pte")


def test_a_damaged_payload_never_crashes():
    lower(between_convolutions())
    whole, generator = Path("m.pte").read_bytes(), random.Random(0)
    start = whole.index(b"XH00") - 4
    length = int.from_bytes(whole[start + 14 : start + 18], "little")
    statuses = set()
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[start + generator.randrange(length)] = generator.choice([0, 1, 2, 3, 7, 255])
        Path("damaged.pte").write_bytes(damaged)
        command = [BUILD / "taper", "compile", "damaged.pte", "-o", "out.pte"]
        statuses.add(subprocess.run(command, capture_output=True, timeout=120).returncode)
    assert statuses == {0, 1}
