"""What quantization-aware training leaves in a float model."""

import torch
from harness import Case, Lambda, case
from torch import nn, randn, tensor
from torch.ao import quantization
from torch.ao.quantization.fx import _decomposed  # noqa: F401 (registers them)

aten = torch.ops.aten


def fake_quantization():
    def f(x, scales, zeros):
        one = scales[:1], zeros[:1]
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.25, 3, -8, 7),
            torch.fake_quantize_per_tensor_affine(x, *one, 0, 15),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -8, 7),
            aten.fake_quantize_per_tensor_affine_cachemask(x, 0.1, 0, -8, 7),
            aten.fake_quantize_per_channel_affine_cachemask(x, scales, zeros + 0.25, 1, -8, 7),
            torch._fake_quantize_learnable_per_tensor_affine(x, one[0], one[1] + 0.75, -8, 7),
            torch._fake_quantize_learnable_per_channel_affine(x, scales, zeros * 2.75, 1, -8, 7),
            torch.ops.quantized_decomposed.fake_quant_per_channel(x, scales, zeros, 1, -8, 7),
        )

    # Eighths fall halfway between levels.
    x = torch.cat([randn(4, 3) * 2, torch.arange(-6, 6).view(4, 3) / 8])
    return case(
        f,
        x,
        tensor([0.25, 0.1, 0.03]),
        tensor([3, 0, -5], dtype=torch.int32),
        executorch_compiles=False,
    )


def observer(per_channel=False, **options):
    kind = quantization.MovingAverageMinMaxObserver
    if per_channel:
        kind = quantization.MovingAveragePerChannelMinMaxObserver
    made = quantization.FusedMovingAvgObsFakeQuantize(kind, averaging_constant=0.25, **options)
    made(randn(3, 8))
    return made


def observers_keep_learning():
    signed = {"quant_min": -128, "quant_max": 127, "dtype": torch.qint8}
    observers = nn.ModuleList([
        observer(), observer(qscheme=torch.per_tensor_symmetric, **signed),
        observer(True, qscheme=torch.per_channel_symmetric, **signed),
        observer().apply(quantization.disable_fake_quant),
    ])  # fmt: skip
    module = Lambda(lambda m, x: [f(x) for f in m.observers], observers=observers)
    return Case(
        module,
        [(randn(3, 8) * k,) for k in (1, 5, 0.1)],
        all_on_cpu=False,
        executorch_compiles=False,
    )


def frozen_observers():
    model = nn.Sequential(quantization.QuantStub(), nn.Linear(5, 4), nn.ReLU())
    model.qconfig = quantization.get_default_qat_qconfig("fbgemm")
    quantization.prepare_qat(model, inplace=True)(randn(8, 5))
    return case(model.apply(quantization.disable_observer), randn(3, 5), executorch_compiles=False)


CASES = [fake_quantization, observers_keep_learning, frozen_observers]
