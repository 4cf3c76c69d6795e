"""Matrices that are hard or invalid, and factorizations of weights."""

import json
from pathlib import Path

import fake_quantization_cases
import numpy as np
import pytest
import torch
from harness import (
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
from linalg_cases import well_conditioned, with_singular_values
from torch import linalg, randn, tensor


def results_of(function, *inputs):
    source = export(case(function).module, inputs, "m.pt2")
    return [torch.from_numpy(x).double() for x in run(source, [inputs], Path())[0][0]]


def hard_matrices(rows, columns, dtype):
    torch.manual_seed(0)
    count = min(rows, columns)
    spectra = [[1.0], [1.0] * count, [2.0, 2.0], torch.logspace(0, -12, count)]
    matrices = [with_singular_values(values, rows, columns) for values in spectra]
    matrices += [torch.zeros(rows, columns), torch.ones(rows, columns), torch.eye(rows, columns)]
    matrices += [
        randn(rows, columns).triu(1),
        randn(rows, columns) * torch.logspace(9, -9, columns),
    ]
    huge = 1e30 if dtype == torch.float32 else 1e300
    scaled = [randn(rows, columns, dtype=dtype) * scale for scale in (huge, 1 / huge)]
    return torch.stack([x.to(dtype) for x in matrices] + scaled)


def assert_near(got, wanted, dtype):
    """Within 20 roundings of each matrix's largest element."""
    error = (got - wanted.double()).abs().flatten(1).amax(1)
    assert (error <= 20 * torch.finfo(dtype).eps * wanted.abs().flatten(1).amax(1)).all()


def assert_orthonormal(q, dtype):
    assert_near(q.mT @ q, torch.eye(q.shape[-1]).expand(len(q), -1, -1), dtype)


DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


@DTYPES
@pytest.mark.parametrize("shape", [(3, 3), (12, 5), (4, 13)], ids=str)
def test_svd_and_qr_of_hard_matrices(shape, dtype):
    a = hard_matrices(*shape, dtype)
    u, s, vh, q, r = results_of(lambda x: (linalg.svd(x), linalg.qr(x)), a)
    for factor in (u, vh, q):
        assert_orthonormal(factor, dtype)
    count = min(shape)
    assert_near(s, linalg.svdvals(a.double()), dtype)
    assert_near((u[..., :count] * s[:, None]) @ vh[:, :count], a, dtype)
    assert_near(q @ r, a, dtype)


@DTYPES
@pytest.mark.parametrize("size", [3, 12])
def test_eigh_of_hard_matrices(size, dtype):
    a = hard_matrices(size, size, dtype)
    a = torch.cat([a + a.mT, a[:8] @ a[:8].mT])
    a = a.tril() + a.tril(-1).mT
    values, vectors = results_of(linalg.eigh, a)
    assert_orthonormal(vectors, dtype)
    assert_near(values, linalg.eigvalsh(a.double()), dtype)
    assert_near((vectors * values[:, None]) @ vectors.mT, a, dtype)


@pytest.mark.parametrize("shape", [(5, 3, 3), (2, 19, 7), (6, 11)], ids=str)
def test_vectors_have_the_same_signs_on_every_engine(shape):
    def f(x):
        small = x.mT @ x if shape[-1] < shape[-2] else x @ x.mT
        return linalg.svd(x, full_matrices=False), linalg.eigh(small), linalg.qr(x)

    torch.manual_seed(0)
    inputs = (well_conditioned(*shape),)
    source = export(case(f).module, inputs, "m.pt2")
    fused, report = run(source, [inputs], Path(), "--profile")
    assert {"svd", "eigh", "qr"} <= {name.split()[0] for name in kernels_in(report["profile"])}
    assert_match(fused, run(source, [inputs], Path(), "--device", "reference")[0])


@DTYPES
def test_a_matrix_of_proportional_rows_is_singular(dtype):
    torch.manual_seed(0)
    a = (torch.randint(1, 20, (200, 2, 1)) * torch.randint(1, 20, (200, 1, 2))).to(dtype)
    info, determinants = results_of(lambda x: (linalg.inv_ex(x).info, x.det()), a)
    assert (info == 2).all()
    assert (determinants == 0).all()


def test_small_singular_values_of_graded_matrices_keep_their_digits():
    torch.manual_seed(0)
    a = well_conditioned(6, 4, 4) * torch.logspace(0, -12, 4)
    a[0, :2, :2], a[0, 1:, 0], a[0, 2:, 1] = tensor([[1, 1], [0, 1e-9]]), 0, 0
    wanted = linalg.svdvals(a.double())
    for values in results_of(
        lambda x: (linalg.svdvals(x), linalg.svd(x).S, linalg.svdvals(x.mT)), a
    ):
        torch.testing.assert_close(values, wanted, rtol=1e-3, atol=0)


def test_singular_matrices_are_reported_where_pytorch_does_not_raise():
    def f(x):
        return linalg.inv_ex(x).info, x.det(), linalg.slogdet(x), linalg.cond(x, 1)

    a = tensor([[[1.0, 2], [2, 4]], [[0, 1], [0, 1]], [[1e-20, 3], [3, 1]], [[0, 0], [0, 0]]])
    results, _ = run(export(case(f).module, (a,), "m.pt2"), [(a,)], Path())
    assert_match(results, [pytorch_results(f, (a,))])


@pytest.mark.parametrize(
    ("function", "bad", "message"),
    [
        (linalg.inv, 1.0, "a matrix is singular"),
        (lambda x: linalg.solve(x, x), 1.0, "a matrix is singular"),
        (linalg.cholesky, -1.0, "a matrix is not positive definite"),
        (linalg.svdvals, np.nan, "infinite or NaN"),
        (linalg.eigvalsh, np.inf, "infinite or NaN"),
    ],
)
def test_a_call_fails_where_pytorch_raises(function, bad, message):
    a = torch.eye(3).repeat(2, 1, 1)
    taper("compile", export(case(function).module, (a,), "m.pt2"), "-o", "m.pte")
    a[1] = bad
    np.save("a.npy", a.numpy())
    assert message in failure("run", "m.pte", "-i", "a.npy")


def instructions_of(module, *inputs):
    report = taper("compile", export(module, inputs, "m.pt2"), "-o", "m.pte", "--json")
    return json.loads(report.stdout)["instructions"]


@pytest.mark.parametrize("kind", [torch.nn.Parameter, torch.clone], ids=["parameter", "buffer"])
def test_functions_of_a_weight_are_folded(kind):
    def f(m, x):
        return x @ (m.w.inverse() @ linalg.pinv(m.w) @ torch.matrix_exp(m.w) * m.w.det().sign())

    module, x = Lambda(f, w=kind(well_conditioned(7, 7))), randn(2, 7)
    assert instructions_of(module, x) == 1
    assert_match(run("m.pte", [(x,)], Path())[0], [pytorch_results(module, (x,))])


def test_a_singular_weight_is_refused():
    module = Lambda(lambda m, x: x @ m.w.inverse(), w=torch.nn.Parameter(torch.ones(5, 5)))
    source = export(module, (randn(2, 5),), "m.pt2")
    assert "a matrix is singular" in failure("compile", source, "-o", "m.pte")


def test_a_program_does_not_grow_with_its_matrices():
    module = case(lambda x: (x.inverse(), linalg.svd(x))).module
    assert instructions_of(module, randn(12, 12)) == instructions_of(module, randn(60, 60))


def test_frozen_observers_leave_no_state_and_no_branch():
    frozen = fake_quantization_cases.frozen_observers()
    instructions_of(frozen.module, *frozen.calls[0])
    operators = taper("ops", "m.pte").stdout
    assert "aten::round" in operators
    assert "aten::copy" not in operators
    assert "aten::amin" not in operators
