"""Complex, uint16, uint32 and float8 tensors, as inputs, outputs, weights and state."""

import torch
import torch.nn.functional as F
from harness import Case, Lambda, case
from torch import nn
from torch.export import Dim

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz)
C64 = torch.complex64


def crandn(*shape, dtype=C64):
    return torch.randn(shape, dtype=dtype)


def unsigned(dtype, *shape):
    """With both ends of the range, and both sides of the signed type's."""
    top = torch.iinfo(dtype).max
    values = torch.randint(top + 1, shape)
    values.view(-1)[:4] = torch.tensor([0, top, top // 2, top // 2 + 1])
    return values.to(dtype)


def every_value(dtype):
    return torch.arange(256).to(torch.uint8).view(dtype)


def complex_inputs_and_outputs():
    def f(z, x, wide, single):
        z.mul_(1j)
        return z * x, z, z.mT, z.real, torch.fft.ifft(z), wide.conj_physical() / 3, single + z[0, 0]

    inputs = crandn(3, 4), torch.randn(4), crandn(2, 2, dtype=torch.complex128), crandn()
    return case(f, *inputs, executorch_compiles=False, all_on_cpu=False)


def complex_values_that_executorch_compiles():
    return case(lambda z, w: (z * w + z, torch.view_as_real(z) * 2), crandn(3, 4), crandn(3, 4))


def encoded_tensors_of_any_size():
    def f(_, z, depth, small):
        kept = z[z.real > 0]
        return z * 2j, kept, (depth.float() / 2).to(torch.uint16), depth[1:], small.repeat(2)

    calls = [
        (crandn(n, 2), unsigned(torch.uint16, n, 3), torch.randn(n).to(FLOAT8[0]))
        for n in (5, 9, 3)
    ]
    sizes = (({0: Dim("n", min=3, max=9)},) * 3,)
    return Case(Lambda(f), calls, dynamic_shapes=sizes, executorch_compiles=False)


def complex_convolutions():
    layers = nn.ModuleList([
        nn.Conv1d(2, 3, 3, padding="same", dtype=C64),
        nn.Conv1d(2, 4, 2, groups=2, padding=1, padding_mode="circular", bias=False, dtype=C64),
        nn.ConvTranspose1d(2, 3, 3, stride=2, dtype=C64),
        nn.Conv2d(2, 3, 3, stride=2, padding=1, padding_mode="reflect", dtype=C64),
        nn.ConvTranspose2d(2, 4, 2, stride=2, output_padding=1, groups=2, dtype=C64),
        nn.Conv3d(2, 2, 2, dilation=2, dtype=C64),
        nn.ConvTranspose3d(2, 1, 2, dtype=C64),
    ])  # fmt: skip

    def f(m, *images):
        return [layer(images[layer.weight.ndim - 3]) for layer in m.layers]

    images = crandn(2, 2, 7), crandn(1, 2, 5, 6), crandn(1, 2, 3, 4, 4)
    return case(Lambda(f, layers=layers), *images, executorch_compiles=False)


def complex_layers_and_state():
    def f(m, z, ids):
        m.total.mul_(0.5j).add_(z.sum(0))
        return (
            m.linear(z), F.linear(z, m.modes[0]), torch.einsum("bi,koi->bko", z, m.modes),
            z @ m.total, m.modes[1, ids], torch.linalg.vecdot(z, m.total),
            torch.linalg.matrix_power(z[:, :3], 3), F.dropout(z, training=False),
        )  # fmt: skip

    members = {"modes": nn.Parameter(crandn(2, 5, 4)), "total": crandn(4)}
    module = Lambda(f, linear=nn.Linear(4, 2, dtype=C64), **members)
    calls = [(crandn(3, 4), torch.randint(5, (2,))) for _ in range(2)]
    return Case(module, calls, executorch_compiles=False)


def complex_functions():
    def f(z, w):
        return (
            z.sin(), z.cos(), z.tan(), z.sinh(), z.cosh(), z.tanh(), (z + 200).tanh(), z.sigmoid(),
            z.rsqrt(), z.exp2(), z.expm1(), (z * 1e-6).expm1(), z.log1p(), (z * 1e-6).log1p(),
            z.log2(), z.log10(), z.addcmul(w, w, value=2), z.addcdiv(z, w), z.lerp(w, 0.3),
            z.prod(), z.prod(1), z.cumprod(0), z.var(), z.std(1), z.norm(), torch.linalg.norm(z),
            torch.linalg.matrix_norm(z, 1), torch.linalg.norm(z, 2, dim=1), F.normalize(z),
            torch.var_mean(z, 0), torch.std_mean(z), z.addr(w[:, 0], w[0], beta=2j),
            z[:, :3].addbmm(torch.stack([z, w]), torch.stack([w.T, z.T]), alpha=0.5),
            torch.full_like(z, 2, dtype=torch.float32),
        )  # fmt: skip

    return case(f, crandn(3, 4), crandn(3, 4), executorch_compiles=False, all_on_cpu=False)


def complex_tests_and_movement():
    def f(z, odd, index):
        return (
            odd.isinf(), odd.isfinite(), odd.isreal(), odd.nan_to_num(0, 9, -9), z.triu().all(1),
            z.triu().count_nonzero(), z.isclose(z + z.triu(1)), z.rot90(), torch.dstack([z, z]),
            z.scatter(1, index, z * 2), z.index_fill(0, index[0, :1], 2j), z.take(index),
            z.view(torch.float32) + 1, z.abs().view(C64), torch.block_diag(z, z),
        )  # fmt: skip

    odd = torch.tensor([[1, 0], [0, 2], [torch.inf, 0], [1, -torch.inf], [torch.nan, 1]])
    inputs = crandn(3, 4), torch.view_as_complex(odd), torch.tensor([[2, 0], [1, 3]])
    return case(f, *inputs, executorch_compiles=False)


def unsigned_integers():
    def f(m, short, word, x):
        m.last.copy_(short[0])
        return (
            short.float() / 1000, short / 7, short * x, short.int(), short.bool(), short == 65535,
            short == -1, short.to(torch.uint32), short.to(torch.int16), short.view(torch.int16),
            short.T, torch.cat([short, m.last[None]]), short * 3, short.sum(1),
            word.long(), word.float(), word.to(torch.uint16), word[1:, ::2], word ^ m.key,
            (x.abs() * 9000).to(torch.uint16), (x.abs() * 1e9).to(torch.uint32),
            (-short.long()).to(torch.uint32), torch.full((2,), 60000, dtype=torch.uint16),
        )  # fmt: skip

    module = Lambda(f, last=torch.zeros(5, dtype=torch.uint16), key=unsigned(torch.uint32, 5))
    calls = [
        (unsigned(torch.uint16, 3, 5), unsigned(torch.uint32, 3, 5), torch.rand(3, 5) * 4)
        for _ in range(2)
    ]
    return Case(module, calls)


def every_float8_value():
    def f(*bits):
        values = [x.view(dtype) for x, dtype in zip(bits, FLOAT8, strict=True)]
        # Equal values may still differ in the sign of zero.
        return [(x.float(), 1 / x.float() < 0, x.half(), x.to(FLOAT8[1])) for x in values]

    return case(f, *(every_value(torch.uint8) for _ in FLOAT8), executorch_compiles=False)


def casts_to_float8_round_as_in_pytorch():
    """The inputs are every value and every tie, and the floats on either side of those."""
    values = torch.cat([every_value(dtype).float() for dtype in FLOAT8])
    steps = [every_value(dtype)[:128].float() for dtype in FLOAT8]
    ties = torch.cat([(x[1:] + x[:-1]) / 2 for x in steps])
    beyond = torch.tensor([248, 464, 480, 61440, 65536, 1e30, 1e-30, torch.inf])
    x = torch.cat([values, ties, beyond])
    x = x[~x.isnan()]
    x = torch.cat([x, x.nextafter(x * 2), x.nextafter(x / 2)])
    x = torch.cat([x, -x, torch.tensor([torch.nan])])

    def f(x):
        return [x.to(dtype).view(torch.uint8) for dtype in FLOAT8]

    return case(f, x, executorch_compiles=False)


def float8_weights_and_state():
    def f(m, x, ids, position):
        m.cache[position] = x[:1]
        scale = torch.ones(())
        return (
            x.float() @ (m.weight.float() * m.scales).T, m.table[ids].float(), m.cache.clone(),
            torch.cat([x, m.cache]).T, x == 0.1, torch.zeros_like(x), x.to(torch.int32),
            torch._scaled_mm(x, m.weight.T, scale / 4, scale * 3, out_dtype=torch.float32),
        )  # fmt: skip

    def small(*shape, dtype=FLOAT8[0]):
        return torch.randn(shape).to(dtype)

    members = {"weight": small(80, 64), "table": small(7, 3, dtype=FLOAT8[3])}
    module = Lambda(f, scales=torch.rand(80, 1), cache=small(3, 64), **members)
    calls = [(small(2, 64), torch.randint(7, (4,)), torch.tensor([k])) for k in range(2)]
    return Case(module, calls, executorch_compiles=False)


CASES = [
    complex_inputs_and_outputs, complex_values_that_executorch_compiles,
    encoded_tensors_of_any_size, complex_convolutions, complex_layers_and_state, complex_functions,
    complex_tests_and_movement, unsigned_integers, every_float8_value,
    casts_to_float8_round_as_in_pytorch, float8_weights_and_state,
]  # fmt: skip
