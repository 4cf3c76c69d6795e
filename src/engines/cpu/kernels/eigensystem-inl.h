// The symmetric eigenproblem, by tridiagonal QR. Highway includes this once for each instruction
// set.
#if defined(TAPER_EIGENSYSTEM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_EIGENSYSTEM_INL_H
#undef TAPER_EIGENSYSTEM_INL_H
#else
#define TAPER_EIGENSYSTEM_INL_H
#endif

#include <cfloat>
#include <utility>

#include "engines/cpu/kernels/matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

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
    // Without them the error is 1e-8 of the largest value, which is still under float32's rounding.
    constexpr int64_t kMostRefined = 32;
    if (count == 0 || count > kMostRefined || !(values[0][count - 1] < 1e-10 * values[0][0]))
      return;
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
        lean += vectors[i][j] / (static_cast<double>(j) + prim::Factorize::kSignOffset);
      if (lean < 0) vectors.divide(vectors[i], -1);
    }
  }
};

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
