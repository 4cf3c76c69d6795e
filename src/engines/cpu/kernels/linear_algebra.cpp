// The classical unblocked algorithms, arranged so that all their work is on whole rows.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/linear_algebra.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/eigensystem-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using prim::ApplyFactors;
using prim::Factorize;

/// The row with the largest element of column k, from k down. One that is smaller than `noise`
/// times what was subtracted from it is only rounding error, and becomes 0, so that a matrix that
/// is exactly singular is found to be.
HWY_INLINE int64_t find_pivot(const Matrix a, int64_t k, double noise) {
  while (true) {
    int64_t best = k;
    for (int64_t i = k + 1; i < a.rows; ++i)
      best = std::abs(a[i][k]) > std::abs(a[best][k]) || std::isnan(a[i][k]) ? i : best;
    double subtracted = 0;
    for (int64_t j = 0; j < k; ++j) subtracted += std::abs(a[best][j] * a[j][k]);
    if (a[best][k] == 0 || !(std::abs(a[best][k]) < noise * subtracted)) return best;
    a[best][k] = 0;
  }
}

void factor_lu(Item& item) {
  const double noise = DBL_EPSILON * (item.dtype() == DType::Float32 ? 256 : 1);
  const Matrix a = item.read(0);
  const Matrix swaps = item.allocate(1, std::min(a.rows, a.columns));
  double* const tail = item.allocate(1, a.columns)[0];
  for (int64_t k = 0; k < swaps.columns; ++k) {
    const int64_t best = find_pivot(a, k, noise);
    swaps[0][k] = static_cast<double>(best);
    a.swap_rows(k, best);
    const double pivot = a[k][k];
    if (pivot == 0) continue;
    a.copy_tail(tail, a[k], k + 1);
    for (int64_t i = k + 1; i < a.rows; ++i) {
      const double ratio = a[i][k] / pivot;
      a.add_scaled(a[i], tail, -ratio, k + 1);
      a[i][k] = ratio;
    }
  }
  item.write(a);
  item.write(swaps);
}

/// It works on the transpose, and leaves junk below that one's diagonal.
void factor_cholesky(Item& item) {
  const Matrix u = item.read(0, true);
  for (int64_t k = 0; k < u.rows; ++k) {
    const double root = std::sqrt(u[k][k]);
    u.divide(u[k], root, k);
    for (int64_t i = k + 1; i < u.rows; ++i) u.add_scaled(u[i], u[k], -u[k][i], i);
    u[k][k] = root;
  }
  item.write(u.rows, u.rows, [&](int64_t i, int64_t j) { return j <= i ? u[j][i] : 0; });
}

HWY_NOINLINE void substitute(const Matrix a, const Matrix x, bool is_upper, bool is_unit) {
  for (int64_t step = 0; step < a.rows; ++step) {
    const int64_t k = is_upper ? a.rows - 1 - step : step;
    if (!is_unit) x.divide(x[k], a[k][k]);
    for (int64_t i = is_upper ? 0 : k + 1; i < (is_upper ? k : a.rows); ++i)
      x.add_scaled(x[i], x[k], -a[i][k]);
  }
}

/// Works in place, as LAPACK's `geqrf` does, and returns the taus as a row.
Matrix factor_qr(Item& item, const Matrix a) {
  const Matrix taus = item.allocate(1, std::min(a.rows, a.columns));
  double* const spare = item.allocate(1, a.columns)[0];
  for (int64_t k = 0; k < taus.columns; ++k) {
    const Reflection reflection = Reflection::clearing(a, k, k);
    reflection.apply(a, spare, k + 1);
    taus[0][k] = reflection.tau;
  }
  return taus;
}

void apply_q(Item& item, const Matrix packed, const Matrix taus, const Matrix x, bool transposes) {
  double* const spare = item.allocate(1, x.columns)[0];
  for (int64_t step = 0; step < taus.columns; ++step) {
    const int64_t k = transposes ? step : taus.columns - 1 - step;
    Reflection{packed, k, k, taus[0][k]}.apply(x, spare);
  }
}

void factor_symmetric(Item& item, bool wants_vectors) {
  const Eigensystem system(item, item.read(0), wants_vectors, false);
  item.write(system.values);
  item.write(system.vectors);
}

/// From the eigenvectors V of a' a. U is the Q of a V, and so is orthonormal at any rank.
void factor_singular(Item& item, Factorize::Kind kind) {
  const bool is_transposed =
      kind == Factorize::SingularValues && item.operand(0).rows < item.operand(0).columns;
  const Matrix a = item.read(0, is_transposed);
  const Matrix gram = item.zeros(a.columns, a.columns);
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) a.add_scaled(gram[j], a[i], a[i][j]);
  }
  const Eigensystem system(item, gram, kind != Factorize::SingularValues, true);
  system.refine_small_values(item, is_transposed);
  const int64_t count = std::min(a.rows, a.columns);
  item.write(1, count, [&](int64_t /*row*/, int64_t k) {
    return std::sqrt(std::max(system.values[0][k], 0.0));
  });
  if (kind == Factorize::SingularValues) return;

  const Matrix v = item.zeros(a.columns, count);
  for (int64_t i = 0; i < v.rows; ++i) {
    for (int64_t j = 0; j < count; ++j) v[i][j] = system.vectors[j][i];
  }
  const Matrix images = item.zeros(a.rows, count);
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) v.add_scaled(images[i], v[j], a[i][j]);
  }
  const bool is_full = kind == Factorize::FullSvd;
  const Matrix u = item.identity(a.rows, is_full ? a.rows : count);
  const Matrix taus = factor_qr(item, images);
  for (int64_t k = 0; k < count; ++k) u[k][k] = images[k][k] < 0 ? -1 : 1;
  apply_q(item, images, taus, u, false);
  item.write(u);
  item.write({system.vectors.data, is_full ? a.columns : count, a.columns, system.vectors.stride});
}

void factorize_each(Factorize::Kind kind, const MatrixTask& task) {
  for (int64_t index = task.items.begin; index < task.items.end; ++index) {
    Item item(task, index);
    if (kind == Factorize::Lu) {
      factor_lu(item);
    } else if (kind == Factorize::Cholesky) {
      factor_cholesky(item);
    } else if (kind == Factorize::Qr) {
      const Matrix a = item.read(0);
      const Matrix taus = factor_qr(item, a);
      item.write(a);
      item.write(taus);
    } else if (kind <= Factorize::Eigh) {
      factor_symmetric(item, kind == Factorize::Eigh);
    } else {
      factor_singular(item, kind);
    }
  }
}

void solve_lu(const Matrix packed, const Matrix swaps, const Matrix x) {
  for (int64_t k = 0; k < swaps.columns; ++k) {
    // The rule checks them before this runs, but a damaged file might not.
    if (const double other = swaps[0][k]; other >= 0 && other < static_cast<double>(x.rows))
      x.swap_rows(k, static_cast<int64_t>(other));
  }
  substitute(packed, x, false, true);
  substitute(packed, x, true, false);
}

void apply_each(ApplyFactors::Kind kind, const MatrixTask& task) {
  for (int64_t index = task.items.begin; index < task.items.end; ++index) {
    Item item(task, index);
    const Matrix factors = item.read(0);
    const Matrix x = item.read(1);
    if (kind < ApplyFactors::Lu) {
      substitute(factors, x, kind == ApplyFactors::Upper || kind == ApplyFactors::UnitUpper,
                 kind >= ApplyFactors::UnitLower);
    } else if (kind == ApplyFactors::Lu) {
      solve_lu(factors, item.read(2), x);
    } else {
      apply_q(item, factors, item.read(2), x, kind == ApplyFactors::TransposedQ);
    }
    item.write(x);
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(factorize_each);
HWY_EXPORT(apply_each);

void factorize_matrices(prim::Factorize::Kind kind, const MatrixTask& task) {
  HWY_DYNAMIC_DISPATCH(factorize_each)(kind, task);
}

void apply_matrix_factors(prim::ApplyFactors::Kind kind, const MatrixTask& task) {
  HWY_DYNAMIC_DISPATCH(apply_each)(kind, task);
}

}  // namespace taper::cpu
#endif
