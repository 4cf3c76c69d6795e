"""Runs the Vulkan payloads that ExecuTorch's exporter writes, on the CPU."""

import copy
from pathlib import Path

import pytest
import torch
from executorch import exir
from executorch.backends.vulkan import custom_ops_lib  # noqa: F401 (registers them)
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.vulkan.patterns import fusable_patterns
from executorch.backends.vulkan.quantizer import vulkan_quantizer
from executorch.backends.vulkan.serialization.vulkan_graph_serialize import (
    extract_vk_flatbuffer,
    flatbuffer_to_vk_graph,
)
from executorch.exir.backend.utils import get_delegates
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401 (registers them)
from harness import (
    Case,
    Lambda,
    assert_match,
    case,
    export,
    failure,
    kernels_in,
    pytorch_results,
    run,
    taper,
)
from quantized_cases import STEPS, with_pt2e, with_torchao
from test_quantized import assert_within
from torch import nn, randn
from torch.nn import functional as F
from torchao import quantization as ao
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

et_vk, llama = torch.ops.et_vk, torch.ops.llama


@pytest.fixture(autouse=True)
def _seeded_and_quick(monkeypatch):
    torch.manual_seed(0)
    # Each lowering would spend seconds on exporting these patterns, which no model here spells out.
    for name in ("export_llama_rope", "hf_rope"):
        monkeypatch.delitem(fusable_patterns, name)


def lower(model, config=None, **options):
    """Writes m.pte, and returns the edge program."""
    example = copy.deepcopy(model.calls[0])
    model.module.eval()  # That of a quantized module returns nothing.
    program = torch.export.export(model.module, example, dynamic_shapes=model.dynamic_shapes)
    edge = exir.to_edge_transform_and_lower(
        program,
        partitioner=[VulkanPartitioner(options)],
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
    )
    lowered = edge.to_executorch(config)
    Path("m.pte").write_bytes(lowered.buffer)
    lowered.write_tensor_data_to_file(".")
    return lowered.exported_program().graph_module


def delegated_operators(graph):
    payloads = [getattr(graph, node.name).processed_bytes for node in get_delegates(graph.graph)]
    graphs = [flatbuffer_to_vk_graph(extract_vk_flatbuffer(payload)) for payload in payloads]
    return {call.name.removesuffix(".default") for graph in graphs for call in graph.chain}


def check(model, *flags, file="m.pte"):
    module = copy.deepcopy(model.module)
    results, report = run(file, model.calls, Path(), "--device", "cpu", *flags)
    assert_match(results, [pytorch_results(module, call) for call in model.calls])
    return report


def kernels(model, file):
    return kernels_in(check(model, "--profile", file=file)["profile"])


def convolutions():
    first = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(8, 8, 3, groups=8), nn.ReLU6(), nn.Flatten(), nn.Linear(32, 5)]
    return case(nn.Sequential(*first, *second), randn(1, 3, 8, 8))


def transformer():
    def f(m, tokens):
        x = m.norm(m.embed(tokens))
        q, k, v = (part.unflatten(-1, (2, 8)).transpose(1, 2) for part in m.qkv(x).chunk(3, -1))
        x = x + F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * m.gain
        return F.gelu(F.silu(m.gate(x)) * m.up(x))

    layers = {"qkv": nn.Linear(16, 48), "gate": nn.Linear(16, 24), "up": nn.Linear(16, 24)}
    module = Lambda(f, embed=nn.Embedding(9, 16), norm=nn.LayerNorm(16), gain=randn(16), **layers)
    return case(module, torch.tensor([[3, 1, 4, 1, 5]]))


@pytest.mark.parametrize(
    ("make", "fused"),
    [(convolutions, {"et_vk.conv_with_clamp"}), (transformer, {"et_vk.rms_norm", "et_vk.swiglu"})],
)
def test_a_payload_ends_in_the_same_kernels_as_its_source(make, fused):
    model = make()
    assert fused <= delegated_operators(lower(model))
    source = export(model.module, model.calls[0], "m.pt2")
    assert kernels(model, "m.pte") == kernels(model, source)


def test_what_our_backend_takes_apart_is_put_together_again():
    mask = randn(5, 5).index_fill(0, torch.tensor(2), -torch.inf)

    def f(q, k, mask):
        return F.gelu(F.scaled_dot_product_attention(q, k, k, mask))

    model = case(f, randn(1, 2, 5, 8), randn(1, 2, 5, 8), mask)
    source = export(model.module, model.calls[0], "m.pt2")
    taper("compile", source, "-o", "m.pte", "--backend", "vulkan")
    guard_of_the_mask = "equal select [1, 1, 5, 5]"
    assert kernels(model, "m.pte") == sorted([*kernels(model, source), guard_of_the_mask])


def test_half_precision_is_undone_and_weights_may_be_external():
    model = convolutions()
    # The weights survive their rounding, so only arithmetic in half could miss PyTorch's result.
    model.module[1] = nn.Identity()
    model.module.half().float()
    lower(model, force_fp16=True, external_constants_max_data_bytes=1 << 20)
    (weights,) = Path().glob("*.ptd")
    assert "--weights" in failure("run", "m.pte")
    assert set(check(model, "--weights", weights)["nodes"]) == {"cpu"}


def test_types_come_from_results_and_from_the_boundary():
    def f(x, large, small):
        mask = (x > 0) & (x < 1)
        return x.argmax(-1), large * large, small + small, mask, mask.float() + x.to(torch.int32)

    large = torch.tensor([1 << 20, -7])
    model = case(f, randn(3, 4) * 3, large, large.int())
    assert {"aten.argmax", "aten.mul.Tensor"} <= delegated_operators(lower(model))
    check(model)


def test_dynamic_shapes():
    def f(m, x):
        y = m.layer(x).relu()
        y = torch.cat([y, x], 1).view(1, 1, x.shape[0] * 2, 4)
        return F.scaled_dot_product_attention(y, y, y)

    calls = [(randn(rows, 4),) for rows in (5, 2, 8)]
    rows = torch.export.Dim("rows", min=2, max=8)
    model = Case(Lambda(f, layer=nn.Linear(4, 4)), calls, dynamic_shapes=(({0: rows},),))
    operators = delegated_operators(lower(model, require_dynamic_shapes=True))
    assert {"sym_size.int", "mul"} <= operators
    assert any("attention [1, 1, 10, 4] over 10 keys" in row for row in kernels(model, "m.pte"))


def test_kv_caches_inside_the_delegate_are_state():
    def f(m, q, k, v, position):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start + 2 <= 8)
        q, k = et_vk.apply_rotary_emb(q, k, m.cos.narrow(0, start, 2), m.sin.narrow(0, start, 2))
        llama.update_cache(k, m.k, start)
        llama.update_cache(v, m.v, start)
        return llama.custom_sdpa(q, m.k, m.v, start, None, 0, True)

    caches = {name: torch.zeros(1, 8, 2, 4) for name in ("k", "v")}
    calls = [
        (randn(1, 2, 4, 4), randn(1, 2, 2, 4), randn(1, 2, 2, 4), torch.tensor([start]))
        for start in (0, 2, 4, 3)
    ]
    model = Case(Lambda(f, cos=randn(8, 2), sin=randn(8, 2), **caches), calls)
    operators = delegated_operators(lower(model))
    assert {"sdpa_with_kv_cache", "et_vk.select_as_symint"} <= operators
    check(model)


def test_a_buffer_that_is_written_in_place_is_state():
    def f(m, x):
        m.total.add_(x)
        return m.total * 2

    model = Case(Lambda(f, total=randn(2, 3)), [(randn(2, 3),) for _ in range(3)])
    inline = exir.ExecutorchBackendConfig(extract_delegate_segments=False)
    lower(model, inline, alias_buffer_mutations=True)
    check(model)
    lower(model)
    assert "alias_buffer_mutations" in failure("run", "m.pte")


def test_the_backends_own_operators_mean_what_they_do_in_python():
    def f(q, k, cos, sin, logits, labels):
        x = q[:, :, 0]
        return (
            et_vk.apply_rotary_emb(q, k, cos[:3], sin[:3]),
            et_vk.apply_rotary_emb_hf(q, k, cos, sin, 2),
            et_vk.apply_rotary_emb_hf(q, k, cos.repeat(1, 2), sin.repeat(1, 2), 0),
            et_vk.apply_rotary_emb_interleaved(x, cos.view(1, 3, 4, 2)),
            et_vk.sdpa(q, q * 2, q + 1, cos[:4], 0.3),
            et_vk.sdpa(q, k, k),
            et_vk.grid_priors(q, 8, 0.5),
            et_vk.conv_with_clamp(
                q, k[..., :2], None, [1, 1], [0, 1], [1, 1], False, [0], 1, -1, 2
            ),
            et_vk.fused_ce(logits, labels, 2.0),
            et_vk.linear_dW(q, q + 1),
            et_vk.adamw_step(x + 1, x * 2, x * x, x, 0.1, 0.9, 0.8, 1e-3, 0.2, 0.5, 0.6),
        )

    tensors = [randn(shape) for shape in ((1, 3, 4, 8), (1, 3, 2, 8), (6, 4), (6, 4), (3, 5))]
    model = case(f, *tensors, torch.tensor([4, -1, 0]))
    check(model, file=export(model.module, model.calls[0], "m.pt2"))


def check_quantized(module, call, operators, kernels, tolerance=1e-5):
    """`kernels` are the starts of the names of the CPU engine's matmuls and convolutions."""
    assert delegated_operators(lower(Case(module, [call]))) >= operators
    results, report = run("m.pte", [call], Path(), "--device", "cpu", "--profile")
    assert_within(results, [pytorch_results(module, call)], tolerance)
    names = [row["kernel"].split(" + ")[-1] for row in report["profile"] if row["flops"] > 0]
    assert names
    assert [name for name in names if not name.startswith(kernels)] == []


@pytest.mark.parametrize(
    ("options", "operator", "kernel", "tolerance"),
    [
        ({"weight_bits": 8}, "aten._weight_int8pack_mm", "float x int8", 1e-5),
        ({"weight_bits": 4}, "et_vk.linear_qcs4w", "float x int4", 1e-5),
        # ExecuTorch's compiler drops the rounding of the input.
        (
            {"is_dynamic": True},
            "quantized_decomposed.dequantize_per_channel",
            "float x int8",
            STEPS,
        ),
    ],
)
def test_what_the_vulkan_quantizer_makes(options, operator, kernel, tolerance):
    quantizer = vulkan_quantizer.VulkanQuantizer()
    quantizer.set_global(vulkan_quantizer.get_symmetric_quantization_config(**options))
    call = (randn(3, 64),)
    observed = prepare_pt2e(torch.export.export(nn.Linear(64, 24), call).module(), quantizer)
    observed(*call)
    module = pt2e.allow_exported_model_train_eval(convert_pt2e(observed))
    check_quantized(module, call, {operator}, kernel, tolerance)


def test_weights_in_groups_of_four_bits():
    groups = ao.PerGroup(32)
    plain = ao.IntxWeightOnlyConfig(torch.int4, groups)
    dynamic = ao.Int8DynamicActivationIntxWeightConfig(torch.int4, groups)
    module = nn.Sequential(
        with_torchao(nn.Sequential(nn.Embedding(50, 64)), plain, nn.Embedding),
        with_torchao(nn.Sequential(nn.Linear(64, 96)), dynamic),
        with_torchao(nn.Sequential(nn.Linear(96, 20)), plain),
    )
    operators = {"et_vk.embedding_q4gsw", "et_vk.linear_dq8ca_q4gsw", "et_vk.linear_q4gsw"}
    call = (torch.randint(50, (1, 7)),)
    check_quantized(module, call, operators, ("int8 x int4", "float x int4"))


def test_static_activations():
    def f(m, x):
        x = m.stem(x).relu()
        x = m.pointwise(m.depthwise(x)) + x
        return m.head(m.grouped(x).flatten(2)[0])

    module = Lambda(
        f,
        stem=nn.Conv2d(3, 8, (3, 2), padding=1),
        depthwise=nn.Conv2d(8, 8, (3, 5), padding=(1, 2), groups=8),
        pointwise=nn.Conv2d(8, 8, 1, bias=False),
        grouped=nn.Conv2d(8, 16, 3, stride=2, groups=2),
        head=nn.Linear(12, 7),
    )
    shape = (1, 3, 8, 8)
    names = ["conv2d", "conv2d_dw", "conv2d_pw", "add", "linear"]
    operators = {f"et_vk.q8ta_{name}" for name in names}
    module = with_pt2e(module, shape, is_per_channel=True)
    check_quantized(module, (randn(shape),), operators, "int8", STEPS)


def test_static_activations_of_a_decoder():
    decomposed = torch.ops.quantized_decomposed
    int8 = (-128, 127, torch.int8)

    def rounded(x, scale, zero_point):
        integers = decomposed.quantize_per_tensor(x, scale, zero_point, *int8)
        return decomposed.dequantize_per_tensor(integers, scale, zero_point, *int8)

    def f(m, x):
        up = decomposed.dequantize_per_channel(m.up, m.scales, m.zeros, 1, *int8)
        x = rounded(F.conv_transpose2d(rounded(x, 0.03, 3), up, m.bias, 2, 1, 1), 0.02, -4)
        x = rounded(F.pixel_shuffle(x, 2), 0.02, -4)
        return rounded(x.relu(), 0.01, -128)

    module = Lambda(
        f,
        up=torch.randint(-127, 128, (4, 16, 3, 2), dtype=torch.int8),
        scales=(torch.rand(16) + 1) / 500,
        zeros=torch.zeros(16, dtype=torch.int64),
        bias=randn(16) / 4,
    )
    operators = {f"et_vk.q8ta_{name}" for name in ["conv2d_transposed", "pixel_shuffle", "relu"]}
    check_quantized(module, (randn(1, 4, 5, 5),), operators, "", STEPS)
