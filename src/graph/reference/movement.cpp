// Kernels that make or move elements without computing on them.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/strided_copy.h"
#include "graph/evaluate.h"
#include "graph/random_stream.h"
#include "graph/reference/kernels.h"
#include "graph/scalar_math.h"

namespace taper::reference {
namespace {

void copy_into(Tensor& result, const Layout& place, const Tensor& part) {
  StridedCopy(place, Layout::of(part).expand(place.shape), element_size(part.dtype()))
      .run(result.mutable_data(), part.data());
}

/// For each element of the indices, its flat position among the axes that they address.
std::vector<int64_t> positions(const Tensor& x, int64_t axis, std::span<const Tensor> indices,
                               bool wraps) {
  std::vector<int64_t> flat = limited_vector<int64_t>(indices[0].element_count());
  for (const Tensor& index : indices) {
    const int64_t size = x.shape()[axis++];
    const auto values = widen<int64_t>(index);
    for (size_t k = 0; k < flat.size(); ++k)
      flat[k] = (flat[k] * size) + checked_index(values[k], size, wraps);
  }
  return flat;
}

}  // namespace

Tensor view(const Call& call) {
  if (const auto layout = view_layout(call.op, Layout::of(call[0])))
    return view_of(call[0], *layout);
  return view_of(contiguous(call[0]), Layout::contiguous(call.shape));
}

Tensor compute(const prim::Constant& op, const Call& /*call*/) { return op.tensor; }

Tensor compute(const prim::Composite& /*op*/, const Call& call) { return call[0]; }

Tensor compute(const prim::Iota& op, const Call& call) {
  std::vector<int64_t> values = limited_vector<int64_t>(op.length.value());
  std::iota(values.begin(), values.end(), 0);
  return narrow(values, call.dtype, call.shape);
}

Tensor compute(const prim::SizeValue& op, const Call& call) {
  return narrow<int64_t>({op.size.value()}, call.dtype, call.shape);
}

Tensor compute(const prim::Random& op, const Call& call) {
  // Uniform values are whole multiples of the dtype's precision, so that none rounds up to 1.
  const int bits = call.dtype == DType::Float64   ? 53
                   : call.dtype == DType::Float32 ? 24
                   : call.dtype == DType::Float16 ? 11
                                                  : 8;
  std::vector<double> values = limited_vector<double>(product(call.shape));
  const Draws draws = RandomStream::current().take(std::ssize(values));
  for (size_t k = 0; k < values.size(); ++k)
    values[k] = op.normal ? draws.normal(k) : draws.uniform(k, bits);
  return narrow(values, call.dtype, call.shape);
}

Tensor compute(const prim::Bitcast& /*op*/, const Call& call) {
  Tensor result(call.dtype, call.shape);
  std::memcpy(result.mutable_data(), contiguous(call[0]).data(), result.byte_count());
  return result;
}

Tensor compute(const prim::Check& op, const Call& call) {
  if (std::ranges::count(widen<int64_t>(call[0]), 0) > 0)
    throw Error(ErrorKind::InvalidArgument, op.message);
  return narrow<int64_t>({1}, call.dtype, call.shape);
}

Tensor compute(const prim::Update& op, const Call& call) {
  Tensor result = Tensor::copy_of(call[0]);
  copy_into(result,
            Layout::of(result).slice(op.axis, op.start.value(), call[1].shape()[op.axis], op.step),
            call[1]);
  return result;
}

Tensor compute(const prim::Concat& op, const Call& call) {
  Tensor result(call.dtype, call.shape);
  int64_t start = 0;
  for (const Tensor& part : call.operands) {
    copy_into(result, Layout::of(result).slice(op.axis, start, part.shape()[op.axis]), part);
    start += part.shape()[op.axis];
  }
  return result;
}

Tensor compute(const prim::Pad& op, const Call& call) {
  Tensor result(call.dtype, call.shape);
  Layout place = Layout::of(result);
  copy_into(result, place, narrow<double>({op.value}, call.dtype, Dims(place.rank(), 1)));
  for (int64_t axis = 0; axis < place.rank(); ++axis)
    place = place.slice(axis, op.before[axis].value(), call[0].shape()[axis]);
  copy_into(result, place, call[0]);
  return result;
}

Tensor compute(const prim::Gather& op, const Call& call) {
  const Tensor x = contiguous(call[0]);
  const auto indices = call.operands.subspan(1);
  const Around axes(x.shape(), op.axis, std::ssize(indices));
  const int64_t bytes = axes.inner * element_size(call.dtype);
  const auto flat = positions(x, op.axis, indices, op.wraps);
  Tensor result(call.dtype, call.shape);
  auto* to = static_cast<std::byte*>(result.mutable_data());
  for (int64_t outer = 0; outer < axes.outer; ++outer) {
    for (const int64_t position : flat) {
      std::memcpy(
          to,
          static_cast<const std::byte*>(x.data()) + (((outer * axes.length) + position) * bytes),
          bytes);
      to += bytes;
    }
  }
  return result;
}

Tensor compute(const prim::Scatter& op, const Call& call) {
  const auto indices = call.operands.subspan(2);
  const Around axes(call.shape, op.axis, std::ssize(indices));
  const auto flat = positions(call[0], op.axis, indices, op.wraps);
  return with_wide_type(call.dtype, [&]<typename T>(T) {
    std::vector<T> result = widen<T>(call[0]);
    const std::vector<T> updates = widen<T>(call[1]);
    auto update = updates.begin();
    for (int64_t outer = 0; outer < axes.outer; ++outer) {
      for (const int64_t position : flat) {
        for (T& x :
             std::span(&result[((outer * axes.length) + position) * axes.inner], axes.inner)) {
          x = op.adds ? wrapping_add(x, *update) : *update;
          ++update;
        }
      }
    }
    return narrow(result, call.dtype, call.shape);
  });
}

}  // namespace taper::reference
