// One plain kernel for each primitive. Operands may be strided, and results are never empty.
#pragma once

#include <span>

#include "base/cancellation.h"
#include "base/elements.h"
#include "base/layout.h"
#include "base/memory_limit.h"
#include "graph/primitives.h"
#include "graph/scalar_math.h"

namespace taper::reference {

struct Call {
  const Primitive& op;
  std::span<const Tensor> operands;
  DType dtype;  ///< Of the result.
  Dims shape;

  const Tensor& operator[](size_t index) const { return operands[index]; }
};

/// Calls `action` with a double or an int64_t, whichever holds `dtype`.
Tensor with_wide_type(DType dtype, const auto& action) {
  return is_float(dtype) ? action(double{}) : action(int64_t{});
}

/// A contiguous shape seen as [outer, length, inner] around some neighboring axes.
struct Around {
  int64_t outer;
  int64_t length;
  int64_t inner;

  Around(std::span<const int64_t> shape, int64_t axis, int64_t axes = 1)
      : outer(product(shape.first(axis))),
        length(product(shape.subspan(axis, axes))),
        inner(product(shape.subspan(axis + axes))) {}

  int64_t lines() const { return outer * inner; }
  /// The position of element `k` in one of the `lines()` that run along the axes.
  int64_t at(int64_t line, int64_t k) const {
    return (((line / inner * length) + k) * inner) + (line % inner);
  }
};

/// out += the row vector `a` times the matrix `b`.
template <typename T>
void add_gemv(std::span<const T> a, const T* b, std::span<T> out) {
  for (size_t k = 0; k < a.size(); ++k) {
    for (size_t n = 0; n < out.size(); ++n)
      out[n] = wrapping_add(out[n], wrapping_mul(a[k], b[(k * out.size()) + n]));
  }
}

Tensor elementwise(const Call& call);

Tensor compute(const prim::Quantize& op, const Call& call);
Tensor compute(const prim::Dequantize& op, const Call& call);
Tensor compute(const prim::FakeQuantize& op, const Call& call);
Tensor compute(const prim::Unpack& op, const Call& call);

Tensor compute(const prim::Reduce& op, const Call& call);
Tensor compute(const prim::ArgReduce& op, const Call& call);
Tensor compute(const prim::CumSum& op, const Call& call);
Tensor compute(const prim::Sort& op, const Call& call);
Tensor compute(const prim::Softmax& op, const Call& call);
Tensor compute(const prim::Norm& op, const Call& call);
Tensor compute(const prim::MatMul& op, const Call& call);
Tensor compute(const prim::Attention& op, const Call& call);

Tensor compute(const prim::Convolution& op, const Call& call);
Tensor compute(const prim::TransposedConvolution& op, const Call& call);
Tensor compute(const prim::Pool& op, const Call& call);
Tensor compute(const prim::Resize& op, const Call& call);

Tensor view(const Call& call);
Tensor compute(const prim::Constant& op, const Call& call);
Tensor compute(const prim::Iota& op, const Call& call);
Tensor compute(const prim::SizeValue& op, const Call& call);
Tensor compute(const prim::Random& op, const Call& call);
Tensor compute(const prim::Bitcast& op, const Call& call);
Tensor compute(const prim::Check& op, const Call& call);
Tensor compute(const prim::Update& op, const Call& call);
Tensor compute(const prim::Concat& op, const Call& call);
Tensor compute(const prim::Pad& op, const Call& call);
Tensor compute(const prim::Gather& op, const Call& call);
Tensor compute(const prim::Scatter& op, const Call& call);
Tensor compute(const prim::Composite& op, const Call& call);

}  // namespace taper::reference
