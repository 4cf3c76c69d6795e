#include "engines/cpu/rotation.h"

#include <algorithm>
#include <array>

namespace taper::cpu {
namespace {

using prim::Binary;
using Pair = std::array<NodeId, 2>;

/// Walks back from a result, and notes the nodes that it passes.
class Matcher {
 public:
  Matcher(const Graph& graph, std::span<const int64_t> uses, NodeId result)
      : graph_(graph), uses_(uses), result_(result) {}

  /// x * cos + concat(-x[half:], x[:half]) * sin, as in Hugging Face's models.
  std::optional<FoundRotation> rotate_half() && {
    const std::optional<Pair> terms = take(result_, Binary{Binary::Add});
    const auto straight = terms ? take((*terms)[0], Binary{Binary::Mul}) : std::nullopt;
    const auto crossed = terms ? take((*terms)[1], Binary{Binary::Mul}) : std::nullopt;
    if (!straight || !crossed) return std::nullopt;
    const auto [x, cos] = *straight;
    const auto halves = take((*crossed)[0], prim::Concat{3});
    const auto negated = halves ? take((*halves)[0], prim::Unary{prim::Unary::Neg}) : std::nullopt;
    if (!halves || !negated || graph_[x].type != graph_[result_].type) return std::nullopt;
    const Rotation found{(*halves)[1], (*negated)[0], cos, (*crossed)[1], false};
    const Size half = graph_[found.a].type.shape[3];
    const auto is_half = [&, whole = x](NodeId id, const Size& start) {
      return graph_[id].op == prim::Slice{3, start, half, 1} && graph_[id].operands[0] == whole;
    };
    if (!is_half(found.a, 0) || !is_half(found.b, half) || graph_[x].type.shape[3] != half * 2)
      return std::nullopt;
    return finish(found, half * 2);
  }

  /// concat or stack(a * cos - b * sin, a * sin + b * cos), as in Meta's and ExecuTorch's.
  std::optional<FoundRotation> rotate_pairs() && {
    const int64_t rank = graph_[result_].type.rank();
    std::optional<Pair> parts = take(result_, prim::Concat{rank - 1});
    if (!parts || (rank != 4 && rank != 5)) return std::nullopt;
    for (NodeId& part : std::span(*parts).first(rank == 5 ? 2 : 0)) {
      Shape shape = graph_[part].type.shape;
      const std::optional<Pair> stacked = take(part, prim::Reshape{shape});
      shape.pop_back();
      if (!stacked || graph_[(*stacked)[0]].type.shape != shape) return std::nullopt;
      part = (*stacked)[0];
    }
    const auto first = products((*parts)[0], Binary::Sub);
    const auto second = products((*parts)[1], Binary::Add);
    if (!first || !second) return std::nullopt;
    const Rotation found{(*first)[0][0], (*first)[1][0], (*first)[0][1], (*first)[1][1], rank == 5};
    const std::array<Pair, 2> expected = {{{found.a, found.sin}, {found.b, found.cos}}};
    if (!std::ranges::is_permutation(*second, expected) ||
        graph_[found.a].type != graph_[(*parts)[0]].type)
      return std::nullopt;
    return finish(found, graph_[found.a].type.shape[3]);
  }

 private:
  /// The node's first and last operands, if it has this primitive and no other user.
  std::optional<Pair> take(NodeId id, const Primitive& op) {
    const Node& node = graph_[id];
    if (node.op != op || node.is_constant || node.operands.size() > 2 ||
        (id != result_ && uses_[id] != 1))
      return std::nullopt;
    nodes_.push_back(id);
    return Pair{node.operands.front(), node.operands.back()};
  }

  std::optional<std::array<Pair, 2>> products(NodeId id, Binary::Kind kind) {
    const std::optional<Pair> terms = take(id, Binary{kind});
    const auto left = terms ? take((*terms)[0], Binary{Binary::Mul}) : std::nullopt;
    const auto right = terms ? take((*terms)[1], Binary{Binary::Mul}) : std::nullopt;
    return left && right ? std::optional(std::array{*left, *right}) : std::nullopt;
  }

  /// The tables must have `length` along their last axis.
  std::optional<FoundRotation> finish(const Rotation& found, const Size& length) {
    const TensorType& type = graph_[found.a].type;
    const auto suits = [&](NodeId table) {
      const Shape& shape = graph_[table].type.shape;
      return shape[3] == length &&
             std::equal(shape.begin(), shape.end() - 1, type.shape.begin(),
                        [](const Size& own, const Size& full) { return own == 1 || own == full; });
    };
    if (graph_[found.b].type != type || !suits(found.cos) || !suits(found.sin)) return std::nullopt;
    std::ranges::sort(nodes_);
    return FoundRotation{found, std::move(nodes_)};
  }

  const Graph& graph_;
  std::span<const int64_t> uses_;
  NodeId result_;
  std::vector<NodeId> nodes_;
};

}  // namespace

std::optional<FoundRotation> rotation_ending_in(const Graph& graph, std::span<const int64_t> uses,
                                                NodeId id) {
  const Node& node = graph[id];
  if (node.type.dtype != DType::Float32 || node.type.rank() < 4) return std::nullopt;
  if (node.op.is<prim::Concat>()) return Matcher(graph, uses, id).rotate_pairs();
  return node.type.rank() == 4 ? Matcher(graph, uses, id).rotate_half() : std::nullopt;
}

}  // namespace taper::cpu
