"""Models as PT2E and torchao quantize them."""

from dataclasses import dataclass

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from harness import Case, Lambda
from torch import nn, randn
from torch.export import Dim
from torchao import quantization as ao
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


@dataclass
class Quantized(Case):
    # As a share of the largest output. A sum that rounds the other way moves it by a step.
    tolerance: float = 1e-5
    # The starts of the names of the CPU engine's matmuls and convolutions.
    kernels: tuple = ()
    # Where XNNPACK does other arithmetic than the model, and says so in a warning.
    xnnpack_tolerance: float = 0
    has_xnnpack_type: bool = True


STEPS = 2.5 / 127


def with_pt2e(module, shape, sizes=None, **config):
    quantizer = xnnpack_quantizer.XNNPACKQuantizer()
    quantizer.set_global(xnnpack_quantizer.get_symmetric_quantization_config(**config))
    graph = torch.export.export(module.eval(), (randn(shape),), dynamic_shapes=sizes).module()
    observed = prepare_pt2e(graph, quantizer)
    for _ in range(4):
        observed(randn(shape))
    converted = convert_pt2e(observed)
    pt2e.allow_exported_model_train_eval(converted)
    return converted


def with_torchao(module, config, kind=nn.Linear):
    ao.quantize_(module.eval(), config, lambda layer, _: isinstance(layer, kind))
    return module


def calls_of(*shapes):
    return [(randn(shape),) for shape in shapes]


def residual_network():
    def f(m, x):
        x = m.stem(x)
        return m.head((m.block(x) + x).relu())

    return Lambda(
        f,
        stem=nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        ),
        block=nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.ReLU6(), nn.Conv2d(8, 8, 1, bias=False)
        ),
        head=nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10)),
    )


def static_per_channel():
    shape = (2, 3, 12, 12)
    module = with_pt2e(residual_network(), shape, is_per_channel=True)
    return Quantized(module, calls_of(shape), tolerance=STEPS, kernels=("int8",))


def static_per_tensor():
    shape = (2, 3, 12, 12)
    module = with_pt2e(residual_network(), shape, is_per_channel=False)
    return Quantized(module, calls_of(shape), tolerance=STEPS, kernels=("int8",))


def static_sequences():
    layers = nn.Sequential(
        nn.Conv1d(4, 6, 3), nn.ReLU(), nn.Linear(7, 5), nn.ReLU(), nn.Linear(5, 9)
    )
    sizes = ({0: Dim("n", max=4)},)
    module = with_pt2e(layers, (4, 4, 9), sizes, is_per_channel=True)
    calls = calls_of((4, 4, 9), (2, 4, 9))
    return Quantized(module, calls, dynamic_shapes=sizes, tolerance=STEPS, kernels=("int8",))


def dynamic_per_tensor():
    module = with_pt2e(
        nn.Sequential(nn.Linear(37, 20)), (2, 3, 37), is_per_channel=True, is_dynamic=True
    )
    return Quantized(
        module, calls_of((2, 3, 37)), kernels=("int8 x int8",), xnnpack_tolerance=0.015
    )


def linear(config, **options):
    layer = nn.Sequential(nn.Linear(64, 24), nn.ReLU())
    layer[0].weight.data[:, 32:] *= 3
    sizes = ({1: Dim("n", min=2, max=9)},)
    calls = calls_of((1, 9, 64), (1, 2, 64))
    return Quantized(with_torchao(layer, config), calls, dynamic_shapes=sizes, **options)


def int4_groups_with_dynamic_int8():
    config = ao.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=ao.PerGroup(32)
    )
    return linear(config, kernels=("int8 x int4",), xnnpack_tolerance=0.005)


def int4_channels_with_dynamic_int8():
    config = ao.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=ao.PerAxis(0)
    )
    return linear(config, kernels=("int8 x int4",))


def int4_groups():
    config = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32))
    return linear(config, kernels=("float x int4",), has_xnnpack_type=False)


def int4_groups_with_zero_points():
    config = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(16), ao.MappingType.ASYMMETRIC)
    return linear(config, kernels=("float x int4",), has_xnnpack_type=False)


def int8_weights():
    return linear(ao.Int8WeightOnlyConfig(), kernels=("float x int8",))


def int8_weights_with_symmetric_int8():
    """A row's extreme lies exactly between two steps, so the last bit of its scale decides."""
    config = ao.Int8DynamicActivationInt8WeightConfig()
    return linear(config, kernels=("int8 x int8",), tolerance=STEPS / 4)


def half_precision():
    """Each layer's result is rounded to 16 bits, and so are PyTorch's scales and operands."""
    groups = ao.PerGroup(32)
    configs = [
        ao.Int8DynamicActivationIntxWeightConfig(torch.int4, groups),
        ao.Int8WeightOnlyConfig(),
    ]
    layers = [with_torchao(nn.Sequential(nn.Linear(64, 64)).half(), config) for config in configs]
    table = nn.Sequential(nn.Embedding(50, 64)).half()
    with_torchao(table, ao.IntxWeightOnlyConfig(torch.int4, groups), nn.Embedding)
    return Quantized(
        nn.Sequential(table, *layers),
        [(torch.randint(50, (2, 7)),)],
        tolerance=STEPS,
        kernels=("int8 x int4", "float x int8"),
        xnnpack_tolerance=STEPS,
    )


def embeddings():
    def table(dtype, granularity):
        config = ao.IntxWeightOnlyConfig(dtype, granularity)
        return with_torchao(nn.Sequential(nn.Embedding(50, 64)), config, nn.Embedding)

    tables = [
        table(torch.int8, ao.PerAxis(0)),
        table(torch.int4, ao.PerGroup(32)),
        table(torch.int2, ao.PerGroup(16)),
    ]
    module = Lambda(lambda m, ids: [each(ids) for each in m.tables], tables=nn.ModuleList(tables))
    return Quantized(module, [(torch.randint(50, (2, 7)),)])


LOWERED_BY_EXECUTORCH = [
    static_per_channel,
    static_per_tensor,
    static_sequences,
    dynamic_per_tensor,
    int4_groups_with_dynamic_int8,
    int4_channels_with_dynamic_int8,
    embeddings,
]
CASES = [
    *LOWERED_BY_EXECUTORCH,
    int4_groups,
    int4_groups_with_zero_points,
    int8_weights,
    int8_weights_with_symmetric_int8,
    half_precision,
]
