"""Families of operators, each as a small function that uses many of them."""

import torch
import torch.nn.functional as F
from harness import case
from torch import randint, randn


def special_values():
    return torch.tensor([float("nan"), float("inf"), -float("inf"), 0.0, -1.5, 2.5, 0.3, -30.0])


def arithmetic():
    def f(x, y, n):
        return (
            torch.add(x, y, alpha=3), torch.sub(x, n, alpha=2), 2 - x, x * n, n / 2, x / y, x % y,
            x // 0.7, n // -3, n % -3, torch.div(n, 4, rounding_mode="trunc"), x**2, x**3,
            y.abs() ** 0.5, y.abs() ** -0.5, y.abs() ** x, 2**x, n**2, -n, n.abs(), n.sign(),
            torch.addcmul(x, y, x, value=0.5), torch.maximum(x, y), torch.minimum(n, n.flip(0)),
            x.fmod(y), n.fmod(4), x.square(),
            x.reciprocal(), n.to(torch.int8) * 50, n.int() + torch.tensor(1.5),
        )  # fmt: skip

    return case(f, randn(3, 5), randn(5), randint(-9, 9, (3, 1)))


def functions():
    names = "floor ceil round trunc sqrt rsqrt exp expm1 log log1p log2 log10 tanh erf sigmoid"
    names += " isnan isinf isfinite relu abs neg"

    def f(x, y):
        results = [getattr(torch, name)(x) for name in names.split()]
        return results, y.sin(), y.cos(), x.clamp(-1, 1), torch.maximum(x, x.flip(0)), x.max()

    return case(f, special_values(), randn(9))


def activations():
    def f(x, slopes):
        return (
            F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh"), F.hardswish(x), F.hardsigmoid(x),
            F.relu6(x), F.hardtanh(x, -2, 3), F.leaky_relu(x, 0.2), F.prelu(x, slopes), F.elu(x),
            F.celu(x, 2), F.selu(x), F.softplus(x, 2, 5), F.mish(x), F.logsigmoid(x), F.glu(x),
            x.softmax(1), x.log_softmax(-1), (x - 5000).softmax(0), F.dropout(x, 0.5, False),
        )  # fmt: skip

    return case(f, 4 * randn(2, 3, 20), randn(3))


def logic():
    def f(x, n, a, b):
        return (
            x > 0, x >= n, n < 1.5, n <= 0, n == 1, x != x, a & b, a | b, a ^ b, ~a, ~n, n & 6,
            torch.logical_and(x, n), torch.logical_or(a, n), torch.logical_xor(a, b),
            torch.logical_not(x), torch.where(a, x, n), torch.where(a, 1, 0.5),
            x.masked_fill(b, -float("inf")), n.clamp(-2, 3), x.clamp(min=n), a + b, a * x,
        )  # fmt: skip

    return case(f, randn(4, 6), randint(-4, 4, (6,)), randn(4, 6) > 0, randn(4, 1) > 0)


def creation():
    def f(x):
        made = (
            torch.zeros(4), torch.ones(4, dtype=torch.int32), torch.full((4,), 7), x.new_ones(4),
            x.new_zeros(4), x.new_full((4,), 2.5), torch.full_like(x, 3), torch.ones_like(x),
            torch.zeros_like(x), torch.arange(4), torch.arange(9, 1, -2), torch.arange(0, 1, 0.25),
            torch.linspace(-1, 1, 4), torch.tensor([1.0, 2, 3, 4]), torch.ones(100, 100)[:4, 0],
        )  # fmt: skip
        casts = (3 * x).to(torch.int64), x.bool(), x.half(), x.type_as(made[1])
        return [x * tensor for tensor in made], casts, torch.full((90, 90), 2.0)

    return case(f, randn(4))


def views():
    def f(x):
        return (
            x.view(-1, 5), x.transpose(0, 2).reshape(10, -1), x.flatten(1), x.unflatten(1, (2, -1)),
            x[None, :, None].squeeze(), x[:1].squeeze(0), x[:, :1].expand(2, -1, 3, -1), x.mT,
            x.permute(2, 0, 1), x[0].t(), x.movedim(0, -1), x[1:, -3:, ::2], x[:, 9:], x[-1, 2],
            x.narrow(2, -3, 2), x.split(3, 1), x.split([1, 4], 2), x.chunk(2, -1), x.unbind(0),
            torch.cat([x, x[:, :1].long()], 1), torch.stack([x, -x], -1), x.repeat(2, 1, 2, 1),
            x.tile(2), x.repeat_interleave(2, 1), x.flip(0, 2), x.roll((1, -2), (0, 2)), x.roll(7),
        )  # fmt: skip

    return case(f, randn(2, 4, 5))


def shuffles():
    def f(x):
        return F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 3), F.channel_shuffle(x, 4)

    return case(f, randn(2, 8, 3, 6))


def indexing():
    def f(x, i, j):
        return (
            F.embedding(i, x[0]), x.index_select(1, j), x[i % 3], x[:, i - 4], x[:, i, j],
            x[j % 3, :, i], x.gather(2, i.expand(2, 2, 3)), x.index_put((j % 3,), x[:1]),
            x.index_put((i % 3, j), x[0, 0], accumulate=True), x.index_copy(1, j, x[:, :3]),
            x.scatter(1, j.view(1, 3, 1), 2.0), x.scatter_add(2, i[None], x), x.tril(), x.triu(1),
            x.slice_scatter(x[:, :2], 1, 1, 4, 2), x.select_scatter(x[0], 0, -1),
        )  # fmt: skip

    return case(f, randn(3, 4, 5), randint(0, 4, (2, 3)), torch.tensor([2, 0, 1]))


def padding():
    def f(x):
        modes = [F.pad(x, (1, 2, 2, 0), mode) for mode in ("reflect", "replicate", "circular")]
        return modes, F.pad(x, (2, -1, 0, 1), value=3), F.pad(x.long(), (1, 1, 0, 0, 1, 0))

    return case(f, randn(1, 2, 4, 5))


def reductions():
    def f(x, n):
        return (
            x.sum(), x.sum((0, 2)), n.sum(1, keepdim=True), (n > 0).sum(), x.mean(), x.mean(-1),
            x.amax((1, 2)), n.amin(0), x.min(), x.max(1), n.min(-1, keepdim=True), x.argmax(),
            n.argmin(0), (n > 7).any(1), (n > -8).all(), x.var(1), x.std((0, 1), correction=0),
            torch.var_mean(x, 2, keepdim=True), torch.linalg.vector_norm(x, dim=1),
            torch.linalg.vector_norm(x, 3), F.normalize(x, p=1), x.cumsum(1), (n > 0).cumsum(0),
            n.diff(n=2), x.diff(dim=0, prepend=x[:1]),
        )  # fmt: skip

    return case(f, randn(3, 4, 5), randint(-9, 9, (4, 6)))


def matmuls():
    def f(a, b, v, w):
        return (
            a @ b, a @ v, v @ b, v @ v, a[0] @ b, a[:, None] @ b, F.linear(a, w, w[:, 0]),
            F.linear(v, w), torch.addmm(w[:, 0], a[0], w.t(), beta=2, alpha=-1),
            torch.baddbmm(b[:, :3], a, b, beta=0), torch.outer(v, w[0]),
            torch.einsum("bij,bjk->bki", a, b), torch.einsum("...j,kj,j->k...", a, w, v),
        )  # fmt: skip

    return case(f, randn(2, 3, 4), randn(2, 4, 5), randn(4), randn(6, 4))


def einsum_may_return_a_view():
    def f(x):
        y = x + 1
        torch.einsum("ij->ji", y).mul_(2)
        return y

    return case(f, randn(2, 3))


def attention():
    def f(q, k, v, mask):
        attend = F.scaled_dot_product_attention
        return (
            attend(q, k, v, enable_gqa=True), attend(q[:, :2], k, v, is_causal=True, scale=0.3),
            attend(q[:, :2], k, v, mask > 0), attend(q[0, :2], k[0], v[0], mask),
            attend(q[:1, :1], k, v),
        )  # fmt: skip

    mask = randn(5, 7)
    mask[2] = -float("inf")
    return case(f, randn(2, 4, 5, 8), randn(2, 2, 7, 8), randn(2, 2, 7, 6), mask)


def norms():
    def f(x, w, b):
        return (
            F.batch_norm(x, b, w.abs(), w, b), F.layer_norm(x, (3, 6)), F.rms_norm(x, (6,), w),
            F.layer_norm(x, (6,), w, b), F.group_norm(x, 2, w, b), F.instance_norm(x, weight=w),
            F.batch_norm(x, None, None, w, training=True),
            torch._weight_norm(x, w.view(6, 1, 1), 1),
        )  # fmt: skip

    return case(f, randn(2, 6, 3, 6), randn(6), randn(6))


def convolutions():
    def f(x, w, b):
        return (
            F.conv2d(x, w.repeat(1, 2, 1, 1), b, 2, (1, 2)), F.conv2d(x, w, None, 1, 3, 2, 2),
            F.conv2d(x[0], w[..., :2], b, padding="same", groups=2),
            F.conv1d(x[:, :, 0], w[:, :, 0], b, groups=2), F.conv2d(x, w[:, :1], b, groups=4),
            F.conv_transpose2d(x, w, b[:2], 2, 1, 1), F.conv_transpose2d(x, w, b, 3, groups=2),
            F.conv_transpose1d(x[:, :, 0], w[:, :, 0], None, 2, 1, dilation=2),
        )  # fmt: skip

    return case(f, randn(2, 4, 7, 8), randn(4, 2, 3, 3), randn(4))


def pools():
    def f(x):
        return (
            F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool1d(x[0], 3, 2),
            F.max_pool2d(x[0], 2, 1, dilation=2), F.avg_pool2d(x, 3, 2, 1), F.avg_pool1d(x[0], 2),
            F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool2d(x, (1, 2), 2, (0, 1), True),
            F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (3, 5)), F.avg_pool2d(x, (7, 8)),
            F.adaptive_avg_pool1d(x[0], 3), F.adaptive_max_pool2d(x, (1, 4)),
        )  # fmt: skip

    return case(f, randn(2, 3, 7, 8))


def pool_indices():
    return case(
        lambda x: F.max_pool2d_with_indices(x, 3, 2, 1), randn(2, 3, 7, 8), all_on_cpu=False
    )


def volumes():
    def f(x, w):
        return (
            F.conv3d(x, w, None, (2, 1, 1), 1), F.conv_transpose3d(x, w, w[:, 0, 0, 0, 0], 2, 1),
            F.max_pool3d(x, 2, ceil_mode=True), F.avg_pool3d(x, 3, 2, 1, True, False),
            F.adaptive_avg_pool3d(x, 2), F.interpolate(x, scale_factor=2, mode="trilinear"),
        )  # fmt: skip

    return case(f, randn(1, 2, 5, 4, 6), randn(2, 2, 3, 3, 3))


def resizing():
    def f(x):
        results = [F.interpolate(x[0], 9, mode="linear"), F.interpolate(x[0], scale_factor=1.5)]
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic"):
            results.append(F.interpolate(x, (11, 4), mode=mode))
            results.append(F.interpolate(x, scale_factor=(1.7, 2), mode=mode))
        results.append(F.interpolate(x, scale_factor=(1.1, 2.15)))
        for mode in ("bilinear", "bicubic"):
            results.append(F.interpolate(x, (9, 1), mode=mode, align_corners=True))
        return results

    return case(f, randn(1, 3, 5, 6))


def half_is_computed_in_float():
    def f(x, mean):
        q = 10 * x.view(1, 2, 4, 128)
        return (
            (x / 1000) * 1e5, x / 1e5 * 1e3, F.normalize(x), x.std(-1), x.repeat(90, 1).var(),
            F.batch_norm(x.t() + 100, mean, mean / 1000), F.scaled_dot_product_attention(q, q, q),
            F.linear(x, x), F.dropout(x, 0.1, False), x.softmax(0),
        )  # fmt: skip

    # ExecuTorch's compiler rounds between the steps of its decompositions.
    return case(f, 20 * randn(2, 512).half(), torch.full((2,), 100.1), executorch_compiles=False)


def integer_corners():
    def f(small, large):
        total = torch.sum(small.view(2, 2) * 0.6, 1, out=large.new_empty(2))
        return (
            small.clamp(max=256), small.clamp(-1, 300), (small > 50).max(0), total,
            torch.div(large, 3, rounding_mode="trunc"), large % -7,
            F.interpolate(small.view(1, 1, 2, 2), scale_factor=2),
        )  # fmt: skip

    small = torch.tensor([1, 1, 44, 200], dtype=torch.uint8)
    return case(f, small, torch.tensor([2**60 + 1, -7, -6, 0]), executorch_compiles=False)


def long_sums():
    return case(lambda x: x.mean(), torch.rand(3, 300, 300) + 100)


def other_precisions():
    def f(n, double):
        return n @ n.t(), (double @ double.t()).sqrt()

    return case(f, randint(9, (3, 4)), randn(3, 4).double().abs(), all_on_cpu=False)


def empty_and_rank_zero():
    def f(x, empty, one):
        return (
            torch.cat([x, empty]), empty.sum(0), empty * 2, x.exp().sin().sum(), one + 1, one.sum(),
            empty.t() @ empty + 1,
            x * one, one.softmax(0), one[None], x[0, 0],
        )  # fmt: skip

    return case(f, randn(2, 3), randn(0, 3), randn(()), all_on_cpu=False)


def views_that_signatures_hide():
    def f(x, y):
        x, y = x.clone(), y.clone()
        grid, _ = torch.meshgrid(y, y[:2], indexing="ij")
        torch.atleast_3d(x).mul_(3)
        y.add_(1)
        return x, grid + 0, torch.complex(y, y * 2).to(torch.float32)

    return case(f, randn(3, 3), randn(3), executorch_compiles=False)


CASES = [
    arithmetic, functions, activations, logic, creation, views, shuffles, indexing, padding,
    reductions, matmuls, attention, norms, convolutions, pools, pool_indices, volumes, resizing,
    half_is_computed_in_float, integer_corners, long_sums, einsum_may_return_a_view,
    other_precisions, empty_and_rank_zero, views_that_signatures_hide,
]  # fmt: skip
