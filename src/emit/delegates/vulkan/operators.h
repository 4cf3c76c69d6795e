// Which of ExecuTorch's Vulkan operators computes a node, or why none does. Only operators that
// give PyTorch's answer are used, and only where they give it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "emit/delegates/vulkan/layouts.h"

namespace taper::emit::vulkan {

/// A tensor on the GPU, in the call's layout.
struct Operand {
  NodeId node;
};

struct OperandList {
  std::vector<NodeId> nodes;
};

/// A constant that the operator packs for itself.
struct Weight {
  NodeId node;
  /// Matrix: [..., K, N] is stored as [N, K]. Vector: all axes are merged.
  /// Unrepeated: with `unrepeated_sizes`.
  /// The rest are parts of a `QuantizedWeight`. Integers: [N, K]. Nibbles: [N, K / 2].
  /// Scales: [N]. ScalesByGroup: [groups, N]. ScalesByRow: [N, groups].
  enum Form : uint8_t {
    AsItIs,
    Matrix,
    Vector,
    Unrepeated,
    Integers,
    Nibbles,
    Scales,
    ScalesByGroup,
    ScalesByRow,
  } form = AsItIs;
  int64_t channel_axis = 0;

  bool is_quantized() const { return form >= Integers; }

  auto operator<=>(const Weight&) const = default;
};

using Argument = std::variant<std::monostate, bool, int64_t, double, std::string, Size, Shape,
                              Operand, OperandList, Weight>;

struct OperatorCall {
  std::string op;
  Accepts accepts;
  std::vector<Argument> arguments;
  /// Further results, which the operator insists on writing.
  std::vector<TensorType> discarded = {};
  /// An operand that the call computes on the way.
  std::optional<NodeId> absorbed = {};

  /// The arguments that are tensors on the GPU.
  std::vector<NodeId> operands() const;
};

struct Refusal {
  std::string reason;
};

using Choice = std::variant<OperatorCall, Refusal>;

inline constexpr std::monostate kNone;
/// Some of ExecuTorch's shaders index only four axes, even in a buffer.
inline constexpr int64_t kFourAxes = 4;

/// The choice does not depend on whether the GPU can hold the tensors.
Choice choose_operator(const Graph& graph, NodeId id, const Specs& specs);
/// The same for a convolution, pool or resize.
Choice choose_image_operator(const Graph& graph, const Node& node, const Specs& specs);

/// The call for a node that has one. It absorbs an operand where one operator does both, and where
/// `is_private` says that nothing else needs that operand.
OperatorCall fused_call(const Graph& graph, NodeId id, const Specs& specs,
                        const std::function<bool(NodeId)>& is_private);

/// Whether the node multiplies by one constant matrix.
bool is_linear(const Graph& graph, NodeId id);

}  // namespace taper::emit::vulkan
