"""The payloads of `--backend vulkan`, as ExecuTorch deserializes them and as taper runs them."""

import hashlib
import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from executorch.backends.vulkan.op_registry import vulkan_supported_ops
from executorch.backends.vulkan.serialization import vulkan_graph_schema as vk
from executorch.backends.vulkan.serialization.vulkan_graph_serialize import (
    extract_vk_flatbuffer,
    flatbuffer_to_vk_graph,
)
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.dialects.edge._ops import EdgeOpOverload
from harness import Case, Lambda, assert_match, case, export, failure, pytorch_results, run, taper
from torch import nn, randn
from torch.export import Dim

BUFFER = (vk.VkStorageType.BUFFER, vk.VkMemoryLayout.TENSOR_WIDTH_PACKED)
IMAGE = (vk.VkStorageType.TEXTURE_3D, vk.VkMemoryLayout.TENSOR_CHANNELS_PACKED)
PREPACK, CLONE = "et_vk.prepack.default", "aten.clone.default"
ON_IMAGES = ("conv", "pool2d", "upsample", "mean", "sum", "amax", "amin")
SCHEMAS = {op.__name__: op._schema for op in vulkan_supported_ops if isinstance(op, EdgeOpOverload)}


def layout(tensor):
    return tensor.storage_type, tensor.memory_layout


class Payload:
    def __init__(self, blob):
        self.graph = flatbuffer_to_vk_graph(extract_vk_flatbuffer(blob))
        self.values = [entry.value for entry in self.graph.values]
        self.names = [call.name for call in self.graph.chain]
        self.tensors = {k: v for k, v in enumerate(self.values) if isinstance(v, vk.VkTensor)}
        self.constants = [tensor for tensor in self.tensors.values() if tensor.constant_id >= 0]
        self.inputs = [self.values[k] for k in self.graph.input_ids]
        self.outputs = [self.values[k] for k in self.graph.output_ids]

    def arguments(self, name):
        return [self.values[k] for k in self.graph.chain[self.names.index(name)].args]

    def on_gpu(self, call):
        """The ids of a call's tensors, less the constants that it packs for itself."""
        lists = [self.values[k] for k in call.args if isinstance(self.values[k], vk.ValueList)]
        ids = [*call.args, *(k for members in lists for k in members.items)]
        return [k for k in ids if k in self.tensors and self.tensors[k].constant_id < 0]

    def check_calls(self):
        for call in self.graph.chain:
            layouts = {layout(self.tensors[k]) for k in self.on_gpu(call)}
            assert len(layouts) == (2 if call.name == CLONE else 1), call
            if call.name == PREPACK:
                assert len(self.values[call.args[0]].dims) <= 4
                continue
            assert len(call.args) == len(SCHEMAS[call.name].arguments) + 1, call
            assert layouts == {IMAGE} or not any(word in call.name for word in ON_IMAGES), call
            assert "conv" not in call.name or self.values[call.args[0]].dims[0] == 1

    def check_lifetimes(self):
        steps = [self.graph.input_ids, *map(self.on_gpu, self.graph.chain), self.graph.output_ids]
        alive = {k: [now for now, ids in enumerate(steps) if k in ids] for k in self.tensors}
        packed = {k for call in self.graph.chain if call.name == PREPACK for k in call.args}
        shared = [k for k, tensor in self.tensors.items() if tensor.mem_obj_id >= 0]
        assert not packed.intersection(shared)
        for a, b in itertools.combinations(shared, 2):
            if self.tensors[a].mem_obj_id == self.tensors[b].mem_obj_id:
                assert alive[a][-1] < alive[b][0] or alive[b][-1] < alive[a][0]


class Compiled:
    """A case as m.pte, whose payloads keep to the rules of ExecuTorch's runtime."""

    def __init__(self, source, *specs, flags=()):
        self.case = source
        export(source.module, source.calls[0], "m.pt2", dynamic_shapes=source.dynamic_shapes)
        flags = [*flags, *(word for spec in specs for word in ("--spec", spec))]
        done = taper("compile", "m.pt2", "-o", "m.pte", "--backend", "vulkan", "--json", *flags)
        self.report = json.loads(done.stdout)
        self.reasons = {row["op"]: row["reason"] for row in self.report["left_outside"]}
        self.file = deserialize_pte_binary(Path("m.pte").read_bytes())
        self.plan = self.file.program.execution_plan[0]
        self.payloads = [Payload(blob.data) for blob in self.file.program.backend_delegate_data]
        for payload in self.payloads:
            payload.check_calls()
            payload.check_lifetimes()

    @property
    def payload(self):
        [only] = self.payloads
        return only

    def bytes_of(self, tensor):
        key = self.payload.graph.constants[tensor.constant_id].named_key
        return self.file.named_data.buffers[self.file.named_data.pte_data[key].buffer_index]

    def results(self, *flags):
        return run("m.pte", self.case.calls, Path(), "--device", "cpu", *flags)[0]

    def check_results(self, *flags):
        expected = [pytorch_results(self.case.module, call) for call in self.case.calls]
        assert_match(self.results(*flags), expected)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def side_by_side(*pairs):
    """Each layer on an input of its own."""
    layers, inputs = zip(*pairs, strict=True)

    def f(m, *xs):
        return [layer(x) for layer, x in zip(m.layers, xs, strict=True)]

    return case(Lambda(f, layers=nn.ModuleList(layers)), *inputs)


def a_classifier():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU6(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 8, 3, groups=8), nn.Hardswish(), nn.AdaptiveAvgPool2d(1)]
    return case(nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 5)), randn(1, 3, 12, 10))


def an_encoder_at_any_length():
    def f(m, ids):
        x = m.norm(m.words(ids))
        q, k, v = m.heads(x).view(1, -1, 3, 2, 4).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return m.rms(x + F.gelu(mixed.transpose(1, 2).flatten(2)))[:, 1:]

    members = {"words": nn.Embedding(20, 8), "heads": nn.Linear(8, 24)}
    module = Lambda(f, norm=nn.LayerNorm(8), rms=nn.RMSNorm(8), **members)
    calls = [(torch.randint(20, (1, length)),) for length in (5, 9, 3)]
    return Case(module, calls, dynamic_shapes={"inputs": ({1: Dim("length", min=3, max=9)},)})


def convolutions_that_executorch_lacks():
    return side_by_side(
        (nn.Conv2d(3, 5, 3, stride=2, padding=1), randn(3, 3, 7, 6)),
        (nn.Conv2d(8, 8, 1, groups=2), randn(1, 8, 4, 4)),
        (nn.Conv2d(6, 4, 3, groups=2, padding=2, dilation=2), randn(1, 6, 5, 5)),
        (nn.Conv2d(3, 6, 3, groups=3), randn(1, 3, 5, 5)),
        (nn.Conv2d(2, 3, 2, padding="same"), randn(1, 2, 4, 4)),
        (nn.Conv1d(3, 4, 3, stride=2), randn(2, 3, 9)),
        (nn.ConvTranspose2d(3, 2, 3, stride=2, padding=1, output_padding=1), randn(1, 3, 4, 3)),
        (nn.ConvTranspose2d(4, 4, 3, stride=2, groups=2, dilation=2), randn(2, 4, 3, 3)),
    )


def images_of_any_size_and_number():
    def f(m, x, batch):
        return m.depthwise(x.relu()).mean((2, 3)), m.plain(batch)

    module = Lambda(f, depthwise=nn.Conv2d(4, 4, 3, 2, 1, groups=4), plain=nn.Conv2d(2, 3, 3, 2, 1))
    calls = [(randn(1, 4, side, side), randn(n, 2, 5, 4)) for side, n in [(9, 3), (5, 2), (7, 4)]]
    side = Dim("side", min=4, max=9)
    sizes = ({2: side, 3: side}, {0: Dim("n", min=2, max=4)})
    return Case(module, calls, dynamic_shapes={"inputs": sizes})


def pools_and_resizes():
    return side_by_side(
        (nn.AvgPool2d(3, 2, 1, ceil_mode=True), randn(2, 3, 6, 7)),
        (nn.MaxPool1d(3, 2, dilation=2), randn(2, 3, 9)),
        (nn.AdaptiveAvgPool2d((2, 3)), randn(1, 2, 4, 9)),
        (nn.Upsample(scale_factor=3), randn(1, 2, 3, 4)),
        (nn.Upsample(size=(5, 7)), randn(1, 2, 3, 4)),
        (nn.Upsample(size=(5, 7), mode="bilinear"), randn(1, 2, 3, 4)),
        (nn.Upsample(scale_factor=1.5, mode="bilinear"), randn(1, 2, 3, 5)),
    )


def rows_along_any_axis():
    def f(x, rows, columns):
        large = (x * 1e6).abs()
        picked = x[:, rows, columns]
        return x.softmax(1), large.sum((0, 2)), large.amax(-1), x.argmin(0), picked, x.sum() * 2

    return case(f, randn(2, 3, 4, 5), torch.tensor([[0], [-1]]), torch.tensor([3, -4, 1]))


def elementwise_on_many_axes():
    def f(m, x, y):
        chosen = torch.where((x == y) | ~(x < 0), torch.maximum(x, y), x**3)
        return torch.cat([F.silu(chosen) + m.shift, F.hardsigmoid(x) / y.exp()], 2), x != y

    x = randn(2, 1, 3, 2, 2)
    return case(Lambda(f, shift=randn(2, 1, 3, 1, 2)), x, torch.where(x > -1, x + 1e-6, x))


def a_fully_masked_row():
    mask = torch.tensor([[True, False, True], [False, False, False]])
    return case(F.scaled_dot_product_attention, randn(2, 2, 2, 4), *randn(2, 2, 2, 3, 4), mask)


CASES = [
    a_classifier, an_encoder_at_any_length, convolutions_that_executorch_lacks,
    images_of_any_size_and_number, pools_and_resizes, rows_along_any_axis,
    elementwise_on_many_axes, a_fully_masked_row,
]  # fmt: skip


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_one_delegate_gives_the_answers_of_pytorch(make):
    compiled = Compiled(make())
    assert [delegate.id for delegate in compiled.plan.delegates] == ["VulkanBackend"]
    assert compiled.report["delegated_calls"] == len(compiled.payload.names)
    assert all("too little work" in reason for reason in compiled.reasons.values())
    compiled.check_results()


def test_images_stay_in_textures_and_operators_are_fused():
    payload = Compiled(a_classifier()).payload
    names = [name.split(".")[1] for name in payload.names]
    on_images = ["conv_with_clamp", "max_pool2d", "convolution", "hardswish", "mean"]
    assert names == [*on_images, "clone", "view_copy", "linear"]
    assert [call.node_id for call in payload.graph.chain] == list(range(len(names)))
    assert payload.arguments("et_vk.conv_with_clamp.default")[9:11] == [vk.Double(0), vk.Double(6)]
    assert [layout(tensor) for tensor in payload.inputs + payload.outputs] == [IMAGE, BUFFER]
    objects = [tensor.mem_obj_id for tensor in payload.tensors.values() if tensor.constant_id < 0]
    assert min(objects) == 0
    assert len(set(objects)) == 4 < len(objects)


def test_a_depthwise_filter_without_its_own_shader_is_padded_and_strided_apart():
    layers = [nn.Conv2d(4, 4, side, (1, 2), side // 2, groups=4) for side in (5, 7)]
    compiled = Compiled(case(nn.Sequential(*layers), randn(1, 4, 6, 9)))
    names = [name.split(".")[1] for name in compiled.payload.names]
    assert names == ["convolution", "constant_pad_nd", "convolution", "slice_copy"]
    compiled.check_results()


def test_dynamic_sizes_are_symbolic_integers():
    payload = Compiled(an_encoder_at_any_length()).payload
    symbolic = {k for k, value in enumerate(payload.values) if isinstance(value, vk.SymInt)}
    assert symbolic
    assert symbolic < set(payload.graph.input_ids)
    assert symbolic.intersection(payload.arguments("aten.view_copy.default")[1].items)
    results = payload.arguments("aten.native_layer_norm.default")[-1].items
    assert [payload.values[k].dims for k in results] == [[1, 9, 8], [1, 9, 1], [1, 9, 1]]


def test_equal_scalars_are_shared_and_kinds_kept_apart():
    def f(x, y):
        return (x + y).sum(1, keepdim=True) - x.clamp(max=1.0), F.gelu(y, approximate="tanh")

    payload = Compiled(case(f, randn(2, 3), randn(2, 3))).payload
    literals = [value for value in payload.values if not isinstance(value, vk.VkTensor)]
    ones = [vk.Int(1), vk.Bool(True), vk.Double(1.0), vk.IntList([1])]
    assert sorted(map(str, literals)) == sorted(map(str, [*ones, vk.Null(), vk.String("tanh")]))
    assert payload.arguments("aten.add.Tensor")[2] is payload.arguments("aten.sub.Tensor")[2]


def test_constants_are_stored_once_under_their_hash():
    def f(m, ids):
        return torch.cat([m.nothing, F.linear(m.words(ids), m.copy, m.bias)])

    words = nn.Embedding(7, 3)
    members = {"copy": words.weight.detach().clone(), "bias": randn(7), "nothing": randn(0, 7)}
    compiled = Compiled(case(Lambda(f, words=words, **members), torch.tensor([1, 6])))
    stored = compiled.payload.graph.constants
    assert (len(compiled.payload.constants), len(stored)) == (3, 2)
    for entry, name in zip(stored, ["copy", "bias"], strict=True):
        data = members[name].numpy().tobytes()
        assert entry == vk.VkBytes(2**64 - 1, len(data), hashlib.sha256(data).hexdigest())
        assert Path("m.pte").read_bytes().count(data) == 1
        assert Path("m.pte").read_bytes().index(data) % 16 == 0
    compiled.check_results()


def test_external_weights_and_further_methods():
    source = a_classifier()
    other = export(source.module, source.calls[0], "other.pt2")
    compiled = Compiled(source, flags=["--weights-out", "m.ptd", "--method", f"again={other}"])
    weight = source.module[-1].weight.detach().numpy().tobytes()
    assert [Path(name).read_bytes().count(weight) for name in ("m.pte", "m.ptd")] == [0, 1]
    assert compiled.report["delegates"] == 2
    compiled.check_results("--weights", "m.ptd", "-m", "again")


def test_unused_inputs_and_state_stay_out_of_the_interface():
    def f(m, x, unused):
        return m.total.add_(x) * x

    compiled = Compiled(Case(Lambda(f, total=randn(3)), [(randn(3), randn(7)) for _ in range(2)]))
    assert [tensor.dims for tensor in compiled.payload.inputs] == [[3], [3]]
    assert (len(compiled.plan.inputs), len(compiled.plan.outputs)) == (2, 1)
    compiled.check_results()


def test_bodies_hold_delegates():
    def f(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.exp, (x,))

    compiled = Compiled(Case(case(f).module, [(torch.ones(3),), (-torch.ones(3),)]))
    assert [payload.names for payload in compiled.payloads[1:]] == [
        ["aten.sin.default"],
        ["aten.exp.default"],
    ]
    compiled.check_results()


def test_what_executorch_gets_wrong_stays_outside_and_is_reported():
    def f(x, y):
        a = torch.div(x.exp(), y, rounding_mode="trunc").sin()
        b = torch.div(y.exp(), x, rounding_mode="trunc").log_softmax(0)
        return a + b + x**y

    compiled = Compiled(case(f, torch.tensor([-2.0, 3.0]), torch.tensor([3.0, -2.0])))
    rows = {row["op"]: row for row in compiled.report["left_outside"]}
    counts = {"aten.div.Tensor_mode": 2, "aten.log_softmax.int": 1, "aten.pow.Tensor_Tensor": 1}
    assert {op: row["count"] for op, row in rows.items()} == counts
    assert "floors" in rows["aten.div.Tensor_mode"]["reason"]
    assert "harness.py:" in rows["aten.div.Tensor_mode"]["source"]
    # In the order of the source, there would be four.
    assert compiled.report["delegates"] == 2
    compiled.check_results()


def test_operators_that_lose_64_bits_are_named_in_one_warning():
    def f(x, n):
        return (x.exp().log_softmax(0) * 3).sum(), (n * n) * x.float()

    source = case(f, randn(4).double(), torch.tensor([1, 2, 3, 2**20]))
    [warning] = Compiled(source).report["warnings"]
    assert "float64 is rounded to float32 and int64 wraps at 32 bits" in warning
    assert "aten.exp.default, aten.mul.Tensor" in warning
    assert "log_softmax" not in warning
    assert Compiled(source, "downcast_64_bit=false").report["warnings"] == []


def test_indices_and_small_integers_get_no_warning():
    def f(m, ids, x):
        return m.words(ids) + x[ids - 1] * x.argmax(1, keepdim=True)[:2]

    source = case(Lambda(f, words=nn.Embedding(7, 3)), torch.tensor([1, 4]), randn(5, 3))
    assert Compiled(source).report["warnings"] == []


def test_long_sums_are_split_or_stay_outside():
    def names(function, *shape):
        payloads = Compiled(case(function, randn(shape))).payloads
        return [name.split(".")[1] for payload in payloads for name in payload.names]

    assert names(lambda x: x.mean((2, 3), keepdim=True), 1, 2, 200, 200) == ["mean", "mean"]
    assert names(lambda x: x.softmax(0), 50000) == []
    assert {"sub", "native_layer_norm"} < set(names(F.instance_norm, 1, 2, 50, 50))


def test_copies_alone_get_no_delegate():
    compiled = Compiled(case(lambda x: x.t().erf()[1:], randn(3, 4)))
    assert compiled.payloads == []
    assert "too little work" in compiled.reasons["aten.t.default"]


def test_exact_gelu_is_not_the_tanh_form():
    x = torch.cat([torch.linspace(-8, 8, 999), torch.tensor([-1e30, -40, 40, 1e30])])
    compiled = Compiled(case(F.gelu, x))
    assert "aten.gelu.default" not in compiled.payload.names
    np.testing.assert_allclose(compiled.results()[0][0], F.gelu(x.double()), 1e-7, 4e-6)
    assert Compiled(case(F.gelu, x), "force_fp16=true").payload.names == ["aten.gelu.default"]


def test_a_mask_of_the_lowest_float_is_raised_for_softmax():
    lowest = torch.finfo(torch.float32).min

    def f(x, closed):
        return x.sin().masked_fill(closed, lowest).softmax(1), x.cos().softmax(1)

    compiled = Compiled(case(f, randn(2, 2), torch.tensor([[True, True], [False, True]])))
    assert compiled.payload.names.count("aten.eq.Scalar") == 1
    assert compiled.payload.arguments("aten.eq.Scalar")[1].double_val == pytest.approx(lowest)
    compiled.check_results()


def wide_types(offset=5):
    def f(m, x, n):
        return x * m.gain + (n + m.offset)

    module = Lambda(f, gain=torch.tensor([0.5, 3.0]).double(), offset=torch.tensor([offset, 2]))
    return case(module, torch.tensor([1.0, 2.0]).double(), torch.tensor([3, 4]))


@pytest.mark.parametrize(
    ("specs", "on_gpu", "dtype"),
    [((), vk.VkDataType.FLOAT32, "f4"), (("force_fp16=true",), vk.VkDataType.FLOAT16, "f2")],
)
def test_specs_set_the_types(specs, on_gpu, dtype):
    compiled = Compiled(wide_types(), *specs)
    payload, int32 = compiled.payload, vk.VkDataType.INT32

    def types(tensors):
        return {(tensor.datatype, tensor.staging_datatype) for tensor in tensors}

    assert types(payload.inputs + payload.outputs) == {
        (on_gpu, vk.VkDataType.FLOAT32),
        (int32,) * 2,
    }
    assert types(payload.constants) == {(on_gpu, on_gpu), (int32, int32)}
    assert {bytes(compiled.bytes_of(tensor)) for tensor in payload.constants} == {
        np.array([0.5, 3], dtype).tobytes(),
        np.array([5, 2], "i4").tobytes(),
    }
    compiled.check_results()


def test_wide_types_stay_outside_unless_they_can_be_downcast():
    compiled = Compiled(wide_types(), "downcast_64_bit=false")
    assert compiled.payloads == []
    assert "float64" in compiled.reasons["aten.mul.Tensor"]

    compiled = Compiled(wide_types(offset=2**40))
    rows = compiled.report["left_outside"]
    assert f"the constant {2**40} does not fit in int32" in [row["reason"] for row in rows]
    assert compiled.results()[0][0][0] == pytest.approx(2**40)


def test_a_constant_beyond_half_precision_saturates_with_a_warning():
    lowest = torch.finfo(torch.float32).min
    compiled = Compiled(case(lambda x: x * lowest, torch.zeros(2)), "force_fp16=true")
    assert np.frombuffer(compiled.bytes_of(compiled.payload.constants[0]), "f2") == -65504
    [warning] = compiled.report["warnings"]
    assert "-3.40282e+38 is too large for float16" in warning
    assert "\n  at harness.py:" in warning


def test_half_precision_keeps_guards_above_zero_and_extreme_factors_outside():
    def f(x, pcm):
        return x / (x.abs().sum(-1, keepdim=True) + 1e-8), F.normalize(x), pcm / 2**31

    compiled = Compiled(case(f, torch.zeros(2, 4), torch.tensor([2.0**30])), "force_fp16=1")
    compiled.check_results()
    assert "1e-08 is too small for float16" in compiled.report["warnings"][0]
    assert compiled.payload.arguments("aten.clamp.default")[1].double_val == pytest.approx(2**-14)
    assert "float16 cannot hold its factor" in compiled.reasons.values()


def test_half_precision_avoids_the_layer_norm_that_overflows():
    compiled = Compiled(case(nn.LayerNorm(768), 10 * randn(2, 768)), "force_fp16=True")
    assert "et_vk.rms_norm.default" in compiled.payload.names
    compiled.check_results()


def test_what_a_slice_may_leave_empty_stays_outside():
    def f(x):
        y = x.tanh()
        return (y[1:] - y[:-1]).abs().sum(0)

    sizes = {"inputs": ({0: Dim.DYNAMIC(min=1, max=8)},)}
    compiled = Compiled(case(f, randn(5, 3), dynamic_shapes=sizes))
    assert compiled.payload.names == ["aten.tanh.default"]
    assert "a tensor may be empty" in compiled.reasons.values()


def test_a_repeated_constant_is_stored_once():
    def f(m, x):
        return torch.cat([m.row.expand(256, 256), x.tanh()]) * 2

    compiled = Compiled(case(Lambda(f, row=randn(256)), randn(1, 256)))
    assert max(len(compiled.bytes_of(tensor)) for tensor in compiled.payload.constants) == 1024
    compiled.check_results()


def test_integers_that_are_widened_do_not_wrap_when_the_payload_is_imported():
    index = torch.tensor([50000], dtype=torch.int32)
    Compiled(case(lambda i, x: (i.long() * 100000).float() * x, index, randn(3))).check_results()


def test_specs_choose_layouts_and_reach_the_file():
    source = case(lambda x: (x + 1).relu() @ x, randn(6, 6))
    specs = [
        "storage_type_override=VkStorageType.TEXTURE_3D",
        "memory_layout_override=tensor_height_packed",
    ]
    compiled = Compiled(source, *specs, "require_dynamic_shapes=true", "skip_memory_planning=true")
    payload = compiled.payload
    assert layout(payload.arguments("aten.relu.default")[0]) == (1, 1)
    assert layout(payload.arguments("aten.mm.default")[0]) == (1, 0)
    assert {tensor.mem_obj_id for tensor in payload.tensors.values()} == {-1}
    assert {spec.key: bytes(spec.value) for spec in compiled.plan.delegates[0].compile_specs} == {
        "storage_type_override": b"\1\0\0\0",
        "memory_layout_override": b"\1\0\0\0",
        "require_dynamic_shapes": b"\1",
        "skip_memory_planning": b"\1",
    }
    compiled.check_results()


def test_textures_keep_to_their_limits():
    def f(x):
        return F.max_pool2d(F.max_pool2d(x, 2), 2).repeat(1, 8, 1, 1).exp()

    compiled = Compiled(case(f, randn(1, 4, 8, 32)), "texture_limits=16,4,2")
    assert "texture limits" in compiled.reasons["aten.max_pool2d.default"]
    textures = [t.dims for t in compiled.payload.tensors.values() if layout(t) == IMAGE]
    assert textures
    assert all(w <= 16 and h <= 4 and n * math.ceil(c / 4) <= 2 for n, c, h, w in textures)
    compiled.check_results()


def test_rows_beyond_the_height_of_a_texture_spread_over_its_depth():
    compiled = Compiled(case(lambda x: x.sum(0), randn(2, 6, 3)), "texture_limits=4,4,2")
    assert compiled.payload.arguments("aten.sum.dim_IntList")[0].dims == [6, 3, 2]
    compiled.check_results()


@pytest.mark.parametrize(
    ("backend", "spec", "message"),
    [
        ("vulkan", "force_fp8=true", "no spec 'force_fp8'"),
        ("vulkan", "alias_buffer_mutations=true", "state stays outside the delegate"),
        ("vulkan", "force_fp16=perhaps", "takes false or true, not 'perhaps'"),
        ("vulkan", "storage_type_override=texture_4d", "takes buffer or texture_3d"),
        ("vulkan", "texture_limits=8,8", "three numbers"),
        ("vulkan", "texture_limits_x=0", "a number from 1"),
        ("vulkan", "buffer_limit=12k", "a number from 1"),
        ("portable", "force_fp16=true", "takes no specs"),
    ],
)
def test_an_unknown_spec_is_an_error(source, backend, spec, message):
    assert message in failure(
        "compile", source, "-o", "m.pte", "--backend", backend, "--spec", spec
    )
    assert not Path("m.pte").exists()


def test_no_file_appears_unless_all_can_be_written(source):
    command = ["compile", source, "-o", "m.pte", "--backend", "vulkan", "--weights-out", "m.ptd"]
    assert "are both" in failure(*command, "--etrecord", "./m.ptd")
    failure(*command, "--etrecord", "absent/record")
    assert list(Path().iterdir()) == []
