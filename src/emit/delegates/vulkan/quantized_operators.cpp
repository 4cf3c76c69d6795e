#include "emit/delegates/vulkan/quantized_operators.h"

#include <algorithm>
#include <cstring>

#include "base/integers.h"
#include "base/layout.h"
#include "emit/delegates/vulkan/images.h"
#include "graph/quantized_weights.h"

namespace taper::emit::vulkan {
namespace {

/// [channels, K]. A filter's K runs over its height, its width and then its inputs.
Tensor rows_of(const QuantizedWeight& weight, int64_t channel_axis) {
  const Tensor stored = weight.integers();
  const Dims order =
      stored.shape().size() == 4 ? Dims{0, 2, 3, 1} : Dims{channel_axis, 1 - channel_axis};
  return view_of(contiguous(view_of(stored, Layout::of(stored).permute(order))),
                 Layout::contiguous({weight.channels(), weight.k_size()}));
}

Tensor padded_rows(const Tensor& rows, const Dims& sizes) {
  const int64_t length = rows.shape()[1];
  if (length == sizes[1]) return rows;
  Tensor padded(DType::Int8, sizes);
  auto* to = static_cast<int8_t*>(padded.mutable_data());
  std::memset(to, 0, padded.byte_count());
  for (int64_t row = 0; row < rows.shape()[0]; ++row, to += padded.shape()[1])
    std::copy_n(static_cast<const int8_t*>(rows.data()) + (row * length), length, to);
  return padded;
}

Tensor packed_rows(const Tensor& rows, const Dims& sizes) {
  constexpr int kZeros = 0x88;
  Tensor packed(DType::UInt8, sizes);
  auto* to = static_cast<uint8_t*>(packed.mutable_data());
  std::memset(to, kZeros, packed.byte_count());
  const auto* from = static_cast<const int8_t*>(rows.data());
  for (int64_t k = 0; k < rows.element_count(); k += 2)
    *to++ = (from[k] + 8) | ((from[k + 1] + 8) << 4);
  return packed;
}

}  // namespace

std::optional<OperatorCall> quantized_linear(const Graph& graph, NodeId id, const Specs& specs) {
  const std::optional<QuantizedWeight> weight = QuantizedWeight::of_layer(graph, id);
  if (!weight || !weight->is_symmetric()) return std::nullopt;
  const Operand rows{graph[id].operands[0]};
  const auto part = [&](Weight::Form form) { return Weight{weight->id(), form, 1}; };
  const auto fills = [&](int64_t block) {
    return weight->channels() % block == 0 && weight->k_size() % block == 0;
  };
  if (weight->fits_in_nibbles()) {
    if (!fills(kNibbleBlock)) return std::nullopt;
    return OperatorCall{
        "et_vk.linear_q4gsw.default",
        Accepts::Buffer,
        {rows, part(Weight::Nibbles), part(Weight::ScalesByGroup), weight->group_size(), kNone}};
  }
  // It scales only its finished sums, which float16 may not hold.
  if (weight->groups() > 1 || !fills(kLanes) || specs.force_fp16) return std::nullopt;
  return OperatorCall{"et_vk.linear_q8csw.default",
                      Accepts::Buffer,
                      {rows, part(Weight::Integers), part(Weight::Scales), kNone}};
}

std::optional<OperatorCall> quantized_convolution(const Graph& graph, const Node& node,
                                                  const Specs& specs) {
  const auto* op = node.op.as<prim::Convolution>();
  const std::optional<QuantizedWeight> weight = QuantizedWeight::of(graph, node.operands[1], 0);
  // It has no shader for float16, and cannot be resized.
  if (op == nullptr || !weight || !weight->is_symmetric() || specs.force_fp16 ||
      !is_fixed(graph[node.operands[0]].type.shape) ||
      weight->channels() / op->groups % kLanes != 0)
    return std::nullopt;
  const auto is_even = [](const prim::Window& window) {
    return window.pad_before == window.pad_after;
  };
  // It copies every window into a matrix first.
  const Size pixels = node.type.shape[2] * node.type.shape[3];
  const TensorType windows{DType::Float32,
                           {pixels + kLanes, round_up(weight->k_size(), kLanes) * op->groups}};
  if (!std::ranges::all_of(op->windows, is_even) || !fits(windows, kBuffer, specs))
    return std::nullopt;
  const auto all = [&](int64_t prim::Window::* field) { return each(op->windows, field); };
  return OperatorCall{"et_vk.conv2d_q8csw.default",
                      Accepts::Image,
                      {Operand{node.operands[0]}, Weight{weight->id(), Weight::Integers},
                       Weight{weight->id(), Weight::Scales}, Weight{node.operands[2]},
                       all(&prim::Window::size), all(&prim::Window::stride),
                       all(&prim::Window::pad_before), all(&prim::Window::dilation), op->groups}};
}

Choice choose_quantized_lookup(const Graph& graph, NodeId id, const Specs& specs) {
  constexpr int64_t kThreadColumns = 32;
  const Node& node = graph[id];
  const QuantizedWeight table = QuantizedWeight::of(graph, node.operands[0], 0).value();
  if (!table.is_symmetric() || table.k_size() % kThreadColumns != 0 ||
      table.group_size() % kLanes != 0 || !table.fits_in_nibbles())
    return Refusal{"ExecuTorch's Vulkan runtime would hold this quantized table as floats"};
  if (node.type.rank() > kFourAxes)
    return Refusal{"ExecuTorch's quantized embedding takes at most four axes"};
  if (specs.skip_bool_tensors) return Refusal{"ExecuTorch's shader needs 8-bit storage"};
  constexpr bool kIsPackedAsLinear = true;
  return OperatorCall{"et_vk.embedding_q4gsw.default",
                      Accepts::Buffer,
                      {Weight{table.id(), Weight::Nibbles}, Weight{table.id(), Weight::ScalesByRow},
                       table.group_size(), Operand{node.operands[1]}, kIsPackedAsLinear}};
}

Tensor quantized_part(const Graph& graph, Weight weight) {
  const QuantizedWeight whole =
      QuantizedWeight::of(graph, weight.node, weight.channel_axis).value();
  const Dims sizes = quantized_sizes(graph, weight);
  if (weight.form == Weight::Integers)
    return padded_rows(rows_of(whole, weight.channel_axis), sizes);
  if (weight.form == Weight::Nibbles)
    return packed_rows(rows_of(whole, weight.channel_axis), sizes);
  const Tensor scales = whole.scales();
  return view_of(scales, weight.form == Weight::ScalesByGroup ? Layout::of(scales).permute({1, 0})
                                                              : Layout::contiguous(sizes));
}

Dims quantized_sizes(const Graph& graph, Weight weight) {
  const QuantizedWeight whole =
      QuantizedWeight::of(graph, weight.node, weight.channel_axis).value();
  switch (weight.form) {
    case Weight::Integers: return {whole.channels(), round_up(whole.k_size(), kLanes)};
    // A table is padded as a linear layer is, so that tied weights are stored once.
    case Weight::Nibbles: return {round_up(whole.channels(), kNibbleBlock), whole.k_size() / 2};
    case Weight::ScalesByGroup: return {whole.groups(), whole.channels()};
    case Weight::ScalesByRow: return {whole.channels(), whole.groups()};
    default: return {whole.channels()};
  }
}

}  // namespace taper::emit::vulkan
