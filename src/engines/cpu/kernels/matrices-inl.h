// Matrices of doubles in scratch memory, and reflections of them. Highway includes this once for
// each instruction set.
#if defined(TAPER_MATRICES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_MATRICES_INL_H
#undef TAPER_MATRICES_INL_H
#else
#define TAPER_MATRICES_INL_H
#endif

#include <cmath>

#include "engines/cpu/kernels/linear_algebra.h"
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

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
    const Matrix matrix{free_, rows, columns, round_up(columns, kWideLanes)};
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

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
