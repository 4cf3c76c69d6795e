"""Quantized weights in the payloads of `--backend openvino` and `--backend vulkan`."""

import json
from pathlib import Path

import pytest
import torch
from executorch.backends.vulkan import custom_ops_lib  # noqa: F401 (registers them)
from executorch.backends.vulkan.serialization import vulkan_graph_schema as vk
from executorch.exir._serialize._program import deserialize_pte_binary
from harness import Lambda, arrays, export, pytorch_results, run, taper
from quantized_cases import with_torchao
from test_openvino import payloads
from test_quantized import assert_within, on_executorch
from test_vulkan_backend import Payload
from torch import nn, randn
from torchao import quantization as ao

DTYPES = {vk.VkDataType.UINT8: torch.uint8, vk.VkDataType.FLOAT32: torch.float32}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def compiled(backend, *flags):
    return taper("compile", "m.pt2", "-o", "m.pte", "--backend", backend, "--json", *flags)


def bits_for_each(weights):
    return 8 * Path("m.pte").stat().st_size / weights


def vulkan_payloads():
    program = deserialize_pte_binary(Path("m.pte").read_bytes()).program
    return [Payload(blob.data) for blob in program.backend_delegate_data]


def check_what_the_vulkan_runtime_requires():
    """It asserts some of this, and its shaders assume the rest. Returns the operators."""
    for payload in vulkan_payloads():
        for call in payload.graph.chain:
            x, weight, scales, *rest = [payload.values[k] for k in call.args] + [None]
            if "linear_q" in call.name:
                per_byte, block = (2, 8) if "q4" in call.name else (1, 4)
                (_, inputs), (outputs, row_bytes) = x.dims, weight.dims
                assert (inputs % block, outputs % block, row_bytes * per_byte) == (0, 0, inputs)
                assert scales.dims[-1] == outputs
            elif "conv2d_q" in call.name:
                assert (weight.dims[0] % 4, weight.dims[1] % 4, x.dims[0]) == (0, 0, 1)
                assert scales.dims == rest[0].dims == weight.dims[:1]
    return {name for payload in vulkan_payloads() for name in payload.names}


@pytest.mark.parametrize("backend", ["openvino", "vulkan"])
@pytest.mark.parametrize(
    ("dtype", "granularity", "mapping", "most_bits"),
    [
        (torch.int8, ao.PerAxis(0), "SYMMETRIC", 8.5),
        (torch.int8, ao.PerGroup(32), "SYMMETRIC", 10.5),
        (torch.int4, ao.PerGroup(32), "SYMMETRIC", 5.5),
        (torch.int4, ao.PerGroup(32), "ASYMMETRIC", 6.5),
        (torch.int4, ao.PerGroup(48), "SYMMETRIC", 9.5),  # OpenVINO has no right kernel for it.
    ],
)
def test_a_linear_layer_stays_narrow(backend, dtype, granularity, mapping, most_bits):
    config = ao.IntxWeightOnlyConfig(dtype, granularity, ao.MappingType[mapping])
    module = with_torchao(nn.Sequential(nn.Linear(384, 1001)), config)
    calls = [(randn(2, 5, 384),), (randn(1, 1, 384),)]
    sizes = {0: torch.export.Dim("a", min=1, max=2), 1: torch.export.Dim("b", min=1, max=5)}
    export(module, calls[0], "m.pt2", dynamic_shapes=(sizes,))
    assert json.loads(compiled(backend).stdout)["left_outside"] == []
    assert bits_for_each(384 * 1001) < most_bits

    expected = [pytorch_results(module, call) for call in calls]
    assert_within(run("m.pte", calls, Path(), "--device", "cpu")[0], expected, 1e-5)
    if backend == "vulkan":
        check_what_the_vulkan_runtime_requires()
    else:
        assert_within(on_executorch("m.pte", calls), expected, 1e-5)
        assert payloads("m.pte")[0].get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE") == 0


@pytest.mark.parametrize("backend", ["openvino", "vulkan"])
def test_filters_stay_narrow(backend):
    module = nn.Sequential(
        nn.Conv2d(3, 64, (7, 5), 2, 3), nn.ReLU(), nn.Conv2d(64, 256, 3, padding=2, dilation=2),
        nn.Conv2d(256, 256, 3, groups=2), nn.Flatten(2), nn.Conv1d(256, 255, 3),
    )  # fmt: skip
    call = (randn(2, 3, 9, 9),)
    export(module, call, "m.pt2")
    taper("compile", "m.pt2", "-o", "portable.pte", "--quantize", "int8")
    expected = run("portable.pte", [call], Path(), "--device", "reference")[0]
    assert compiled(backend, "--quantize", "int8").stderr == ""
    assert bits_for_each(sum(weight.numel() for weight in module.parameters())) < 8.7

    if backend == "vulkan":
        assert "aten.convolution.default" not in check_what_the_vulkan_runtime_requires()
        assert_within(run("m.pte", [call], Path(), "--device", "reference")[0], expected, 1e-5)
    else:
        assert_within(on_executorch("m.pte", [call]), expected, 1e-5)


def tied_table(dtype):
    head = nn.Linear(64, 1003, bias=False)
    module = Lambda(lambda m, ids: m.head(m.table(ids)), table=nn.Embedding(1003, 64), head=head)
    head.weight = module.table.weight
    with_torchao(module, ao.IntxWeightOnlyConfig(dtype, ao.PerGroup(32)), (nn.Linear, nn.Embedding))
    call = (torch.tensor([[1002, 0, 7]]),)
    export(module, call, "m.pt2")
    return call, json.loads(compiled("vulkan").stdout)


def test_executorch_reads_a_tied_table_of_nibbles_as_we_do():
    call, _ = tied_table(torch.int4)
    assert bits_for_each(1003 * 64) < 7.5  # The integers once, and the scales in two orders.
    [payload], data = vulkan_payloads(), deserialize_pte_binary(Path("m.pte").read_bytes())

    def stored(tensor):
        key = payload.graph.constants[tensor.constant_id].named_key
        content = data.named_data.buffers[data.named_data.pte_data[key].buffer_index]
        return torch.frombuffer(bytearray(content), dtype=DTYPES[tensor.datatype]).view(tensor.dims)

    table, scales, group, _, order, _ = payload.arguments("et_vk.embedding_q4gsw.default")
    rows = torch.ops.et_vk.embedding_q4gsw(
        stored(table)[:1003], stored(scales), group.int_val, call[0], order.bool_val
    )
    _, weight, scales, group, _, _ = payload.arguments("et_vk.linear_q4gsw.default")
    logits = torch.ops.et_vk.linear_q4gsw(rows, stored(weight), stored(scales), group.int_val)
    ours = run("m.pte", [call], Path(), "--device", "reference")[0]
    assert_within(ours, [arrays(logits[..., :1003])], 1e-5)


def test_a_table_of_bytes_stays_outside_the_vulkan_delegate():
    [outside] = tied_table(torch.int8)[1]["left_outside"]
    assert "would hold this quantized table as floats" in outside["reason"]


def test_with_force_fp16_only_filters_are_widened_and_with_a_warning():
    flags = ("--quantize", "int8", "--spec", "force_fp16=true")
    export(nn.Conv2d(128, 64, 3), (randn(1, 128, 4, 4),), "m.pt2")
    assert "stored as floats" in compiled("vulkan", *flags).stderr

    export(nn.Linear(512, 256), (randn(3, 512),), "m.pt2")
    assert compiled("vulkan", *flags).stderr == ""
    assert bits_for_each(512 * 256) < 9
    assert "et_vk.linear_q8csw.default" not in check_what_the_vulkan_runtime_requires()
    taper("check", "m.pte", "--against", "m.pt2", "--device", "cpu", "--tolerance", "0.03")
