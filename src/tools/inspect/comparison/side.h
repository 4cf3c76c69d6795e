// One of the two graphs that are compared, and what matching needs to know of its nodes.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "tools/inspect/inspection.h"

namespace taper::comparison {

using inspect::InspectedGraph;
using listing::Index;

/// One for the baseline, and one for what is compared with it.
template <typename T>
using Both = std::array<T, 2>;
inline constexpr size_t kBefore = 0;
inline constexpr size_t kAfter = 1;
inline constexpr Both<size_t> kSides = {kBefore, kAfter};

/// What an operator does, however it is spelled. Lightest first.
enum class Role : uint8_t {
  /// Not an operator, or one that only holds others.
  None,
  /// It changes the layout or the format of values. Compilers add, move and drop these freely.
  Glue,
  Light,
  Lookup,
  Attention,
  /// A convolution or a matmul. They are one role, since either may be compiled to the other.
  Product,
};

/// "add" for "aten::add.out" and "aten.add_.Tensor".
std::string_view plain_name(std::string_view op);
Role role_of(std::string_view op);

struct Side {
  explicit Side(const InspectedGraph& inspected);

  Index size() const { return std::ssize(graph.graph.nodes); }
  const listing::Node& operator[](Index node) const { return graph.graph.nodes[node]; }

  /// Whether the node is an operator that does more than glue.
  bool computes(Index node) const { return roles[node] > Role::Glue; }
  /// Whether it is one of the operators that outlast any compiler.
  bool is_heavy(Index node) const { return roles[node] > Role::Light && !is_constant[node]; }
  /// Its first origin that says where in the model it is, or null.
  const Origin* origin_of(Index node) const;

  const InspectedGraph& graph;
  std::vector<Role> roles;
  /// Whether a node is a constant, or is computed from nothing else.
  std::vector<bool> is_constant;
};

inline bool is_placed(const Origin& origin) { return origin.line > 0 || !origin.module.empty(); }

}  // namespace taper::comparison
