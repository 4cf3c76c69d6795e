#include "tools/inspect/comparison/matching.h"

#include <algorithm>
#include <map>
#include <set>

#include "tools/inspect/comparison/pairing.h"

namespace taper::comparison {
namespace {

/// Whether half of either side's heavy nodes are paired, or of all its nodes if none is heavy.
bool is_related(const Pairing& pairing, const Both<Side>& sides) {
  return std::ranges::any_of(kSides, [&](size_t side) {
    std::map<bool, std::pair<int64_t, int64_t>> counts;  // By whether they are heavy.
    for (Index node = 0; node < sides[side].size(); ++node) {
      const PieceId owner = pairing.owners[side][node];
      if (owner < 0 || !sides[side].computes(node)) continue;
      auto& [paired, all] = counts[sides[side].is_heavy(node)];
      paired += pairing.pieces[owner].is_paired ? 1 : 0;
      ++all;
    }
    if (counts.empty()) return pairing.pieces.empty();
    const auto [paired, all] = counts.rbegin()->second;
    return 2 * paired >= all;
  });
}

/// Gives the nodes that are no layer of their own to their first reader, or else to what they read.
/// Those are glue, and work on constants that the other side has done ahead of time.
void adopt_strays(Pairing& pairing, const Side& graph, size_t side) {
  std::vector<PieceId>& owners = pairing.owners[side];
  for (Index node = graph.size() - 1; node >= 0; --node) {
    if (graph.roles[node] == Role::None) continue;
    if (owners[node] >= 0 && (pairing.pieces[owners[node]].is_paired || !graph.is_constant[node]))
      continue;
    const std::vector<Index>& readers = graph.graph.consumers[node];
    const auto reader = std::ranges::find_if(readers, [&](Index k) { return owners[k] >= 0; });
    if (reader != readers.end()) owners[node] = owners[*reader];
  }
  for (Index node = 0; node < graph.size(); ++node) {
    if (graph.roles[node] == Role::None) continue;
    for (const listing::Edge& operand : graph[node].operands) {
      if (owners[node] < 0) owners[node] = owners[operand.node];
    }
  }
}

/// A layer that one side has fused into others has no time of its own there. These are the pairs of
/// layers to join, so that this does not look like a gain in one and a loss in another.
std::vector<std::pair<PieceId, PieceId>> fusions_of(Pairing& pairing, const Side& graph,
                                                    size_t side) {
  const std::vector<PieceId>& owners = pairing.owners[side];
  std::map<PieceId, std::set<PieceId>> hosts;
  std::set<PieceId> running_alone;
  std::set<PieceId> pooled;
  const auto add_host = [&](PieceId layer, Index host) {
    if (owners[host] >= 0 && pairing.layers.find(owners[host]) != layer)
      hosts[layer].insert(pairing.layers.find(owners[host]));
  };
  for (PieceId id = 0; id < std::ssize(pairing.pieces); ++id) {
    const Piece& piece = pairing.pieces[id];
    if (piece.is_pooled) pooled.insert(pairing.layers.find(id));
    if (piece.side != side) continue;
    for (const Index host : piece.hosts) add_host(pairing.layers.find(id), host);
  }
  // A heavy node speaks for its layer. Its light ones, such as a mask, may serve many kernels.
  std::set<PieceId> heavy;
  for (Index node = 0; node < graph.size(); ++node) {
    if (owners[node] >= 0 && graph.is_heavy(node)) heavy.insert(pairing.layers.find(owners[node]));
  }
  for (Index node = 0; node < graph.size(); ++node) {
    if (owners[node] < 0 || !graph.computes(node)) continue;
    const PieceId layer = pairing.layers.find(owners[node]);
    if (heavy.contains(layer) && !graph.is_heavy(node)) continue;
    if (const Index host = graph.graph.measurements[node].fused_into; host >= 0) {
      add_host(layer, host);
    } else {
      running_alone.insert(layer);
    }
  }
  std::vector<std::pair<PieceId, PieceId>> fusions;
  for (const auto& [layer, others] : hosts) {
    // A pool, such as the residual sums of a whole model, would make one layer of all its hosts.
    if (running_alone.contains(layer) || (pooled.contains(layer) && others.size() > 1)) continue;
    for (const PieceId other : others) fusions.emplace_back(layer, other);
  }
  return fusions;
}

std::vector<Match> layers_of(Pairing& pairing, const Both<Side>& sides) {
  std::map<PieceId, Match> by_id;
  for (const size_t side : kSides) {
    for (Index node = 0; node < sides[side].size(); ++node) {
      if (const PieceId owner = pairing.owners[side][node]; owner >= 0)
        by_id[pairing.layers.find(owner)].nodes[side].push_back(node);
    }
  }
  for (PieceId id = 0; id < std::ssize(pairing.pieces); ++id) {
    if (const auto layer = by_id.find(pairing.layers.find(id)); layer != by_id.end())
      layer->second.is_present[pairing.pieces[id].side] = true;
  }
  std::vector<Match> layers;
  for (auto& [id, layer] : by_id) {
    for (const size_t side : kSides) {
      std::vector<Index>& nodes = layer.nodes[side];
      const auto heaviest = std::ranges::max_element(nodes, {}, [&](Index node) {
        return std::pair(!sides[side].is_constant[node], sides[side].roles[node]);
      });
      if (heaviest != nodes.end()) std::rotate(nodes.begin(), heaviest, heaviest + 1);
    }
    layers.push_back(std::move(layer));
  }
  return layers;
}

/// In the order of the later graph. A removed layer follows the one that it followed.
std::vector<Match> in_order(std::vector<Match> layers) {
  const auto start = [](const Match& layer, size_t side) {
    return layer.nodes[side].empty() ? -1 : layer.nodes[side][0];
  };
  std::ranges::sort(layers, {}, [&](const Match& layer) { return start(layer, kBefore); });
  std::multimap<Index, Match> by_position;
  Index position = -1;
  for (Match& layer : layers) {
    const Index own = start(layer, kAfter);
    if (own >= 0 && start(layer, kBefore) >= 0) position = own;
    by_position.emplace(own >= 0 ? own : position, std::move(layer));
  }
  layers.clear();
  for (auto& [key, layer] : by_position) layers.push_back(std::move(layer));
  return layers;
}

std::pair<Basis, Pairing> best_pairing(const Both<Side>& sides) {
  const uint64_t program = sides[kBefore].graph.graph.program_hash;
  const bool is_same = program != 0 && program == sides[kAfter].graph.graph.program_hash &&
                       sides[kBefore].size() == sides[kAfter].size();
  if (!std::ranges::all_of(sides, has_names)) {
    return is_same ? std::pair(Basis::Nodes, pair_by_node(sides))
                   : std::pair(Basis::Shapes, pair_by_shape(sides));
  }
  Pairing by_name = pair_by_name(sides);
  if (!is_related(by_name, sides)) {
    // The modules may have been renamed, or wrapped in another.
    Pairing by_shape = pair_by_shape(sides);
    if (is_related(by_shape, sides)) return {Basis::Shapes, std::move(by_shape)};
  }
  return {Basis::Names, std::move(by_name)};
}

}  // namespace

Matching match(const Both<Side>& sides) {
  auto [basis, pairing] = best_pairing(sides);
  const bool related = is_related(pairing, sides);
  for (const size_t side : kSides) adopt_strays(pairing, sides[side], side);
  for (const auto& fusions :
       {fusions_of(pairing, sides[kBefore], kBefore), fusions_of(pairing, sides[kAfter], kAfter)}) {
    for (const auto& [layer, host] : fusions) pairing.layers.join(layer, host);
  }
  return {basis, related, in_order(layers_of(pairing, sides))};
}

}  // namespace taper::comparison
