"""Runs the XNNPACK payloads that stock's exporter writes."""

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
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from harness import (
    BUILD,
    Case,
    Lambda,
    arrays,
    assert_match,
    case,
    export,
    failure,
    pytorch_results,
    run,
    save_calls,
    taper,
)
from model_cases import NETWORKS
from torch import nn, rand, randn
from torch.export import Dim
from torch.nn import functional as F
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def lower(model, change=lambda graph: None, **options):
    """Writes m.pte, and returns the types of its payloads' nodes. `change` may edit each graph."""
    kinds, serialise = set(), xnnpack_preprocess.serialize_xnnpack_binary

    def noting(graph, data):
        change(graph)
        kinds.update(type(node.xnode_union).__name__.removeprefix("XNN") for node in graph.xnodes)
        return serialise(graph, data)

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


def layers(function, *inputs, **members):
    return case(Lambda(function, **members).eval(), *inputs)


def unary_functions():
    def f(x, y):
        activations = [F.gelu, F.hardswish, F.hardtanh, F.relu, torch.sigmoid, torch.tanh]
        plain = [torch.abs, torch.neg, torch.floor, torch.ceil, torch.exp, torch.sin, torch.cos]
        others = [F.gelu(x, approximate="tanh"), F.elu(x, 0.7), F.leaky_relu(x, 0.2), x**2]
        return [g(x) for g in activations + plain], others, y.sqrt(), y.rsqrt(), y.log()

    return case(f, 3 * randn(3, 5), rand(7) + 0.1)


def binary_functions():
    def f(a, b, one):
        return (a + b).relu(), a - b, a * b, a / b, a.minimum(b), a.maximum(b), one * 2, a * one

    return case(f, randn(2, 3, 4), rand(3, 1) + 0.5, torch.tensor(1.5))


def products():
    def f(m, x, a, b):
        return (
            m.biased(x).relu(),
            m.bare(x),
            torch.addmm(m.c, a[0], m.w),
            torch.bmm(a, b).softmax(-1),
        )

    members = {"biased": nn.Linear(4, 6), "bare": nn.Linear(4, 3, bias=False)}
    weights = {"w": nn.Parameter(randn(4, 5)), "c": nn.Parameter(randn(5))}
    return layers(f, randn(2, 3, 4), randn(2, 3, 4), randn(2, 4, 5), **members, **weights)


def convolutions():
    every = nn.ModuleList(
        [
            nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2),
            nn.Conv2d(4, 8, (2, 3), (1, 2), (0, 1), groups=4, bias=False),
            nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (1, 0), (1, 2), groups=2),
            nn.Sequential(nn.Conv2d(4, 1, 1), nn.Conv2d(1, 3, 3), nn.ReLU6()),
        ]
    )
    return layers(
        lambda m, x, line: ([layer(x) for layer in m.every], m.line(line)),
        randn(2, 4, 7, 9),
        randn(2, 3, 11),
        every=every,
        line=nn.Conv1d(3, 5, 3, 2, 1),
    )


def pools():
    def f(x):
        return (
            F.max_pool2d(x, (3, 2), (2, 1), (1, 0), (1, 2)),
            F.max_pool2d(x - 9, 3, 2, 1, ceil_mode=True),
            F.max_pool2d(x, (2, 4), (3, 4), ceil_mode=True),
            F.avg_pool2d(x, (3, 2), (2, 1), (1, 1), count_include_pad=False),
            x.mean((2, 3), keepdim=True),
            x.amax(2, True),
            F.interpolate(x, (5, 17), mode="bilinear"),
            F.interpolate(x, (13, 4), mode="bilinear", align_corners=True),
        )

    return case(f, randn(2, 3, 8, 10))


def movement():
    def f(a, b):
        joined = [torch.cat([a, b, -a, -b, a * b][:count], count % 3) for count in range(2, 6)]
        return (
            joined,
            a.permute(2, 0, 1),
            a.reshape(4, -1).abs(),
            b[:, 1:3],
            F.pad(a, (1, 2, 0, 3), value=0.5),
        )

    return case(f, randn(2, 3, 4), randn(2, 3, 4))


def between_convolutions():
    """Stock keeps all of this channels-last, with its axes renumbered."""

    def f(m, x, row):
        y = m.first(x) * m.gain + row
        y = torch.cat([y, F.pad(y[:, :, 1:-2], (0, 0, 2, 1), value=0.25)], 1)
        y = m.slopes(y[:, 1:7]).permute(0, 1, 3, 2)
        return m.last(torch.cat([y, y.sigmoid()], 3)), y.flatten(1)

    members = {"first": nn.Conv2d(3, 4, 1), "last": nn.Conv2d(6, 2, 3), "slopes": nn.PReLU(6)}
    nn.init.normal_(members["slopes"].weight)
    return layers(f, randn(2, 3, 5, 7), randn(7), gain=randn(1, 4, 1, 1), **members)


def channels_last_arguments():
    x = randn(2, 3, 5, 7).contiguous(memory_format=torch.channels_last)
    return layers(lambda m, x: m.layer(x).relu(), x, layer=nn.Conv2d(3, 4, 3))


def sizes_that_vary():
    def f(m, x):
        y = F.max_pool2d(m.layer(x).relu(), 2)
        return y, m.head(y.mean((2, 3), keepdim=True).view(-1, 4))

    module = Lambda(f, layer=nn.Conv2d(3, 4, 3, padding=1), head=nn.Linear(4, 2))
    calls = [(randn(n, 3, 2 * h, 6),) for n, h in [(4, 8), (2, 3), (3, 5)]]
    return Case(
        module, calls, dynamic_shapes=(({0: Dim("n", max=4), 2: 2 * Dim("h", min=2, max=8)},),)
    )


def half_precision():
    model = layers(
        lambda m, x, y: (m.image(x), m.row(y), y * y),
        randn(1, 3, 5, 5).half(),
        randn(2, 4).half(),
        image=nn.Conv2d(3, 4, 3),
        row=nn.Linear(4, 3),
    )
    model.module.half()
    return model


KINDS = {
    unary_functions: "Abs ApproxGelu Ceiling Clamp Cos ELU Exp Floor Gelu Hardswish LeakyReLU Log "
    "Negate ReciprocalSquareRoot Sigmoid Sin Square SquareRoot Tanh",
    binary_functions: "Add Div Maximum Minimum Multiply Subtract",
    products: "BatchMatrixMultiply FullyConnected Softmax",
    convolutions: "Conv2d ConvTranspose2d DepthwiseConv2d",
    pools: "AvgPooling2d GlobalAvgPooling2d MaxPooling2d StaticResizeBilinear2D",
    movement: "Concatenate2 Concatenate3 Concatenate4 Concatenate5 StaticConstantPad StaticReshape "
    "StaticSlice StaticTranspose",
    between_convolutions: "Concatenate2 PReLU StaticConstantPad StaticSlice",
    channels_last_arguments: "Conv2d",
    sizes_that_vary: "Conv2d FullyConnected MaxPooling2d",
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
        return sorted(row["kernel"] for row in check(model, "--profile", file=file)["profile"])

    assert lower(model)
    assert kernels("m.pte") == kernels("m.pt2")


def test_fusion_crosses_the_borders_of_delegates():
    block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.SiLU(), nn.Conv2d(4, 4, 1))
    model = layers(lambda m, x: (m.block(x) + x).relu(), randn(1, 4, 6, 6), block=block)
    export(model.module, model.calls[0], "m.pt2")
    lower(model, per_op_mode=True)
    ours, stocks = (check(model, "--profile", file=file)["profile"] for file in ["m.pt2", "m.pte"])
    assert sorted(row["kernel"] for row in stocks) == sorted(row["kernel"] for row in ours)


def test_the_tools_look_inside():
    model = convolutions()
    lower(model)
    calls = save_calls(model.calls, Path())
    taper(
        "check", "m.pte", "--against", export(model.module, model.calls[0], "m.pt2"), "-i", *calls
    )
    report = json.loads(taper("run", "m.pte", "--profile", "--etdump", "m.etdump", "--json").stdout)
    assert "xnnpack.DepthwiseConv2d" in str(report["profile"])
    assert taper("inspect", "m.pte", "--et_dump", "m.etdump").stderr == ""


def test_a_fault_of_stocks_compiler_gives_stocks_answer_and_is_found():
    """It leaves a softmax channels-last, where the last axis is another."""
    model = case(nn.Sequential(nn.Conv2d(3, 4, 1), nn.Softmax(-1)), randn(1, 3, 5, 7))
    lower(model)
    method = Runtime.get().load_program("m.pte").load_method("forward")
    assert_match(run("m.pte", model.calls, Path())[0], [arrays(method.execute(model.calls[0]))])
    source = export(model.module, model.calls[0], "m.pt2")
    assert "softmax" in taper("check", "m.pte", "--against", source, status=1).stdout


def test_a_quantised_payload_is_refused():
    model = case(nn.Linear(4, 3), randn(2, 4))
    quantiser = xnnpack_quantizer.XNNPACKQuantizer()
    quantiser.set_global(xnnpack_quantizer.get_symmetric_quantization_config())
    observed = prepare_pt2e(torch.export.export(model.module, model.calls[0]).module(), quantiser)
    observed(*model.calls[0])
    lower(Case(convert_pt2e(observed), model.calls))
    assert "XNNPACK delegate 0: it is quantised" in failure("run", "m.pte")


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
