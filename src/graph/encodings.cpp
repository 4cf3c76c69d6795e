#include "graph/encodings.h"

#include <cmath>
#include <limits>

#include "base/elements.h"
#include "graph/evaluate.h"
#include "graph/ops.h"

namespace taper {
namespace {

constexpr int kFloat8Codes = 256;
constexpr int kFloat8Sign = 0x80;

/// Without their signs, codes are in the order of their magnitudes.
struct Float8Format {
  int mantissa_bits;
  int bias;
  int largest_finite;
  int overflow;  ///< What a magnitude becomes that rounds past the largest.
  int nan;

  /// The "fnuz" formats use its code for their one NaN.
  bool has_negative_zero() const { return nan != kFloat8Sign; }
  /// The distance between the values that have this exponent field.
  double spacing(int field) const {
    return std::ldexp(1, std::max(field, 1) - bias - mantissa_bits);
  }

  double value_of(int code) const {
    const int magnitude = code % kFloat8Sign;
    const double sign = code < kFloat8Sign ? 1 : -1;
    if (magnitude > largest_finite && magnitude == overflow) return sign * kInfinity;
    if (magnitude > largest_finite || code == nan) return std::numeric_limits<double>::quiet_NaN();
    const int field = magnitude >> mantissa_bits;
    return sign * (magnitude - ((std::max(field, 1) - 1) << mantissa_bits)) * spacing(field);
  }
};

Float8Format float8_format(DType dtype) {
  switch (dtype) {
    case DType::Float8E4M3FN: return {3, 7, 0x7E, 0x7E, 0x7F};
    case DType::Float8E5M2: return {2, 15, 0x7B, 0x7C, 0x7F};
    case DType::Float8E4M3FNUZ: return {3, 8, 0x7F, 0x80, 0x80};
    default: return {2, 16, 0x7F, 0x80, 0x80};
  }
}

/// The index is a vector, as ExecuTorch's kernel takes it.
Value look_up(const std::vector<double>& table, Value positions) {
  const Value entries =
      positions.builder().constant(narrow(table, DType::Float32, {std::ssize(table)}));
  const Value index = cast(reshape(positions, {element_count(positions.shape())}), DType::Int64);
  return reshape(gather(entries, 0, {index}), positions.shape());
}

Value decode_float8(Value bits, const Float8Format& format) {
  std::vector<double> table(kFloat8Codes);
  for (int code = 0; code < kFloat8Codes; ++code) table[code] = format.value_of(code);
  return look_up(table, bits);
}

/// ExecuTorch has no kernel that reads a float's bits, so this is arithmetic.
Value encode_float8(Value x, const Float8Format& format) {
  const int fields = kFloat8Sign >> format.mantissa_bits;
  std::vector<double> scales(fields + 1);
  for (int field = 0; field <= fields; ++field) scales[field] = 1 / format.spacing(field);

  const Value size =
      clamp(select(is_nan(x), scalar(x, 0), abs(x)), 0, std::ldexp(1, fields - format.bias));
  // The logarithm's rounding matters only beside a power of two, where both fields give one code.
  const Value exponent = floor(log(clamp(size, format.spacing(0), kInfinity)) / std::log(2));
  const Value field = clamp(exponent + format.bias, 1, fields);
  const Value steps = unary(prim::Unary::Round, size * look_up(scales, field));
  const Value code = clamp(((field - 1) * (1 << format.mantissa_bits)) + steps, 0, format.overflow);

  const Value has_sign = format.has_negative_zero() ? (x < 0) | ((1 / x) < 0)
                                                    : (x < 0) & (code > 0) & (code < kFloat8Sign);
  return cast(select(is_nan(x), scalar(x, format.nan), select(has_sign, code + kFloat8Sign, code)),
              DType::UInt8);
}

Tensor convert_tensor(Value (*convert)(Value, DType), const Tensor& tensor, DType dtype) {
  Builder builder;
  const Value result = convert(builder.constant(tensor), dtype);
  return contiguous(evaluate_constant(builder.graph(), result.id()));
}

}  // namespace

Value decode(Value encoding, DType dtype) {
  if (is_float8(dtype)) return decode_float8(encoding, float8_format(dtype));
  if (!is_encoded_as_bits(dtype)) return encoding;
  const Value extended = cast(encoding, decoded_dtype(dtype));
  return extended & scalar(extended, dtype == DType::UInt16 ? UINT16_MAX : UINT32_MAX);
}

Value encode(Value values, DType dtype) {
  if (values.as<prim::Expand>() != nullptr)
    return expand(encode(values.operand(0), dtype), values.shape());
  values = cast(values, decoded_dtype(dtype));
  return is_float8(dtype) ? encode_float8(values, float8_format(dtype))
                          : cast(values, encoding_of(dtype));
}

Tensor decode(const Tensor& tensor) {
  if (!is_encoded(tensor.dtype())) return tensor;
  return convert_tensor(decode, view_encoding(tensor), tensor.dtype());
}

Tensor encode(const Tensor& values, DType dtype) {
  return view_encoded(convert_tensor(encode, values, dtype), dtype);
}

bool decodes_float8(const Graph& graph, NodeId id) {
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps; ++step) {
    const Node& node = graph[id];
    if (node.op == prim::Gather{0, false}) {
      const Node& index = graph[node.operands[1]];
      return graph[node.operands[0]].type.shape == Shape{kFloat8Codes} && index.type.rank() == 1 &&
             index.op.is<prim::Cast>() && graph[index.operands[0]].type.dtype == DType::UInt8;
    }
    const bool scales =
        node.op == prim::Binary{prim::Binary::Mul} || node.op == prim::Binary{prim::Binary::Div};
    if (!scales && !node.op.is<prim::Reshape, prim::Permute, prim::Cast>()) break;
    // A scale is the operand that is repeated.
    const Node& first = graph[node.operands[0]];
    id = node.operands[scales && first.type.shape != node.type.shape ? 1 : 0];
  }
  return false;
}

}  // namespace taper
