#include "openvino/translate/quantized_weights.h"

#include <bit>

#include "base/layout.h"
#include "graph/quantized_weights.h"

namespace taper::openvino {
namespace {

/// The CPU plugin's matmuls give wrong results for some other sizes of group, such as 6 and 48.
bool has_kernel_for(const QuantizedWeight& weight) {
  return weight.groups() == 1 || std::has_single_bit<uint64_t>(weight.group_size());
}

Tensor reshaped(const Tensor& tensor, const Dims& shape) {
  return view_of(contiguous(tensor), Layout::contiguous(shape));
}

/// Two's complement, with the first of each pair in the low bits.
Tensor as_int4(const Tensor& integers) {
  Tensor packed(DType::UInt8, {integers.element_count() / 2});
  const auto* pair = static_cast<const uint8_t*>(integers.data());
  for (uint8_t& byte :
       std::span(static_cast<uint8_t*>(packed.mutable_data()), packed.element_count())) {
    byte = (pair[0] & 15) | (pair[1] << 4);
    pair += 2;
  }
  return packed;
}

/// A copy that OpenVINO cannot fold, since only its plugins can compute a `Roll`. The CPU plugin
/// still sees that what follows from it is constant.
Port unfoldable(const Site& site, Port integers) {
  if (!site.target.is_cpu()) return integers;
  const Port zero = site.network.integers({0});
  return site.add({"Roll", 7}, {integers, zero, zero});
}

/// `blocks` is the shape in which the scales broadcast to the integers.
Port scaled(const Site& site, const QuantizedWeight& weight, Port integers, const Dims& blocks) {
  const auto parameter = [&](Tensor (QuantizedWeight::*get)() const) {
    return site.network.constant(DType::Float32, blocks,
                                 [=] { return reshaped((weight.*get)(), blocks); });
  };
  Port values = site.convert(integers, DType::Float32);
  if (!weight.is_symmetric())
    values = site.pair("Subtract", values, parameter(&QuantizedWeight::zero_points));
  return site.pair("Multiply", values, parameter(&QuantizedWeight::scales));
}

/// `order` puts the matrix's channels first.
Port dequantized_rows(const Site& site, const QuantizedWeight& weight, const Dims& order,
                      bool is_for_kernel) {
  Dims shape = {weight.channels(), weight.groups(), weight.group_size()};
  if (weight.groups() == 1) shape.erase(shape.begin() + 1);
  const auto produce = [=] {
    const Tensor stored = weight.integers();
    return reshaped(view_of(stored, Layout::of(stored).permute(order)), shape);
  };
  Port integers = is_for_kernel && weight.group_size() % 2 == 0 && weight.fits_in_nibbles()
                      ? site.network.int4_constant(shape, [=] { return as_int4(produce()); })
                      : site.network.constant(DType::Int8, shape, produce);
  if (!is_for_kernel) integers = unfoldable(site, integers);
  shape.back() = 1;
  const Port rows = scaled(site, weight, integers, shape);
  return weight.groups() == 1 ? rows : site.reshape(rows, {weight.channels(), weight.k_size()});
}

}  // namespace

std::optional<Port> quantized_rows(const Site& matmul) {
  const auto weight = QuantizedWeight::of(matmul.graph, matmul.node.operands[1], 1);
  if (!weight || matmul.node.type.rank() != 2) return std::nullopt;
  return dequantized_rows(matmul, *weight, {1, 0}, has_kernel_for(*weight));
}

std::optional<Port> quantized_constant(const Site& constant, NodeId id) {
  const Dims shape = fixed_dims(constant.node.type.shape);
  // A transposed convolution's filter has its channels second.
  for (const int64_t axis : {0, 1}) {
    const auto weight = QuantizedWeight::of(constant.graph, id, axis);
    if (!weight || weight->groups() > 1) continue;
    Dims blocks(shape.size(), 1);
    blocks[axis] = weight->channels();
    const Port integers = constant.network.constant(
        DType::Int8, shape, [weight = *weight] { return weight.integers(); });
    return scaled(constant, *weight, unfoldable(constant, integers), blocks);
  }
  const auto table = QuantizedWeight::of(constant.graph, id, 0);
  if (!table || table->group_size() == 1) return std::nullopt;
  return dequantized_rows(constant, *table, {0, 1}, false);
}

}  // namespace taper::openvino
