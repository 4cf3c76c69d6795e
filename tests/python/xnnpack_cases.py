"""Models that between them need every node of XNNPACK's."""

import torch
from harness import Case, Lambda, case
from torch import nn, rand, randn
from torch.export import Dim
from torch.nn import functional as F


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


def matmuls():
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
    """ExecuTorch keeps all of this NHWC, with its axes renumbered."""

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


def any_batch_and_height():
    def f(m, x):
        y = F.max_pool2d(m.layer(x).relu(), 2)
        return y, m.head(y.mean((2, 3), keepdim=True).view(-1, 4))

    module = Lambda(f, layer=nn.Conv2d(3, 4, 3, padding=1), head=nn.Linear(4, 2))
    calls = [(randn(n, 3, 2 * h, 6),) for n, h in [(4, 8), (2, 3), (3, 5)]]
    return Case(
        module, calls, dynamic_shapes=(({0: Dim("n", max=4), 2: 2 * Dim("h", min=2, max=8)},),)
    )


def slices_of_a_dynamic_size():
    sizes = (({1: Dim("n", min=3, max=9)},),)
    model = case(lambda x: (x.tanh()[:, 1:] * 2, x.abs()[:, 1:2] + 1, x.abs()[..., 1:] + 1))
    return Case(model.module, [(randn(2, n, 4),) for n in [9, 4]], dynamic_shapes=sizes)


def values_that_xnnpack_gets_wrong():
    x = torch.tensor([0, -0.0, 1e7, float("inf"), float("nan")])
    names = ["sqrt", "rsqrt", "exp", "log", "sin", "cos"]
    return case(lambda x: ([getattr(x, name)() for name in names], 1 / -x), x)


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


CASES = [
    unary_functions,
    binary_functions,
    matmuls,
    convolutions,
    pools,
    movement,
    between_convolutions,
    channels_last_arguments,
    any_batch_and_height,
    slices_of_a_dynamic_size,
    values_that_xnnpack_gets_wrong,
    half_precision,
]
