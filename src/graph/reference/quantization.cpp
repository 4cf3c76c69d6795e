// The quantization kernels compute in float32, as PyTorch does, since the last bit can decide a
// rounding.
#include <algorithm>
#include <cmath>

#include "graph/quant_params.h"
#include "graph/reference/kernels.h"

namespace taper::reference {
namespace {

/// Reads the rows of an operand, stretched to those of a shape that has blocks of its elements.
class Rows {
 public:
  Rows(const Tensor& tensor, const Dims& shape)
      : tensor_(tensor), shape_(shape), row_(shape.empty() ? 1 : shape.back()) {}

  std::span<float> operator[](int64_t index) {
    const int64_t last = std::ssize(shape_) - 1;
    int64_t offset = 0;
    for (int64_t axis = last - 1; axis >= 0; index /= shape_[axis--]) {
      const int64_t block = shape_[axis] / tensor_.shape()[axis];
      offset += index % shape_[axis] / block * tensor_.strides()[axis];
    }
    const int64_t blocks = last < 0 ? 1 : tensor_.shape()[last];
    load_elements<float>(tensor_.dtype(), tensor_.data(), offset,
                         last < 0 ? 0 : tensor_.strides()[last], std::span(row_).first(blocks));
    const int64_t block = std::ssize(row_) / blocks;
    for (int64_t k = blocks - 1; block > 1 && k >= 0; --k)
      std::fill_n(row_.begin() + (k * block), block, float{row_[k]});
    return row_;
  }

 private:
  const Tensor& tensor_;
  const Dims& shape_;
  std::vector<float> row_;
};

/// Each element of the result is `convert(element, params)`.
Tensor convert_blocks(const Call& call, const auto& convert) {
  Tensor result(call.dtype, call.shape);
  Rows values(call[0], call.shape);
  Rows scales(call[1], call.shape);
  Rows zero_points(call[2], call.shape);
  for (int64_t index = 0, done = 0; done < result.element_count(); ++index) {
    const std::span<float> row = values[index];
    const std::span<const float> scale = scales[index];
    const std::span<const float> zero_point = zero_points[index];
    for (size_t k = 0; k < row.size(); ++k) row[k] = convert(row[k], {scale[k], zero_point[k]});
    store_elements<float>(row, call.dtype, result.mutable_data(), done);
    done += std::ssize(row);
  }
  return result;
}

float quantize_element(float x, QuantParams params, int64_t low, int64_t high) {
  return std::clamp(std::nearbyint(x * (1 / params.scale)) + params.zero_point,
                    static_cast<float>(low), static_cast<float>(high));
}

float dequantize_element(float x, QuantParams params) {
  return (x - params.zero_point) * params.scale;
}

template <int kFields>
void unpack_bytes(const prim::Unpack& op, std::span<const uint8_t> bytes, int8_t* fields) {
  constexpr int kValues = 1 << (8 / kFields);
  std::array<int, kFields> shifts;
  for (int k = 0; k < kFields; ++k) shifts[k] = static_cast<int>(op.shift(k));
  for (const uint8_t byte : bytes) {
    for (const int shift : shifts)
      *fields++ = static_cast<int8_t>(((byte >> shift) & (kValues - 1)) - (kValues / 2));
  }
}

}  // namespace

Tensor compute(const prim::Quantize& op, const Call& call) {
  return convert_blocks(call, [&](float x, QuantParams params) {
    return quantize_element(x, params, op.low, op.high);
  });
}

Tensor compute(const prim::Dequantize& /*op*/, const Call& call) {
  return convert_blocks(call,
                        [](float x, QuantParams params) { return dequantize_element(x, params); });
}

Tensor compute(const prim::FakeQuantize& op, const Call& call) {
  std::vector<float> values = widen<float>(call[0]);
  const size_t length = product(std::span(call.shape).subspan(op.axis));
  for (size_t start = 0; start < values.size(); start += length) {
    const std::span block(&values[start], length);
    const auto [lowest, highest] = std::ranges::minmax(block);
    const bool has_nan = std::ranges::any_of(block, [](float x) { return std::isnan(x); });
    const QuantParams params = choose_quant_params(op, has_nan ? NAN : lowest, highest);
    for (float& x : block) x = dequantize_element(quantize_element(x, params, 0, op.steps), params);
  }
  return narrow(values, call.dtype, call.shape);
}

Tensor compute(const prim::Unpack& op, const Call& call) {
  Tensor result(call.dtype, call.shape);
  const Tensor packed = contiguous(call[0]);
  const std::span bytes(static_cast<const uint8_t*>(packed.data()), packed.element_count());
  auto* fields = static_cast<int8_t*>(result.mutable_data());
  op.fields() == 2 ? unpack_bytes<2>(op, bytes, fields) : unpack_bytes<4>(op, bytes, fields);
  if (op.is_uneven) {
    constexpr prim::Unpack kUneven{4, false, true};  // A constant, so that the loop is vectorized.
    for (int8_t& field : std::span(fields, result.element_count()))
      field = static_cast<int8_t>(kUneven.level(field));
  }
  return result;
}

}  // namespace taper::reference
