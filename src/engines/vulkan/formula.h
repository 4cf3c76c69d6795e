// Elementwise nodes as the program that shaders/program.glsl describes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engines/vulkan/launch.h"

namespace taper::vulkan {

struct Formula {
  /// A value that comes from memory.
  struct Leaf {
    NodeId id;
    /// The node that reads it. For a convolution's bias, that is the convolution.
    NodeId user;
    /// Where in the result it starts, if it is in a part of a concatenation or inside padding.
    Dims start;
  };

  /// Holds at the positions [start, start + length) along one axis of the result.
  struct Range {
    int64_t axis;
    int64_t start;
    int64_t length;
  };

  /// The formula of nodes in order, whose last is the result. If the first is a matmul, a
  /// convolution or a pool, it is an epilogue. Nothing if it exceeds what a shader takes.
  static std::optional<Formula> of(const Graph& graph, std::span<const NodeId> nodes);
  /// The formula that copies words.
  static Formula copy();
  /// The epilogue that does nothing.
  static Formula unchanged();

  /// Sets all but the inputs and counters.
  void apply_to(Launch& launch) const;

  std::vector<int32_t> steps = {};
  std::vector<Leaf> leaves = {};
  std::vector<Range> ranges = {};
  std::vector<ivec4> literals = {};
  bool is_epilogue = false;
  bool has_int64 = false;

  std::optional<std::string> failure = {};
};

/// The leaves of an epilogue follow this many inputs of the kernel's own.
inline constexpr int64_t kFactors = 2;

/// The shape of the points at which a formula computes the node. A check covers its condition.
Dims points_of(const Graph& graph, NodeId id);
/// Whether a formula can hold the node.
bool is_pointwise(const Node& node);
/// Whether an epilogue can hold the node.
bool is_cheap(const Node& node);
/// Whether some values of the node's operands make the call fail.
bool can_fail(const Node& node);

}  // namespace taper::vulkan
