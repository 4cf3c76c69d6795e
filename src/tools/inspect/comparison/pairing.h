// The pieces that two graphs are cut into, and which of them belong together.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/inspect/comparison/disjoint_sets.h"
#include "tools/inspect/comparison/side.h"

namespace taper::comparison {

using PieceId = int64_t;

/// What one graph has of one call in the model.
struct Piece {
  size_t side;
  Index node;  ///< The first that does its work, or some of it.
  const Origin* origin = nullptr;
  /// Nodes of other pieces, into which the compiler has fused it.
  std::vector<Index> hosts = {};
  bool is_paired = false;
  /// It stands with others for calls that cannot be told apart.
  bool is_pooled = false;
};

/// What to do if one side has more pieces with a key than the other.
enum class IfUneven : uint8_t { Skip, PairFirst, Pool };

struct Pairing {
  /// Pieces with an empty key are left out.
  using Key = std::function<std::string(const Piece&)>;

  explicit Pairing(const Both<Side>& sides);

  PieceId add(Piece piece);
  /// Of the pieces that are not yet paired, pairs those with the same key in their order.
  void pair_in_order(const Key& key, IfUneven if_uneven);
  /// Likewise, but joins all with the same key, if both sides have any.
  void pool(const Key& key);

  std::vector<Piece> pieces;
  DisjointSets layers;  ///< Of pieces.
  /// The piece of each node, or -1.
  Both<std::vector<PieceId>> owners;
};

/// Whether nearly all that the graph computes says where in the model it comes from.
bool has_names(const Side& side);

/// By module, source line and operator of origin.
Pairing pair_by_name(const Both<Side>& sides);
/// Pairs the heavy operators by their shapes and order. Each takes the light ones that follow it.
Pairing pair_by_shape(const Both<Side>& sides);
/// For two listings of one program.
Pairing pair_by_node(const Both<Side>& sides);

}  // namespace taper::comparison
