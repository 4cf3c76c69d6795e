"""The operators of `torch` itself, by family, with NaN, ties, empty tensors and rank 0."""

import torch
import torch.nn.functional as F
from harness import case
from torch import arange, linalg, rand, randint, randn, special, tensor

NAN, INF = float("nan"), float("inf")


def awkward():
    return tensor([NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 0.3, -0.75, 2.5, -4.0])


def with_ties():
    return tensor([[2, 1, 2, 0, 1, 2], [3, NAN, -INF, NAN, 3, 0], [NAN] * 6, [5, 4, 4, 5, INF, 1]])


def family(function, *inputs, **options):
    """These compute on integers and in float64, some of which the CPU engine passes on."""
    return case(function, *inputs, all_on_cpu=False, **options)


def elementary_functions():
    names = "tan asin acos atan sinh cosh asinh acosh atanh exp2 logit sinc frac deg2rad angle sgn"
    pairs = "atan2 hypot logaddexp logaddexp2 xlogy fmax fmin heaviside isclose"

    def f(x, n):
        return (
            [getattr(torch, name)(x) for name in names.split()],
            [getattr(torch, name)(x[:, None], x) for name in pairs.split()],
            n.arccos(), x.logit(0.1), x.round(decimals=1), torch.lerp(x, x.flip(0), 0.75),
            torch.addcdiv(x, n, x, value=2), torch.float_power(n, 2),
        )  # fmt: skip

    return family(f, awkward(), arange(-5, 6))


def special_functions():
    def f(x, p):
        return (
            x.erfc(), x.erfinv(), x.lgamma(), x.digamma(), special.i0e(x), special.i1e(x), p.i0(),
            special.ndtr(x), special.log_ndtr(x), special.ndtri(p), special.erfcx(p * 50),
            special.entr(x), (p + 2).mvlgamma(3), (p * 9).erfc().log(),
        )  # fmt: skip

    return family(f, awkward(), rand(20))


def float_formats():
    def f(x, n):
        column, half = x[:, None], x.half()
        # Neighbors are too close for a tolerance to tell apart, so this counts the steps to them.
        return (
            x.frexp(), x.ldexp(n), x.signbit(), 1 / column.copysign(x), x.isposinf(), x.isneginf(),
            x.nan_to_num(1, 2, -3), half.nan_to_num(), (column.nextafter(x) - column) * 2**22,
            (half.nextafter(half.flip(0)).float() - half) * 2**10, n.double().exp2().frexp(),
        )  # fmt: skip

    return family(f, awkward(), arange(-5, 6))


def integer_arithmetic():
    def f(a, b):
        return a.gcd(b), a.lcm(b), a << 3, a >> b.abs(), 1 << b.abs(), a.to(torch.int8) << 5

    return family(f, tensor([[0], [89], [-12], [360]]), tensor([0, 55, -18, 7]))


def ranges_and_windows():
    def f(x, labels):
        windows = (torch.hann_window, torch.hamming_window, torch.blackman_window)
        windows += (torch.bartlett_window, torch.kaiser_window)
        made = (
            torch.eye(2, 3), torch.linspace(2, 9.5, 4, dtype=torch.int64), torch.linspace(3, 4, 1),
            torch.logspace(-1, 1, 5, 2), torch.tril_indices(3, 4, -1), torch.triu_indices(3, 2),
            [window(size, size > 6) for window in windows for size in (1, 6, 7)],
        )  # fmt: skip
        return made, torch.linspace(x, x + 2, 5), F.one_hot(labels, 4)

    return family(f, randn(()), randint(4, (2, 3)), executorch_compiles=False)


def random_numbers_have_their_distributions():
    def f(x):
        def near(draws, mean, deviation):
            return ((draws.mean() - mean).abs() < 0.1) & ((draws.std() - deviation).abs() < 0.1)

        dropped, kept = torch.native_dropout(x, 0.5, True)
        picks = torch.multinomial(x[:3] * tensor([1, 0, 1]), 9999, True)
        return (
            near(torch.rand_like(x), 0.5, 0.29), near(randn(9999) - randn(9999), 0, 1.41),
            near(randint(2, 5, (9999,)).float(), 3, 0.82), near(torch.bernoulli(x / 5), 0.2, 0.4),
            near(dropped, 1, 1), (dropped == 2 * kept).all(), near(picks.float(), 1, 1),
            torch.randperm(9).sort().values,
        )  # fmt: skip

    return family(f, torch.ones(9999))


def joining_and_splitting():
    def f(x, v, one):
        return (
            torch.hstack([v, one]), torch.vstack([v, x[0]]), torch.dstack([v, v]),
            torch.column_stack([v, x[0].T]), torch.block_diag(x[0], v, one), torch.kron(x, v),
            x.tensor_split(3, -1), x.tensor_split([3, 1, 9], 2), x.hsplit([1]), x.dsplit(2),
            torch.meshgrid(v, v[:2], indexing="xy"), torch.broadcast_tensors(v, one),
            x.rot90(-1, (2, 0)), x.fliplr(), x.roll(-5), x.select_scatter(x[0], 0, -1),
            x.movedim((0, 1), (2, 0)), torch.atleast_3d(v, one), torch.cartesian_prod(v, v[:2]),
            torch.vander(v, 3), F.pad(x, (-1, 2), "circular"), x[:, -(2**62) : 2**62],
        )  # fmt: skip

    return family(f, randn(2, 3, 4), randn(4), randn(()))


def diagonals_and_strides():
    def f(x, v):
        return (
            x.diagonal(1, 2, 0), x.diagonal(9), x.diagonal_scatter(x[:, 0, :2], -1, 2, 1)[0],
            x.diag_embed(-1, 3, 0), v.diag(2), x[0].trace(), x.unfold(2, 2, 1), x.unfold(1, 2, 2),
            x.as_strided((3, 3), (2, 1), 4), x.as_strided((2, 2, 3), (1, 0, 6), 2),
            x.as_strided_scatter(v, (3,), (5,), 1),
        )  # fmt: skip

    return family(f, randn(2, 4, 3), randn(3))


def writes_through_strided_views():
    def f(x):
        y = x + 1
        y.diagonal(1).mul_(2)
        y.unfold(1, 3, 3)[:, 1].add_(10)
        y.as_strided((2, 2), (2, 12), 1).zero_()
        return y

    return family(f, randn(4, 6))


def scattering():
    def f(x, index, source, rows):
        ways = [(how, own) for how in ("prod", "mean", "amax", "amin") for own in (False, True)]
        n, m = (x * 4).long(), (source.nan_to_num() * 4).long()
        return (
            [x.scatter_reduce(1, index, source, how, include_self=own) for how, own in ways],
            [n.index_reduce(0, rows, m[:, :4], how, include_self=own) for how, own in ways],
            x.scatter(1, index, 2, reduce="multiply"), x.index_add(0, rows, source[:, :4], alpha=2),
            x.index_fill(1, rows - 1, 7), x.put(rows - 1, x[:, 0], True), x.take(index - 2),
            x.take_along_dim(index[:1], 1), x.masked_scatter(x[0] > 0, source),
            x.index_put((rows > 0,), x[0]), x[0, 0].scatter_reduce(0, rows[1], x[1, 1], "amax"),
        )  # fmt: skip

    source = randn(3, 7).index_fill(1, tensor(2), NAN)
    return family(f, randn(3, 4), randint(3, (3, 6)), source, tensor([2, 0, 2]))


def data_dependent_sizes():
    def f(x, n):
        return (
            x.nonzero(), (x > 9).nonzero(), x[0, 0].nonzero(), torch.where(x > 1), x[x > 1],
            x[:, n[:6] > 1], x.masked_select(n[:6] > 1), x.nonzero_static(size=30, fill_value=-2),
            n.unique(return_inverse=True, return_counts=True), n.view(4, 2).unique(dim=0),
            n.unique_consecutive(return_counts=True), n.repeat_interleave(n), (x[x > 9] > 0).all(),
            x[x > 1].cumprod(0), torch.combinations(n, 3),
        )  # fmt: skip

    return family(f, with_ties(), tensor([3, 1, 0, 2, 3, 1, 1, 1]), executorch_compiles=False)


def sorting():
    def f(x, y, q):
        ways = ("linear", "lower", "higher", "midpoint", "nearest")
        return (
            x.sort(stable=True), x.argsort(dim=0, descending=True, stable=True), x.median(1),
            x[:2].nanmedian(1, True), x.nanmedian(), x[:0].median(), x[::3].mode(), y.topk(3),
            y.topk(2, 0, largest=False), y.kthvalue(2), y[0, 0].median(0), x.nanquantile(0.4, 1),
            [y.quantile(q, 1, True, interpolation=way) for way in ways], x.quantile(q),
        )  # fmt: skip

    return family(f, with_ties(), randn(4, 7), tensor([0, 0.3, 0.75, 1]))


def searching():
    def f(x, edges, n):
        rows = edges.expand(4, -1)
        return (
            torch.searchsorted(rows, x), torch.bucketize(x, edges, right=True, out_int32=True),
            torch.bucketize(x, edges[:0]), torch.searchsorted(edges, 2), torch.isin(x, edges),
            torch.isin(n[:9] + 1, n, invert=True), x.histc(4, 0, 4), edges.histc(3),
        )  # fmt: skip

    return family(f, with_ties(), tensor([0.0, 1, 1, 2, 4.5]), randint(90, (50,)))


def statistics_and_norms():
    def f(x, y, weights):
        return (
            x.nansum(1), x.nanmean(0), x.logsumexp(1), x[:0].logsumexp(0), x.count_nonzero(0),
            x.aminmax(dim=0), y.prod(), y[:0].prod(0), x.sum(0, dtype=torch.bool),
            y.sum_to_size(1, 5), torch.std_mean(y, 1, correction=2), y.norm(3, 1),
            [linalg.matrix_norm(y, order) for order in ("fro", 1, -1, INF, -INF)], linalg.norm(y),
            torch.trapezoid(y, weights), torch.cumulative_trapezoid(y, dx=2, dim=0),
            torch.gradient(y), torch.gradient(y, spacing=[weights], dim=1, edge_order=2),
        )  # fmt: skip

    return family(f, with_ties(), randn(3, 5), rand(5).add(0.5).cumsum(0))


def running_results():
    def f(x, y):
        return (
            x.cummax(1), x.cummin(0), x.logcumsumexp(1), y.cumprod(1), (y * 3).int().cumprod(0),
            y[0, 0].cummax(0), y[:0].cumprod(0),
        )  # fmt: skip

    return family(f, with_ties(), randn(3, 11))


CASES = [
    elementary_functions, special_functions, float_formats, integer_arithmetic, ranges_and_windows,
    random_numbers_have_their_distributions, joining_and_splitting, diagonals_and_strides,
    writes_through_strided_views, scattering, data_dependent_sizes, sorting, searching,
    statistics_and_norms, running_results,
]  # fmt: skip
