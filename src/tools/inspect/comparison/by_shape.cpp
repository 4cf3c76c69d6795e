// Pairs the nodes of graphs that do not say where they come from.
#include <fmt/core.h>

#include <algorithm>

#include "base/layout.h"
#include "tools/inspect/comparison/pairing.h"

namespace taper::comparison {
namespace {

/// Numbers of elements, which neither a layout nor a data type changes.
struct Signature {
  std::string kind;
  int64_t input = 0;
  int64_t weights = 0;
  int64_t output = 0;
};

Signature signature_of(const Side& side, Index node) {
  Signature signature;
  for (const auto& [from, result] : side[node].operands) {
    if (result >= std::ssize(side[from].results)) continue;
    const int64_t elements = product(side[from].results[result].largest);
    if (side.is_constant[from]) {
      signature.weights = std::max(signature.weights, elements);
    } else if (signature.input == 0) {
      signature.input = elements;
    }
  }
  if (!side[node].results.empty()) signature.output = product(side[node].results[0].largest);
  const bool is_weighted = side.roles[node] == Role::Product && signature.weights > 1;
  signature.kind = side.is_heavy(node)
                       ? fmt::format("{} {}", static_cast<int>(side.roles[node]), is_weighted)
                       : std::string(plain_name(side[node].op));
  return signature;
}

/// Makes a piece of each node that `is_anchor` picks.
Pairing anchors_of(const Both<Side>& sides, const auto& is_anchor) {
  Pairing pairing(sides);
  for (const size_t side : kSides) {
    for (Index node = 0; node < sides[side].size(); ++node) {
      if (is_anchor(sides[side], node)) pairing.owners[side][node] = pairing.add({side, node});
    }
  }
  return pairing;
}

bool is_work(const Side& side, Index node) {
  return side.computes(node) && !side.is_constant[node];
}

/// Gives each light node to the last anchor that it depends on.
void add_followers(Pairing& pairing, const Side& graph, size_t side) {
  // Both sides must agree on which is the last, though they may run parallel branches in any order.
  const auto is_later = [&](PieceId a, PieceId b) {
    const bool are_shared = pairing.pieces[a].is_paired && pairing.pieces[b].is_paired;
    return are_shared ? pairing.layers.find(a) > pairing.layers.find(b) : a > b;
  };
  std::vector<PieceId>& owners = pairing.owners[side];
  std::vector<PieceId> latest = owners;
  for (Index node = 0; node < graph.size(); ++node) {
    if (owners[node] >= 0) continue;
    for (const listing::Edge& operand : graph[node].operands) {
      const PieceId anchor = latest[operand.node];
      if (anchor >= 0 && (latest[node] < 0 || is_later(anchor, latest[node])))
        latest[node] = anchor;
    }
    if (is_work(graph, node)) owners[node] = latest[node];
  }
}

/// An attention may be one node on one side, and two products on the other. So a heavy node without
/// weights or a partner is taken for a light one.
void drop_lone_anchors(Pairing& pairing, const Both<Side>& sides) {
  for (const Piece& piece : pairing.pieces) {
    const Side& side = sides[piece.side];
    if (piece.is_paired || !side.is_heavy(piece.node)) continue;
    if (side.roles[piece.node] == Role::Attention || signature_of(side, piece.node).weights <= 1)
      pairing.owners[piece.side][piece.node] = -1;
  }
}

}  // namespace

Pairing pair_by_shape(const Both<Side>& sides) {
  bool has_heavy = false;
  for (const Side& side : sides) {
    for (Index node = 0; node < side.size(); ++node) has_heavy |= side.is_heavy(node);
  }
  Pairing pairing = anchors_of(sides, [&](const Side& side, Index node) {
    const bool is_opaque = side[node].kind == listing::Node::Delegate && side.computes(node);
    return has_heavy ? side.is_heavy(node) || is_opaque : is_work(side, node);
  });

  // A file without lines may still name the modules of its weights.
  pairing.pair_in_order(
      [&](const Piece& piece) {
        const Side& side = sides[piece.side];
        const std::string& module = side.graph.modules[piece.node];
        const Signature own = signature_of(side, piece.node);
        return module.empty() ? "" : fmt::format("{} {} {}", own.kind, own.output, module);
      },
      IfUneven::Skip);
  // Packing changes the count of the weights, and another batch size those of the rest.
  for (const IfUneven if_uneven : {IfUneven::Skip, IfUneven::PairFirst}) {
    for (const char* parts : {"{0} {1} {2} {3}", "{0} {1} {3}", "{0} {2}"}) {
      const auto key = [&](const Piece& piece) {
        const auto [kind, input, weights, output] = signature_of(sides[piece.side], piece.node);
        return fmt::format(fmt::runtime(parts), kind, input, weights, output);
      };
      pairing.pair_in_order(key, if_uneven);
    }
  }
  drop_lone_anchors(pairing, sides);
  for (const size_t side : kSides) add_followers(pairing, sides[side], side);
  return pairing;
}

Pairing pair_by_node(const Both<Side>& sides) {
  Pairing pairing = anchors_of(sides, is_work);
  pairing.pair_in_order([&](const Piece& piece) { return sides[piece.side][piece.node].name; },
                        IfUneven::Skip);
  return pairing;
}

}  // namespace taper::comparison
