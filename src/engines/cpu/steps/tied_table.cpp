#include "engines/cpu/steps/tied_table.h"

#include <utility>

#include "engines/cpu/kernels/dynamic_int8.h"

namespace taper::cpu {

std::shared_ptr<const TiedTable> TiedTable::of(Planner& planner, NodeId gather) {
  const Node& node = planner.graph()[gather];
  const auto* table = planner.graph()[node.operands[0]].op.as<prim::Constant>();
  if (table == nullptr || node.op.as<prim::Gather>()->axis != 0 || node.operands.size() != 2 ||
      table->tensor.shape().size() != 2 || !table->tensor.is_contiguous())
    return nullptr;
  return planner.tables().emplace_back(std::make_shared<TiedTable>(table->tensor));
}

void TiedTable::offer(Planner& planner, NodeId weight, const PackedMatrices& packed) {
  const Graph& graph = planner.graph();
  const WeightFormat& format = packed.format;
  if (planner.tables().empty() || !graph[weight].is_constant || graph[weight].type.rank() != 2)
    return;
  const bool is_quantized = graph[weight].op.is<prim::Dequantize>();
  const bool is_plain = is_quantized ? format.has_column_scales || format.groups == 1
                                     : packed.kernel->prepare == nullptr;
  NodeId id = is_quantized ? graph[weight].operands[0] : weight;
  bool is_transposed = false;
  for (bool is_cast = is_quantized;; id = graph[id].operands[0]) {
    if (graph[id].op.is<prim::Permute>()) {
      is_transposed = !is_transposed;
    } else if (!graph[id].op.is<prim::Cast>() || std::exchange(is_cast, true)) {
      break;
    }
  }
  const auto* stored = graph[id].op.as<prim::Constant>();
  if (stored == nullptr || !is_plain) return;
  const Tensor& matrix = stored->tensor;
  // Only a weight that is widened as it is multiplied keeps the table's own bits.
  if (8 * element_size(matrix.dtype()) != format.bits || is_integer(matrix.dtype()) != is_quantized)
    return;
  const Layout rows = is_transposed ? Layout::of(matrix) : Layout::of(matrix).permute({1, 0});
  for (const std::shared_ptr<TiedTable>& table : planner.tables()) {
    const Tensor& own = table->stored_;
    if (own.data() == matrix.data() && own.dtype() == matrix.dtype() && rows.is_contiguous() &&
        Layout::of(own).shape == rows.shape)
      table->packed_ = packed;
  }
}

void TiedTable::copy(int64_t row, Interval elements, std::byte* to) const {
  const PackedMatrices& packed = packed_.value();
  const WeightFormat& format = packed.format;
  const int64_t panel = packed.panels.holding(row);
  const int64_t width = packed.panels.width(panel);
  const int64_t size = format.bits / 8;
  // A lane is a word of four bytes, or else one float.
  const int64_t lane_bytes = size == 1 ? 4 : size;
  const std::byte* const first = static_cast<const std::byte*>(packed.address.constant) +
                                 packed.panel_offset(panel) +
                                 ((format.leading_bytes() + format.header_bytes()) * width) +
                                 ((row - packed.panels.columns(panel).begin) * lane_bytes);
  const auto offset = static_cast<std::byte>(format.has_column_scales ? kDynamicWeightOffset : 0);
  for (int64_t at = elements.begin * size; at < elements.end * size; ++at) {
    const int64_t within = at & (lane_bytes - 1);
    *to++ = first[((at - within) * width) + within] ^ offset;
  }
}

}  // namespace taper::cpu
