// Where a result is quantized again, every scale is a power of two. Sums are then exact, so an
// engine must give the very integers that the reference does, ties included.
#include "graph/quant_params.h"

#include <cmath>

#include "engines/graphs/graphs.h"
#include "graph/quantized_weights.h"

namespace taper::test {
namespace {

Value random_constant(Case& c, const Dims& shape, DType dtype,
                      const std::function<double()>& draw) {
  std::vector<double> values(product(shape));
  std::ranges::generate(values, draw);
  return c.builder.constant(narrow(values, dtype, shape));
}

Value whole_numbers(Case& c, const Dims& shape, DType dtype, int64_t low, int64_t high) {
  return random_constant(c, shape, dtype,
                         [&] { return static_cast<double>(c.between(low, high)); });
}

/// A quantized weight, with its output channels first.
Value random_weight(Case& c, const Dims& shape, int64_t groups, bool is_exact, bool is_symmetric) {
  int64_t half_range = c.chance() ? 8 : 128;
  Value integers = whole_numbers(c, shape, DType::Int8, -half_range, half_range - 1);
  if (half_range == 8 && shape.back() % 2 == 0 && c.chance()) {
    const prim::Unpack packing{4, c.chance(), !is_exact && c.chance()};
    half_range = packing.is_uneven ? 64 : 8;
    integers = c.builder.add(packing, {pack_nibbles(integers, packing.high_first)});
  }
  Dims blocks(shape.size(), 1);
  blocks[0] = c.chance(0.8) ? shape[0] : 1;
  blocks[1] = groups;
  const double k_size = static_cast<double>(product(std::span(shape).subspan(1)));
  const double unit =
      std::exp2(-std::round(std::log2(std::sqrt(k_size) * static_cast<double>(half_range))));
  const int64_t finest = is_exact ? 1 : c.one_of({64, 1 << 20});  // bfloat16 holds the coarser.
  const Value scales = random_constant(c, blocks, DType::Float32, [&] {
    return unit * static_cast<double>(c.between(finest, 2 * finest)) / static_cast<double>(finest);
  });
  return dequantize(integers,
                    {scales, is_symmetric ? per_tensor_quant(integers, {1, 0}).zero_point
                                          : whole_numbers(c, blocks, DType::Float32, -5, 5)});
}

Value transposed_weight(Value rows) {
  return dequantize(transpose(rows.operand(0), 0, 1),
                    {transpose(rows.operand(1), 0, 1), transpose(rows.operand(2), 0, 1)});
}

/// A quantized [K, N] weight, where K is chosen here.
Value random_matrix(Case& c, bool is_exact, bool is_symmetric) {
  const int64_t groups = c.one_of({1, 1, 2, 5, 20});
  const int64_t group =
      groups > 1 ? c.one_of({4, 8, 12, 32, 64}) : c.between(1, c.one_of({9, 70, 1100}));
  const Dims shape = {c.between(1, c.one_of({9, 80, 200})), groups * group};
  return transposed_weight(random_weight(c, shape, groups, is_exact, is_symmetric));
}

Value requantized(Case& c, Value x) {
  const DType dtype = c.chance() ? DType::Int8 : DType::UInt8;
  const Bounds range = range_of(dtype);
  const QuantTensors quant = per_tensor_quant(
      x, {c.one_of({0x1p-5F, 0x1p-4F}), static_cast<float>(c.between(range.min, range.max))});
  const int64_t margin = c.chance(0.2) ? 20 : 0;
  return dequantize(quantize(x, quant, {dtype, range.min + margin, range.max - margin}), quant);
}

Value perhaps_clamped(Case& c, Value x) {
  return c.chance() ? clamp(x, 0, c.chance() ? 1.3 : kInfinity) : x;
}

/// Quantized again, perhaps then with a residual, or left as floats with any epilogue.
Value with_any_ending(Case& c, Value x) {
  if (c.chance(0.3)) return with_random_epilogue(c, x);
  x = requantized(c, perhaps_clamped(c, x));
  if (c.chance()) return x;
  const Value other = requantized(c, c.strided_input(fixed_dims(x.shape())));
  return requantized(c, perhaps_clamped(c, c.chance() ? x + other : other + x));
}

Value exact_bias(Case& c, int64_t channels) {
  return whole_numbers(c, {channels}, DType::Float32, -64, 64) / 64;
}

int64_t random_rows(Case& c) { return c.between(1, c.one_of({1, 4, 7, 60})); }

}  // namespace

Values random_weight_only_matmul(Case& c) {
  const Value weight = random_matrix(c, false, c.chance());
  const Value y = matmul(c.strided_input({random_rows(c), weight.size(0).value()}), weight);
  return {with_random_epilogue(c, c.chance() ? y + c.weight({y.size(1).value()}) : y)};
}

Values random_weight_only_siblings(Case& c) {
  const Value x = c.input({random_rows(c), 192});
  const auto layer = [&] {
    const Dims shape = {c.between(16, 80), 192};
    return matmul(x, transposed_weight(
                         random_weight(c, shape, c.one_of({1, 3, 6, 6}), false, c.chance(0.7))));
  };
  return {layer(), layer(), layer()};
}

Values random_dynamic_int8_matmul(Case& c) {
  const Value weight = random_matrix(c, false, c.chance(0.8));
  const Value x = c.strided_input({random_rows(c), weight.size(0).value()});
  const prim::FakeQuantize op{c.between(0, 1), c.one_of({255, 255, 127}), 1e-7};
  const Value rounded = c.builder.add(op, {c.chance(0.2) ? abs(x) : x});
  const Value y =
      with_random_epilogue(c, matmul(rounded, weight) + c.weight({weight.size(1).value()}));
  return c.chance(0.2) ? Values{y, rounded} : Values{y};
}

Values random_int8_matmul(Case& c) {
  const Value weight = random_matrix(c, true, true);
  const int64_t rows = random_rows(c);
  Value y = matmul(requantized(c, c.strided_input({rows, weight.size(0).value()})), weight);
  if (c.chance()) y = y + exact_bias(c, y.size(1).value());
  return {with_any_ending(c, c.chance() ? reshape(y, {1, rows, y.size(1)}) : y)};
}

Values random_int8_convolution(Case& c) {
  const bool is_depthwise = c.chance(0.3);
  const int64_t groups = is_depthwise ? c.between(2, 150) : c.one_of({1, 1, 2, 3});
  const int64_t inputs = is_depthwise ? 1 : c.one_of<int64_t>({3, 8, 16, c.between(1, 30)});
  const int64_t outputs = groups * (is_depthwise ? 1 : c.between(1, 70));
  prim::Convolution op{std::vector<prim::Window>(c.one_of({1, 2, 2})), groups};
  Dims image = {c.between(1, 2), groups * inputs};
  Dims filter = {outputs, inputs};
  for (prim::Window& window : op.windows) {
    window = {c.between(1, 3), c.between(1, 2), c.one_of({1, 1, 3}), c.between(0, 3),
              c.between(0, 3)};
    image.push_back(window.span() + c.between(0, 7));
    filter.push_back(window.size);
  }
  const Value floats = c.strided_input(image);
  const bool is_quantized = c.chance(0.85);
  const Value y =
      c.builder.add(op, {is_quantized ? requantized(c, floats) : floats,
                         random_weight(c, filter, 1, true, c.chance(0.9)), exact_bias(c, outputs)});
  return {is_quantized ? with_any_ending(c, y) : with_random_epilogue(c, y)};
}

Values random_weight_only_convolution(Case& c) {
  const int64_t groups = c.one_of({1, 1, 2});
  const int64_t outputs = groups * c.between(1, 70);
  prim::Convolution op{std::vector<prim::Window>(c.one_of({1, 2, 2})), groups};
  Dims filter = {outputs, c.one_of<int64_t>({32, 64, c.between(9, 150)})};
  Dims image = {c.between(1, 2), groups * filter[1]};
  const bool is_pointwise = c.chance(0.3);
  for (prim::Window& window : op.windows) {
    window = {c.between(1, 3), c.between(1, 2), c.one_of({1, 1, 3}), c.between(0, 3),
              c.between(0, 3)};
    if (is_pointwise) window = {.stride = window.stride};
    image.push_back(window.span() + c.between(0, 7));
    filter.push_back(window.size);
  }
  return {with_random_epilogue(
      c, c.builder.add(op, {c.strided_input(image), random_weight(c, filter, 1, false, true),
                            c.weight({outputs})}))};
}

Values random_int8_pool_and_sum(Case& c) {
  const Dims shape = {1, c.between(1, 90), c.between(3, 12), c.between(3, 12)};
  const Value a = requantized(c, c.strided_input(shape));
  const Value total =
      requantized(c, clamp(a + requantized(c, c.strided_input(shape)), 0, kInfinity));
  const prim::Window window{3, c.between(1, 2), 1, 1, 1};
  const Value pooled =
      c.builder.add(prim::Pool{prim::Pool::Max, {window, window}, c.chance()}, {total});
  if (c.chance(0.3)) return {with_any_ending(c, pooled), a};
  const QuantTensors quant = quant_tensors_of(total);
  return {quantize(perhaps_clamped(c, pooled), quant, *total.operand(0).as<prim::Quantize>()), a};
}

Values random_conversions(Case& c) {
  const Dims blocks = {c.between(1, 3), c.between(1, 5)};
  const Value x = c.strided_input({blocks[0] * c.between(1, 3), blocks[1] * c.between(1, 9)});
  const QuantTensors quant{
      random_constant(c, blocks, DType::Float32, [&] { return std::exp2(-c.between(2, 6)); }),
      whole_numbers(c, blocks, DType::Float32, -9, 9)};
  const Value integers = quantize(x, quant, {c.one_of({DType::Int8, DType::Int32}), -100, 90});
  const Value bytes = cast(c.input({3, c.between(1, 9)}, DType::Int8) * 13, DType::UInt8);
  const Value given = c.strided_input({2, c.between(1, 40)}, DType::Int8);
  return {integers, dequantize(integers, quant),
          c.builder.add(prim::Unpack{c.one_of({2, 4}), c.chance()}, {bytes}),
          dequantize(given, per_tensor_quant(given, {0.5, 3}))};
}

Values random_quantized_lookup(Case& c) {
  const int64_t groups = c.between(1, 3);
  const Value table =
      random_weight(c, {c.between(10, 30), groups * c.between(1, 16)}, groups, false, c.chance());
  return {gather(table, 0, {abs(c.input({2, c.between(1, 5)}, DType::Int64))})};
}

}  // namespace taper::test
