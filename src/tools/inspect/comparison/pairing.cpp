#include "tools/inspect/comparison/pairing.h"

#include <algorithm>
#include <map>

namespace taper::comparison {
namespace {

using Candidates = Both<std::vector<PieceId>>;

/// The unpaired pieces of each key that both sides have.
std::vector<Candidates> candidates_of(const Pairing& pairing, const Pairing::Key& key_of) {
  std::map<std::string, Candidates> by_key;
  for (PieceId id = 0; id < std::ssize(pairing.pieces); ++id) {
    const Piece& piece = pairing.pieces[id];
    if (piece.is_paired) continue;
    if (const std::string key = key_of(piece); !key.empty()) by_key[key][piece.side].push_back(id);
  }
  std::vector<Candidates> shared;
  for (auto& [key, candidates] : by_key) {
    if (!candidates[kBefore].empty() && !candidates[kAfter].empty())
      shared.push_back(std::move(candidates));
  }
  return shared;
}

void pair(Pairing& pairing, PieceId a, PieceId b) {
  pairing.layers.join(a, b);
  pairing.pieces[a].is_paired = pairing.pieces[b].is_paired = true;
}

void pool_all(Pairing& pairing, const Candidates& candidates) {
  for (const std::vector<PieceId>& ids : candidates) {
    for (const PieceId id : ids) {
      pair(pairing, candidates[kBefore][0], id);
      pairing.pieces[id].is_pooled = ids.size() > 1;
    }
  }
}

}  // namespace

Pairing::Pairing(const Both<Side>& sides) {
  for (const size_t side : kSides) owners[side].assign(sides[side].size(), -1);
}

PieceId Pairing::add(Piece piece) {
  pieces.push_back(std::move(piece));
  return layers.add();
}

void Pairing::pair_in_order(const Key& key, IfUneven if_uneven) {
  for (const Candidates& candidates : candidates_of(*this, key)) {
    const auto& [before, after] = candidates;
    if (before.size() == after.size() || if_uneven == IfUneven::PairFirst) {
      for (size_t k = 0; k < std::min(before.size(), after.size()); ++k)
        pair(*this, before[k], after[k]);
    } else if (if_uneven == IfUneven::Pool) {
      pool_all(*this, candidates);
    }
  }
}

void Pairing::pool(const Key& key) {
  for (const Candidates& candidates : candidates_of(*this, key)) pool_all(*this, candidates);
}

}  // namespace taper::comparison
