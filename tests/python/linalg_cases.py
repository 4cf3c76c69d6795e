"""Factorizations and solvers. Three rows are unrolled, and five or more are a loop."""

import torch
from dynamic_cases import varying
from harness import Lambda, case
from torch import linalg, nn, randn
from torch.export import Dim
from torch.nn.utils import parametrizations


def with_singular_values(values, rows, columns, *batch):
    left = linalg.qr(randn(*batch, rows, len(values))).Q
    right = linalg.qr(randn(*batch, columns, len(values))).Q
    return ((left * torch.as_tensor(values)) @ right.mT).contiguous()


def well_conditioned(*shape):
    """No element dominates, so elimination has to pivot."""
    *batch, rows, columns = shape
    return with_singular_values(torch.linspace(2, 1, min(rows, columns)), rows, columns, *batch)


def inverses_and_determinants():
    def f(small, large):
        return (
            small.inverse(), linalg.inv_ex(large), small.det(), linalg.slogdet(large * 3),
            (small * 3).logdet(), linalg.matrix_power(small, -2), linalg.cond(small, 1),
            linalg.tensorinv(large.view(2, 3, 6)),
        )  # fmt: skip

    return case(f, well_conditioned(2, 4, 3, 3), well_conditioned(6, 6), executorch_compiles=False)


def solves():
    def f(a, b, wide):
        lu, pivots = linalg.lu_factor(a)
        return (
            linalg.solve(a, b), linalg.solve(a, b[0, :, :, 0]), linalg.solve_ex(a[0], b[0, 0]),
            linalg.solve(a, b.mT, left=False), linalg.lu_solve(lu, pivots, b, adjoint=True),
            lu, pivots, torch.lu_unpack(lu, pivots), linalg.lu(wide), linalg.lu(wide.mT),
        )  # fmt: skip

    return case(
        f,
        well_conditioned(2, 5, 5),
        randn(3, 2, 5, 2),
        well_conditioned(2, 4),
        executorch_compiles=False,
    )


def cholesky_and_triangular_solves():
    def f(a, b, indefinite):
        lower = linalg.cholesky(a)
        return (
            lower, linalg.cholesky_ex(a[0, :3, :3], upper=True), linalg.cholesky_ex(indefinite)[1],
            torch.cholesky_solve(b, lower), torch.cholesky_inverse(lower.mT, upper=True),
            linalg.solve_triangular(a, b.mT, upper=True, left=False),
            torch.triangular_solve(b, a / 4, False, transpose=True, unitriangular=True)[0],
        )  # fmt: skip

    root = well_conditioned(2, 5, 5)
    # Each reads one triangle, so the other may differ.
    a = root @ root.mT + randn(5, 5).triu(1) / 8
    return case(
        f,
        a,
        randn(5, 2),
        torch.tensor([[4.0, 2, 1], [2, -3, 1], [1, 1, 5]]),
        executorch_compiles=False,
    )


def qr_and_reflections():
    def f(tall, wide, x):
        packed, taus = torch.geqrf(tall)
        return (
            linalg.qr(tall), linalg.qr(wide), linalg.qr(wide.mT, "complete"),
            linalg.qr(wide, "r").R, packed, taus, linalg.householder_product(packed, taus[:, :2]),
            torch.ormqr(packed, taus, x, left=False, transpose=True),
        )  # fmt: skip

    return case(
        f,
        well_conditioned(2, 6, 5),
        well_conditioned(7, 2, 3),
        randn(2, 3, 6),
        executorch_compiles=False,
    )


def singular_values():
    def f(small, wide, flat):
        u, s, vh = linalg.svd(small)
        return (
            s, u @ vh, linalg.svdvals(wide), linalg.pinv(flat, rtol=1e-4),
            linalg.matrix_rank(flat, atol=1e-4), linalg.matrix_norm(small, "nuc", (2, 0), True),
            linalg.matrix_norm(wide, -2), linalg.cond(wide),
        )  # fmt: skip

    flat = with_singular_values([2.0, 1.0], 4, 3)
    return case(f, well_conditioned(5, 3, 3), well_conditioned(5, 6), flat)


def symmetric_eigenvalues():
    def f(small, large):
        values, vectors = linalg.eigh(large, "U")
        return linalg.eigvalsh(small), values, (vectors * values.abs().sqrt()) @ vectors.T

    def symmetric(values, *batch):
        q = linalg.qr(randn(*batch, len(values), len(values))).Q
        return (q * torch.tensor(values)) @ q.mT

    return case(f, symmetric([-1.0, 2, 3], 4).tril(), symmetric([-2.0, -1, 1, 1, 3]).triu())


def matrix_exponentials():
    scales = torch.tensor([0, 0.01, 0.5, 2]).view(4, 1, 1)
    return case(lambda x: torch.matrix_exp(x - x.mT), randn(4, 3, 3) * scales)


def factors_in_float64():
    def f(x):
        a = x.double()
        return linalg.qr(a), linalg.svdvals(a), linalg.matrix_exp(a / 2), x + 1

    return case(f, well_conditioned(2, 3, 3), all_on_cpu=False)


def matrices_in_any_batch():
    def f(_, a):
        u, _, vh = linalg.svd(a)
        return a.inverse(), a.det(), u @ vh, torch.matrix_exp(a / 2)

    calls = [(well_conditioned(n, 2, 2),) for n in (3, 1, 9)]
    return varying(f, calls, {0: Dim("n", max=9)}, executorch_compiles=False)


def matrices_of_any_size():
    def f(_, a):
        return a.inverse(), linalg.svdvals(a), linalg.cholesky(a @ a.T)

    n = Dim("n", min=2, max=9)
    return varying(
        f, [(well_conditioned(k, k),) for k in (4, 2, 9)], {0: n, 1: n}, executorch_compiles=False
    )


def orthogonal_layers():
    def layer(kind):
        made = parametrizations.orthogonal(nn.Linear(5, 6), orthogonal_map=kind)
        made.parametrizations.weight.original.data += randn(6, 5).tril(-1) / 4
        return made

    layers = nn.ModuleList(map(layer, ["matrix_exp", "cayley", "householder"]))
    return case(
        Lambda(lambda m, x: [f(x) for f in m.layers], layers=layers),
        randn(2, 5),
        executorch_compiles=False,
    )


CASES = [
    inverses_and_determinants, solves, cholesky_and_triangular_solves, qr_and_reflections,
    singular_values, symmetric_eigenvalues, matrix_exponentials, factors_in_float64,
    matrices_in_any_batch, matrices_of_any_size, orthogonal_layers,
]  # fmt: skip
