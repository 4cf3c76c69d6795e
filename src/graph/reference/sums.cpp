// Kernels that combine the elements along an axis.
#include <cmath>
#include <limits>
#include <numeric>

#include "graph/reference/kernels.h"
#include "graph/scalar_math.h"

namespace taper::reference {
namespace {

using prim::Reduce;
using prim::Softmax;

template <typename T>
std::vector<T> broadcast_values(const Tensor& tensor, const Dims& shape) {
  return widen<T>(view_of(tensor, Layout::of(tensor).expand(shape)));
}

void softmax_in_place(Softmax::Kind kind, std::vector<double>& row) {
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  double row_max = kLowest;
  for (const double x : row) row_max = beats(x, row_max, true) ? x : row_max;
  double total = 0;
  for (const double x : row) total += std::exp(x - row_max);
  for (double& x : row) {
    x = kind == Softmax::Log ? x - row_max - std::log(total) : std::exp(x - row_max) / total;
    if (kind == Softmax::Safe && row_max == kLowest) x = 0;
  }
}

}  // namespace

Tensor compute(const Reduce& op, const Call& call) {
  Dims order = identity_order(std::ssize(call.shape));
  std::ranges::stable_partition(
      order, [&](int64_t axis) { return !std::ranges::binary_search(op.axes, axis); });
  const Tensor rows = view_of(call[0], Layout::of(call[0]).permute(order));
  return with_wide_type(call.dtype, [&]<typename T>(T) {
    const std::vector<T> x = widen<T>(rows);
    std::vector<T> result = limited_vector<T>(product(call.shape));
    const size_t length = x.size() / result.size();
    for (size_t row = 0; row < result.size(); ++row) {
      const T* first = x.data() + (row * length);
      if (op.kind == Reduce::Product) {
        result[row] = std::accumulate(first, first + length, T{1}, wrapping_mul<T>);
      } else if (op.kind == Reduce::Sum || op.kind == Reduce::Mean) {
        result[row] = std::accumulate(first, first + length, T{}, wrapping_add<T>);
        if (op.kind == Reduce::Mean) result[row] /= static_cast<T>(length);
      } else {
        result[row] = *std::min_element(
            first, first + length, [&](T a, T b) { return beats(a, b, op.kind == Reduce::Max); });
      }
    }
    return narrow(result, call.dtype, call.shape);
  });
}

Tensor compute(const prim::ArgReduce& op, const Call& call) {
  return with_wide_type(call[0].dtype(), [&]<typename T>(T) {
    const std::vector<T> x = widen<T>(call[0]);
    const Around axis(call[0].shape(), op.axis);
    std::vector<int64_t> best(axis.lines());
    for (int64_t line = 0; line < axis.lines(); ++line) {
      for (int64_t k = 1; k < axis.length; ++k) {
        if (beats(x[axis.at(line, k)], x[axis.at(line, best[line])], op.largest)) best[line] = k;
      }
    }
    return narrow(best, call.dtype, call.shape);
  });
}

Tensor compute(const prim::CumSum& op, const Call& call) {
  return with_wide_type(call.dtype, [&]<typename T>(T) {
    std::vector<T> x = widen<T>(call[0]);
    const Around axis(call.shape, op.axis);
    for (int64_t line = 0; line < axis.lines(); ++line) {
      for (int64_t k = 1; k < axis.length; ++k) {
        x[axis.at(line, k)] = wrapping_add(x[axis.at(line, k)], x[axis.at(line, k - 1)]);
      }
    }
    return narrow(x, call.dtype, call.shape);
  });
}

Tensor compute(const prim::Sort& op, const Call& call) {
  return with_wide_type(call[0].dtype(), [&]<typename T>(T) {
    const std::vector<T> x = widen<T>(call[0]);
    const Around from(call[0].shape(), op.axis);
    const Around to(call.shape, op.axis);
    std::vector<int64_t> result = limited_vector<int64_t>(product(call.shape));
    std::vector<T> row(from.length);
    std::vector<int64_t> order(from.length);
    for (int64_t line = 0; line < from.lines(); ++line) {
      for (int64_t k = 0; k < from.length; ++k) row[k] = x[from.at(line, k)];
      sort_positions(op, row.data(), order);
      for (int64_t k = 0; k < to.length; ++k) result[to.at(line, k)] = order[k];
    }
    return narrow(result, call.dtype, call.shape);
  });
}

Tensor compute(const Softmax& op, const Call& call) {
  std::vector<double> x = widen<double>(call[0]);
  const Around axis(call.shape, op.axis);
  std::vector<double> row(axis.length);
  for (int64_t line = 0; line < axis.lines(); ++line) {
    for (int64_t k = 0; k < axis.length; ++k) row[k] = x[axis.at(line, k)];
    softmax_in_place(op.kind, row);
    for (int64_t k = 0; k < axis.length; ++k) x[axis.at(line, k)] = row[k];
  }
  return narrow(x, call.dtype, call.shape);
}

Tensor compute(const prim::Norm& op, const Call& call) {
  std::vector<double> x = widen<double>(call[0]);
  const std::vector<double> scale = widen<double>(call[1]);
  const std::vector<double> shift = widen<double>(call[2]);
  const auto count = static_cast<double>(scale.size());
  for (size_t first = 0; first < x.size(); first += scale.size()) {
    const std::span<double> row(&x[first], scale.size());
    const double mean = op.centered ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
    double squares = 0;
    for (const double value : row) squares += (value - mean) * (value - mean);
    const double deviation = std::sqrt((squares / count) + op.epsilon);
    for (size_t k = 0; k < row.size(); ++k)
      row[k] = ((row[k] - mean) / deviation * scale[k]) + shift[k];
  }
  return narrow(x, call.dtype, call.shape);
}

Tensor compute(const prim::MatMul& /*op*/, const Call& call) {
  const auto with_matrix_of = [&](const Tensor& operand) {
    Dims shape = call.shape;
    std::copy(operand.shape().end() - 2, operand.shape().end(), shape.end() - 2);
    return shape;
  };
  const size_t rows = call.shape.end()[-2];
  const size_t columns = call.shape.back();
  const size_t k_size = call[0].shape().back();
  return with_wide_type(call.dtype, [&]<typename T>(T) {
    const std::vector<T> a = broadcast_values<T>(call[0], with_matrix_of(call[0]));
    const std::vector<T> b = broadcast_values<T>(call[1], with_matrix_of(call[1]));
    std::vector<T> result = limited_vector<T>(product(call.shape));
    for (size_t row = 0; row < result.size() / columns; ++row) {
      poll_cancellation();
      add_gemv<T>({a.data() + (row * k_size), k_size}, b.data() + (row / rows * k_size * columns),
                  {&result[row * columns], columns});
    }
    return narrow(result, call.dtype, call.shape);
  });
}

Tensor compute(const prim::Attention& op, const Call& call) {
  const Dims& q_shape = call[0].shape();
  const size_t head_dim = q_shape[3];
  const size_t value_dim = call.shape[3];
  const int64_t keys = call[1].shape()[2];
  const size_t rows_per_key_head = q_shape[2] * (q_shape[1] / call[1].shape()[1]);
  const auto q = widen<double>(call[0]);
  const auto k = widen<double>(view_of(call[1], Layout::of(call[1]).permute({0, 1, 3, 2})));
  const auto v = widen<double>(call[2]);
  const auto mask = broadcast_values<double>(call[3], {q_shape[0], q_shape[1], q_shape[2], keys});

  std::vector<double> result = limited_vector<double>(product(call.shape));
  for (size_t row = 0; row < result.size() / value_dim; ++row) {
    poll_cancellation();
    const size_t first_key = row / rows_per_key_head * keys;
    std::vector<double> scores(keys);
    add_gemv<double>({q.data() + (row * head_dim), head_dim}, k.data() + (first_key * head_dim),
                     scores);
    for (int64_t n = 0; n < keys; ++n) scores[n] = (scores[n] * op.scale) + mask[(row * keys) + n];
    softmax_in_place(op.safe ? Softmax::Safe : Softmax::Plain, scores);
    add_gemv<double>(scores, v.data() + (first_key * value_dim),
                     {&result[row * value_dim], value_dim});
  }
  return narrow(result, call.dtype, call.shape);
}

}  // namespace taper::reference
