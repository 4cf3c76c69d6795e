// The quantized operators of ExecuTorch's Vulkan backend, with weights as its compiler packs them:
// rows, scales and biases may be padded. The sums of weights only serve its integer kernels.
#include "aten/rules/extensions/families.h"
#include "aten/rules/layer/convolution.h"
#include "base/check.h"
#include "graph/quant_params.h"

namespace taper::aten {
namespace {

using layer::MaybeValue;

constexpr prim::Quantize kToInt8{DType::Int8, INT8_MIN, INT8_MAX};

Value widened(Value x) { return cast(x, DType::Float32); }
Value unpadded(Value x, int64_t axis, const Size& length) { return slice(x, axis, 0, length); }

QuantTensors one_scale(Value x, double scale, int64_t zero_point) {
  return per_tensor_quant(x, {static_cast<float>(scale), static_cast<float>(zero_point)});
}

Value from_int8(Value x, double scale, int64_t zero_point) {
  return dequantize(x, one_scale(x, scale, zero_point));
}

Value to_int8(Value x, double scale, int64_t zero_point, const std::string& activation = "none") {
  if (activation != "none" && activation != "relu")
    unsupported("the activation '{}' is not supported", activation);
  return quantize(activation == "relu" ? layer::relu(x) : x, one_scale(x, scale, zero_point),
                  kToInt8);
}

Value symmetric_weight(Value integers, Value scales) {
  return dequantize(integers, {widened(scales), one_scale(integers, 1, 0).zero_point});
}

Value scaled_by_channel(Value integers, Value scales, int64_t axis = 0) {
  return symmetric_weight(
      integers, along_axis(unpadded(scales, 0, integers.size(axis)), axis, integers.rank()));
}

Value nibbles_of(Value bytes, bool high_first) {
  return bytes.builder().add(prim::Unpack{4, high_first}, {bytes});
}

MaybeValue bias_for(const Size& channels, MaybeValue bias) {
  return bias ? MaybeValue(widened(unpadded(*bias, 0, channels))) : std::nullopt;
}

// Linear layers

Value dense(Value x, Value weight, MaybeValue bias) {
  return cast(layer::linear(widened(x), weight, bias_for(weight.size(0), bias)), x.dtype());
}

Value linear_of_bytes(Value x, Value integers, Value scales, MaybeValue bias) {
  return dense(x, scaled_by_channel(unpadded(integers, 1, x.size(-1)), scales), bias);
}

/// The scales are [groups, channels].
Value linear_of_groups(Value x, Value bytes, Value scales, int64_t /*group*/, MaybeValue bias) {
  const Value integers = unpadded(nibbles_of(bytes, false), 1, x.size(-1));
  return dense(x, symmetric_weight(integers, unpadded(transpose(scales, 0, 1), 0, bytes.size(0))),
               bias);
}

Value dynamic_linear(Value x, Value row_scales, Value row_zero_points, Value bytes, Value /*sums*/,
                     Value scales, int64_t group, MaybeValue bias) {
  require(x.rank() > 0, "a tensor of rank 0 has no rows");
  Shape rows = x.shape();
  rows.back() = 1;
  const QuantTensors quant{reshape(widened(row_scales), rows),
                           reshape(widened(row_zero_points), rows)};
  const Value rounded = dequantize(quantize(widened(x), quant, kToInt8), quant);
  return cast(linear_of_groups(rounded, bytes, scales, group, bias), x.dtype());
}

/// Its input may be quantized already.
Value static_linear(Value x, double scale, int64_t zero_point, Value integers, Value /*sums*/,
                    Value scales, MaybeValue bias) {
  if (x.dtype() != DType::Int8) x = to_int8(widened(x), scale, zero_point);
  return linear_of_bytes(from_int8(x, scale, zero_point), integers, scales, bias);
}

// Convolutions

/// A filter as [outputs, inputs of a group, height, width]. It is stored as [outputs, K] with the
/// inputs innermost, or if it is depthwise as [height, width, outputs].
Value filter_for(Value x, Value stored, const Dims& kernel, int64_t groups) {
  require(kernel.size() == 2 && kernel[0] > 0 && kernel[1] > 0 && groups > 0,
          "its kernel size or its groups are not valid");
  if (stored.rank() == 3) return unsqueeze(move_axis(stored, 2, 0), 1);
  const Shape window = {kernel[0], kernel[1], floor_div(x.size(-3), groups)};
  return move_axis(unflatten(unpadded(stored, 1, element_count(window)), 1, window), 3, 1);
}

Value convolution_of_bytes(Value x, Value integers, Value scales, MaybeValue bias,
                           const Dims& kernel, const Dims& stride, const Dims& padding,
                           const Dims& dilation, int64_t groups) {
  const Value filter = scaled_by_channel(filter_for(x, integers, kernel, groups), scales);
  return layer::convolution(widened(x), filter, bias_for(filter.size(0), bias), stride, padding,
                            dilation, false, {0, 0}, groups);
}

Value static_convolution(Value x, double scale, int64_t zero_point, Value integers, Value /*sums*/,
                         Value scales, double out_scale, int64_t out_zero_point, MaybeValue bias,
                         const Dims& kernel, const Dims& stride, const Dims& padding,
                         const Dims& dilation, int64_t groups, const std::string& activation) {
  return to_int8(convolution_of_bytes(from_int8(x, scale, zero_point), integers, scales, bias,
                                      kernel, stride, padding, dilation, groups),
                 out_scale, out_zero_point, activation);
}

Value static_transposed_convolution(Value x, double scale, int64_t zero_point, Value integers,
                                    Value /*sums*/, Value scales, double out_scale,
                                    int64_t out_zero_point, MaybeValue bias, const Dims& kernel,
                                    const Dims& stride, const Dims& padding,
                                    const Dims& output_padding, const Dims& dilation,
                                    int64_t groups, const std::string& activation) {
  const Value by_output = filter_for(x, integers, kernel, groups);
  const Size& outputs = by_output.size(0);
  const Value grouped = unflatten(by_output, 0, {groups, floor_div(outputs, groups)});
  const Value filter = scaled_by_channel(flatten(transpose(grouped, 1, 2), 0, 1), scales, 1);
  return to_int8(
      layer::convolution(from_int8(x, scale, zero_point), filter, bias_for(outputs, bias), stride,
                         padding, dilation, true, output_padding, groups),
      out_scale, out_zero_point, activation);
}

// The rest

Value static_pixel_shuffle(Value x, double scale, int64_t zero_point, double inverse_out_scale,
                           int64_t out_zero_point, int64_t factor) {
  const std::array<Argument, 2> arguments = {{{from_int8(x, scale, zero_point)}, {Size(factor)}}};
  return to_int8((*rule_table().find("pixel_shuffle"))(x.builder(), arguments)[0],
                 1 / inverse_out_scale, out_zero_point);
}

Value embedding_of_groups(Value bytes, Value scales, int64_t /*group*/, Value indices,
                          bool is_packed_as_linear) {
  const Value integers = nibbles_of(unpadded(bytes, 0, scales.size(0)), !is_packed_as_linear);
  const Value table =
      symmetric_weight(integers, scales.rank() == 1 ? unsqueeze(scales, 1) : scales);
  return gather(table, 0, {cast(indices, DType::Int64)});
}

}  // namespace

void add_quantized_vulkan_rules(Rules& rules) {
  rules.add("et_vk::linear_q8csw", linear_of_bytes);
  rules.add("et_vk::linear_qcs4w", [](Value x, Value bytes, Value scales) {
    return linear_of_bytes(x, nibbles_of(bytes, true), scales, {});
  });
  rules.add("et_vk::linear_q4gsw", linear_of_groups);
  rules.add("et_vk::linear_dq8ca_q4gsw", dynamic_linear);
  rules.add("et_vk::linear_q8ta_q8csw", static_linear);
  rules.add(
      "et_vk::q8ta_linear et_vk::q8ta_linear_gemv",
      [](Value x, double scale, int64_t zero_point, Value integers, Value sums, Value scales,
         double out_scale, int64_t out_zero_point, MaybeValue bias, const std::string& activation) {
        return to_int8(static_linear(x, scale, zero_point, integers, sums, scales, bias), out_scale,
                       out_zero_point, activation);
      });

  rules.add("et_vk::conv2d_q8csw", convolution_of_bytes);
  rules.add("et_vk::q8ta_conv2d et_vk::q8ta_conv2d_dw et_vk::q8ta_conv2d_pw", static_convolution);
  rules.add("et_vk::q8ta_conv2d_transposed", static_transposed_convolution);

  rules.add("et_vk::q8ta_add", [](Value a, Value b, double a_scale, int64_t a_zero_point,
                                  double b_scale, int64_t b_zero_point, double out_scale,
                                  int64_t out_zero_point, double alpha) {
    return to_int8(
        from_int8(a, a_scale, a_zero_point) + (from_int8(b, b_scale, b_zero_point) * alpha),
        out_scale, out_zero_point);
  });
  rules.add("et_vk::q8ta_relu", [](Value x, double scale, int64_t zero_point, double out_scale,
                                   int64_t out_zero_point) {
    return to_int8(from_int8(x, scale, zero_point), out_scale, out_zero_point, "relu");
  });
  rules.add("et_vk::q8ta_pixel_shuffle", static_pixel_shuffle);
  rules.add("et_vk::embedding_q4gsw", embedding_of_groups);
}

}  // namespace taper::aten
