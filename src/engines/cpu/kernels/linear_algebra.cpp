// The classical unblocked algorithms, arranged so that all their work is on whole rows.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/linear_algebra.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include <cfloat>
#include <cmath>
#include <utility>

#include "engines/cpu/kernels/linear_algebra.h"
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using prim::ApplyFactors;
using prim::Factorize;

/// Its rows are padded with zeros to whole vectors.
struct Matrix {
  double* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;

  double* operator[](int64_t row) const { return data + (row * stride); }

  /// Calls `body(column)` for each vector of a row, from the one that holds column `first`.
  template <typename Body>
  HWY_INLINE void for_each_vector(int64_t first, const Body& body) const {
    for (int64_t at = first & -kWideLanes, end = stride; at < end; at += kWideLanes) body(at);
  }
  /// to += factor * from, for rows of this width. It may begin before `first`.
  HWY_INLINE void add_scaled(double* to, const double* from, double factor,
                             int64_t first = 0) const {
    for_each_vector(first, [&](int64_t at) HWY_ATTR {
      store_wide(hn::MulAdd(load_wide(from + at), wide(factor), load_wide(to + at)), to + at);
    });
  }
  HWY_INLINE void divide(double* row, double divisor, int64_t first = 0) const {
    for_each_vector(first, [&](int64_t at) HWY_ATTR {
      store_wide(load_wide(row + at) / wide(divisor), row + at);
    });
  }
  /// Copies a row, with zeros before column `first` in the vector that holds it.
  HWY_INLINE void copy_tail(double* to, const double* from, int64_t first) const {
    for_each_vector(first, [&](int64_t at) HWY_ATTR {
      const auto is_before =
          hn::Iota(kDoubles, static_cast<double>(at)) < wide(static_cast<double>(first));
      store_wide(hn::IfThenZeroElse(is_before, load_wide(from + at)), to + at);
    });
  }
  HWY_INLINE void clear(double* row) const {
    for_each_vector(0, [&](int64_t at) HWY_ATTR { store_wide(wide(0), row + at); });
  }
  HWY_INLINE void swap_rows(int64_t i, int64_t j) const {
    for_each_vector(0, [a = (*this)[i], b = (*this)[j]](int64_t at) HWY_ATTR {
      const Wide first = load_wide(a + at);
      store_wide(load_wide(b + at), a + at);
      store_wide(first, b + at);
    });
  }
  HWY_INLINE double dot(int64_t i, int64_t j) const {
    Wide sum = wide(0);
    for_each_vector(0, [&](int64_t at) HWY_ATTR {
      sum = hn::MulAdd(load_wide((*this)[i] + at), load_wide((*this)[j] + at), sum);
    });
    return hn::GetLane(hn::SumOfLanes(kDoubles, sum));
  }
  /// A Givens rotation.
  HWY_INLINE void rotate_rows(int64_t i, int64_t j, double cosine, double sine) const {
    for_each_vector(0, [&, a = (*this)[i], b = (*this)[j]](int64_t at) HWY_ATTR {
      const Wide x = load_wide(a + at);
      const Wide y = load_wide(b + at);
      store_wide(hn::MulAdd(x, wide(cosine), y * wide(sine)), a + at);
      store_wide(hn::NegMulAdd(x, wide(sine), y * wide(cosine)), b + at);
    });
  }
};

/// One matrix of a task: its operands, its scratch memory, and its result as far as it is written.
class Item {
 public:
  Item(const MatrixTask& task, int64_t index)
      : task_(task), index_(index), free_(task.scratch), written_(index * task.result_size) {}

  Matrix allocate(int64_t rows, int64_t columns) {
    const Matrix matrix{free_, rows, columns, (columns + kWideLanes - 1) & -kWideLanes};
    free_ += rows * matrix.stride;
    return matrix;
  }
  HWY_NOINLINE Matrix zeros(int64_t rows, int64_t columns) {
    const Matrix matrix = allocate(rows, columns);
    for (int64_t row = 0; row < rows; ++row) matrix.clear(matrix[row]);
    return matrix;
  }
  Matrix identity(int64_t rows, int64_t columns) {
    const Matrix matrix = zeros(rows, columns);
    for (int64_t k = 0; k < std::min(rows, columns); ++k) matrix[k][k] = 1;
    return matrix;
  }

  HWY_NOINLINE Matrix read(size_t operand, bool transposes = false) {
    Matrices from = task_.operands[operand];
    if (transposes) std::swap(from.rows, from.columns), std::swap(from.strides[1], from.strides[2]);
    const Matrix to = zeros(from.rows, from.columns);
    with_elements(from.data, [&](const auto* all) HWY_ATTR {
      for (int64_t i = 0; i < to.rows; ++i) {
        const auto* row = all + (index_ * from.strides[0]) + (i * from.strides[1]);
        for (int64_t j = 0; j < to.columns; ++j) to[i][j] = row[j * from.strides[2]];
      }
    });
    return to;
  }

  const Matrices& operand(size_t index) const { return task_.operands[index]; }
  DType dtype() const { return task_.dtype; }

  /// Appends `element(row, column)` to the result, row by row.
  template <typename Element>
  void write(int64_t rows, int64_t columns, const Element& element) {
    with_elements(task_.output, [&]<typename T>(const T* all) HWY_ATTR {
      T* to = const_cast<T*>(all) + written_;
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j) *to++ = static_cast<T>(element(i, j));
      }
    });
    written_ += rows * columns;
  }
  HWY_NOINLINE void write(const Matrix& matrix) {
    write(matrix.rows, matrix.columns, [&](int64_t i, int64_t j) { return matrix[i][j]; });
  }

 private:
  void with_elements(const void* data, const auto& action) const {
    task_.dtype == DType::Float32 ? action(static_cast<const float*>(data))
                                  : action(static_cast<const double*>(data));
  }

  const MatrixTask& task_;
  int64_t index_;
  double* free_;
  int64_t written_;
};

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

/// Householder's I - tau v v', where v is 1 at row `head`, and below it is a column of `tails`.
struct Reflection {
  Matrix tails;
  int64_t head;
  int64_t column;
  double tau;

  /// The one that clears the column below its head, with LAPACK's sign. It stores its tail there.
  static HWY_NOINLINE Reflection clearing(const Matrix a, int64_t head, int64_t column) {
    double largest = 0;
    for (int64_t i = head + 1; i < a.rows; ++i)
      largest = std::isnan(a[i][column]) ? a[i][column] : std::max(largest, std::abs(a[i][column]));
    if (largest == 0) return {a, head, column, 0};
    // In units of the largest element, squares neither overflow nor vanish.
    const double unit = std::max(largest, std::abs(a[head][column]));
    double squares = 0;
    for (int64_t i = head; i < a.rows; ++i) {
      a[i][column] /= unit;
      squares += a[i][column] * a[i][column];
    }
    const double image = a[head][column] < 0 ? std::sqrt(squares) : -std::sqrt(squares);
    const double gap = a[head][column] - image;
    const double scale = 1 / gap;
    for (int64_t i = head + 1; i < a.rows; ++i) a[i][column] *= scale;
    a[head][column] = image * unit;
    return {a, head, column, -gap / image};
  }

  double operator[](int64_t row) const { return row == head ? 1 : tails[row][column]; }

  /// Sets the row `sums` to v' x, from column `first` on.
  HWY_NOINLINE void project(const Matrix x, double* sums, int64_t first) const {
    x.copy_tail(sums, x[head], first);
    for (int64_t i = head + 1; i < x.rows; ++i) x.add_scaled(sums, x[i], tails[i][column], first);
    x.copy_tail(sums, sums, first);
  }

  /// Reflects the columns of x from `first` on. `spare` is a row of its width.
  HWY_NOINLINE void apply(const Matrix x, double* spare, int64_t first = 0) const {
    if (tau == 0) return;
    project(x, spare, first);
    for (int64_t i = head; i < x.rows; ++i) x.add_scaled(x[i], spare, -tau * (*this)[i], first);
  }
};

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

/// The eigenvalues of a symmetric matrix, and its eigenvectors as rows, if `vectors` has columns.
class Eigensystem {
 public:
  /// `a` is overwritten. Only its lower triangle is read.
  Eigensystem(Item& item, const Matrix a, bool wants_vectors, bool descending)
      : values(item.allocate(1, a.rows)),
        vectors(item.identity(a.rows, wants_vectors ? a.rows : 0)) {
    const double unit = normalize(a);
    double* const couplings = item.allocate(1, a.rows)[0];
    tridiagonalize(a, item.zeros(2, a.rows), couplings);
    diagonalize(couplings);
    for (int64_t k = 0; k < a.rows; ++k) values[0][k] *= unit;
    sort(descending);
    choose_signs();
  }

  /// For the descending system of a' a. If it has small values, it finds them again by one-sided
  /// Jacobi rotations of the columns of a V, which squares nothing.
  void refine_small_values(Item& item, bool is_transposed) const {
    constexpr int kMostSweeps = 30;
    const int64_t count = values.columns;
    if (count == 0 || !(values[0][count - 1] < 1e-10 * values[0][0])) return;
    const Matrix columns = item.read(0, !is_transposed);
    const Matrix images = vectors.columns == 0 ? columns : item.zeros(count, columns.columns);
    for (int64_t i = 0; i < vectors.columns; ++i) {
      for (int64_t j = 0; j < count; ++j) images.add_scaled(images[i], columns[j], vectors[i][j]);
    }
    bool has_moved = true;
    for (int sweep = 0; sweep < kMostSweeps && std::exchange(has_moved, false); ++sweep) {
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t j = i + 1; j < count; ++j) has_moved |= make_orthogonal(images, i, j);
      }
    }
    for (int64_t i = 0; i < count; ++i) values[0][i] = images.dot(i, i);
    sort(true);
    choose_signs();
  }

  Matrix values;
  Matrix vectors;

 private:
  /// Mirrors the matrix, and divides it by a power of two near its largest element, which it
  /// returns.
  static double normalize(const Matrix a) {
    double largest = DBL_MIN;
    for (int64_t i = 0; i < a.rows; ++i) {
      for (int64_t j = 0; j <= i; ++j) largest = std::max(largest, std::abs(a[j][i] = a[i][j]));
    }
    const double unit = std::ldexp(1, std::ilogb(largest));
    for (int64_t i = 0; i < a.rows; ++i) a.divide(a[i], unit);
    return unit;
  }

  /// Each reflection H changes what is left to H a H, which is a - v w' - w v'.
  void tridiagonalize(const Matrix a, const Matrix spare, double* couplings) const {
    double* const v = spare[0];
    double* const w = spare[1];
    for (int64_t k = 0; k + 1 < a.rows; ++k) {
      const Reflection reflection = Reflection::clearing(a, k + 1, k);
      couplings[k] = a[k + 1][k];
      v[k] = 0;
      if (reflection.tau == 0) continue;
      reflection.apply(vectors, w);
      reflection.project(a, w, k + 1);
      double overlap = 0;
      for (int64_t i = k + 1; i < a.rows; ++i) overlap += w[i] * (v[i] = reflection[i]);
      a.add_scaled(w, v, -reflection.tau * overlap / 2, k + 1);
      for (int64_t i = k + 1; i < a.rows; ++i) {
        a.add_scaled(a[i], w, -reflection.tau * v[i], k + 1);
        a.add_scaled(a[i], v, -reflection.tau * w[i], k + 1);
      }
    }
    for (int64_t k = 0; k < a.rows; ++k) values[0][k] = a[k][k];
  }

  /// Implicit QR steps with Wilkinson's shift, which always converge. NaN counts as converged.
  void diagonalize(double* couplings) const {
    constexpr int64_t kMostStepsForEach = 60;
    double* const diagonal = values[0];
    const auto is_coupled = [&](int64_t k) {
      const double neighbors = std::abs(diagonal[k]) + std::abs(diagonal[k + 1]);
      return std::abs(couplings[k]) > DBL_EPSILON * (neighbors + DBL_EPSILON);
    };
    for (int64_t last = values.columns - 1; last > 0; --last) {
      for (int64_t step = 0; step < kMostStepsForEach && is_coupled(last - 1); ++step) {
        int64_t first = last - 1;
        while (first > 0 && is_coupled(first - 1)) --first;
        chase_bulge(couplings, {first, last});
      }
    }
  }

  /// One QR step on the rows from `block.begin` to `block.end`, inclusive.
  void chase_bulge(double* couplings, Interval block) const {
    double* const diagonal = values[0];
    const double half_gap = (diagonal[block.end - 1] - diagonal[block.end]) / 2;
    const double square = couplings[block.end - 1] * couplings[block.end - 1];
    const double root = std::copysign(std::sqrt((half_gap * half_gap) + square), half_gap);
    double lead = diagonal[block.begin] - (diagonal[block.end] - (square / (half_gap + root)));
    double bulge = couplings[block.begin];
    for (int64_t k = block.begin; k < block.end; ++k) {
      const double length = std::sqrt((lead * lead) + (bulge * bulge));
      const double cosine = length == 0 ? 1 : lead / length;
      const double sine = length == 0 ? 0 : bulge / length;
      if (k > block.begin) couplings[k - 1] = length;
      const double turn = (sine * (diagonal[k + 1] - diagonal[k])) + (2 * cosine * couplings[k]);
      diagonal[k] += sine * turn;
      diagonal[k + 1] -= sine * turn;
      lead = couplings[k] = (cosine * turn) - couplings[k];
      vectors.rotate_rows(k, k + 1, cosine, sine);
      if (k + 1 == block.end) break;
      bulge = sine * couplings[k + 1];
      couplings[k + 1] *= cosine;
    }
  }

  /// Returns false if the rows were so already, or one of them has all but vanished.
  bool make_orthogonal(const Matrix images, int64_t i, int64_t j) const {
    const double first = images.dot(i, i);
    const double second = images.dot(j, j);
    const double product = images.dot(i, j);
    if (!(product * product > 1e-18 * first * second) ||
        std::min(first, second) < 1e-60 * values[0][0])
      return false;
    const double cotangent = (first - second) / (2 * product);
    const double tangent =
        1 / (cotangent + std::copysign(std::sqrt((cotangent * cotangent) + 1), cotangent));
    const double cosine = 1 / std::sqrt((tangent * tangent) + 1);
    images.rotate_rows(i, j, cosine, cosine * tangent);
    vectors.rotate_rows(i, j, cosine, cosine * tangent);
    return true;
  }

  void sort(bool descending) const {
    const std::span all(values[0], values.columns);
    for (auto next = all.begin(); next != all.end(); ++next) {
      const auto best =
          descending ? std::max_element(next, all.end()) : std::min_element(next, all.end());
      std::iter_swap(next, best);
      vectors.swap_rows(next - all.begin(), best - all.begin());
    }
  }

  void choose_signs() const {
    for (int64_t i = 0; i < vectors.columns; ++i) {
      double lean = 0;
      for (int64_t j = 0; j < vectors.columns; ++j)
        lean += vectors[i][j] / (static_cast<double>(j) + Factorize::kSignOffset);
      if (lean < 0) vectors.divide(vectors[i], -1);
    }
  }
};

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
