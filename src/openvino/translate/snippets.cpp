#include "openvino/translate/snippets.h"

#include <algorithm>
#include <array>

namespace taper::openvino {
namespace {

/// The columns in a block of a snippet's GEMM, with AVX2 and with AVX-512.
constexpr std::array<int64_t, 2> kBlocks = {24, 64};

bool may_be_whole_blocks(const Size& width) {
  return !width.is_fixed() || std::ranges::any_of(kBlocks, [&](int64_t block) {
    return width.value() > block && width.value() % block == 0;
  });
}

/// Whether the node has a number for each row, which is not just one number.
bool is_per_row(const Node& node) {
  const Shape& shape = node.type.shape;
  return !shape.empty() && shape.back() == 1 && element_count(shape) != 1;
}

}  // namespace

/// Attention takes in the elementwise layers after it. If its result is several whole blocks wide,
/// they lose their place in any operand that has a number for each row.
bool may_break_snippets(const Graph& graph) {
  enum class Part : uint8_t { None, Weights, Result };
  std::vector<Part> parts(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op.is<prim::Softmax>()) {
      parts[id] = Part::Weights;
    } else if (node.op.is<prim::Attention>() ||
               (node.op.is<prim::MatMul>() && parts[node.operands[0]] == Part::Weights)) {
      if (may_be_whole_blocks(node.type.shape.back())) parts[id] = Part::Result;
    } else if (node.op.is_elementwise() || node.op.is<prim::Reshape>()) {
      for (const NodeId operand : node.operands) parts[id] = std::max(parts[id], parts[operand]);
      if (parts[id] == Part::Result &&
          std::ranges::any_of(node.operands, [&](NodeId each) { return is_per_row(graph[each]); }))
        return true;
    }
  }
  return false;
}

}  // namespace taper::openvino
