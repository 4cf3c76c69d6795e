// Finds the calls of the user's model in each graph, and pairs them.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "tools/inspect/comparison/pairing.h"

namespace taper::comparison {
namespace {

/// A compiler adds a few nodes of its own.
constexpr double kLeastNamedShare = 0.9;

/// The file is left out, since the two models may have been exported on different machines.
std::string whole_key(const Origin& origin) {
  return fmt::format("{}\n{}\n{}\n{}", origin.module, origin.line, origin.code,
                     plain_name(origin.op));
}

/// An origin of a node.
struct Mention {
  Index node;
  const Origin* origin;
  std::string key;
  bool is_first;  ///< Otherwise its call was fused into the node.
};

/// One line may run many times, and each call may have become many nodes. So a call is taken to be
/// the nodes of one origin that read each other, until some other node reads one of them.
class CallFinder {
 public:
  explicit CallFinder(const Side& side) : side_(side), first_mentions_(side.size(), -1) {
    for (Index node = 0; node < side.size(); ++node) {
      if (side.roles[node] != Role::None) visit(node);
    }
  }

  void add_pieces(Pairing& pairing, size_t side) {
    // Glue, such as a change of layout, may have been moved away from the call that it came from.
    std::set<int64_t> computing_calls;
    std::set<std::string_view> computing_keys;
    for (int64_t k = 0; k < std::ssize(mentions_); ++k) {
      if (!side_.computes(mentions_[k].node)) continue;
      computing_calls.insert(calls_.find(k));
      computing_keys.insert(mentions_[k].key);
    }
    std::map<int64_t, PieceId> pieces;
    for (int64_t k = 0; k < std::ssize(mentions_); ++k) {
      const auto& [node, origin, key, is_first] = mentions_[k];
      const int64_t call = calls_.find(k);
      if (!computing_calls.contains(call) && computing_keys.contains(key)) continue;
      if (call == k) pieces[call] = pairing.add({side, node, origin});
      if (is_first) {
        pairing.owners[side][node] = pieces.at(call);
      } else {
        pairing.pieces[pieces.at(call)].hosts.push_back(node);
      }
    }
  }

 private:
  void visit(Index node) {
    std::set<std::string> keys;
    for (const auto& origin : side_[node].origins) {
      if (!is_placed(*origin) || role_of(origin->op) == Role::Glue) continue;
      const auto [key, is_new] = keys.insert(whole_key(*origin));
      if (!is_new) continue;
      const int64_t mention = calls_.add();
      mentions_.push_back({node, origin.get(), *key, keys.size() == 1});
      if (keys.size() == 1) first_mentions_[node] = mention;
      for (const int64_t read : open_calls_read_by(node)) {
        if (mentions_[read].key == *key) calls_.join(read, mention);
      }
    }
    const int64_t own = first_mentions_[node];
    for (const int64_t read : open_calls_read_by(node)) {
      if (own < 0 || read != calls_.find(own)) ended_.insert(read);
    }
  }

  std::vector<int64_t> open_calls_read_by(Index node) {
    std::vector<int64_t> calls;
    for (const listing::Edge& operand : side_[node].operands) {
      const int64_t mention = first_mentions_[operand.node];
      if (mention >= 0 && !ended_.contains(calls_.find(mention)))
        calls.push_back(calls_.find(mention));
    }
    return calls;
  }

  const Side& side_;
  std::vector<Mention> mentions_;
  DisjointSets calls_;                   ///< Of mentions.
  std::vector<int64_t> first_mentions_;  ///< For each node, or -1.
  std::set<int64_t> ended_;
};

std::set<std::string_view> parent_modules(const std::vector<Piece>& pieces) {
  std::set<std::string_view> parents;
  for (const Piece& piece : pieces) {
    const std::string_view path = piece.origin->module;
    for (size_t dot = path.find('.'); dot != path.npos; dot = path.find('.', dot + 1))
      parents.insert(path.substr(0, dot));
  }
  return parents;
}

}  // namespace

bool has_names(const Side& side) {
  double all = 0;
  double named = 0;
  // Sizes and their checks are the compiler's own, and may be most of a small program.
  std::vector<bool> leads_to_output(side.size());
  for (Index node = side.size() - 1; node >= 0; --node) {
    if (!leads_to_output[node] && side[node].kind != listing::Node::Output) continue;
    for (const listing::Edge& operand : side[node].operands) leads_to_output[operand.node] = true;
    const bool gives_number = !side[node].results.empty() && !side[node].results[0].dtype_code;
    if (!side.computes(node) || gives_number) continue;
    ++all;
    if (side.origin_of(node) != nullptr) ++named;
  }
  return named > 0 && named >= kLeastNamedShare * all;
}

Pairing pair_by_name(const Both<Side>& sides) {
  Pairing pairing(sides);
  for (const size_t side : kSides) CallFinder(sides[side]).add_pieces(pairing, side);

  const auto pair_by = [&](const auto& key) {
    pairing.pair_in_order([&](const Piece& piece) { return key(*piece.origin); }, IfUneven::Pool);
  };
  pair_by(whole_key);
  // The file was edited, so that the line has moved.
  pair_by([](const Origin& origin) {
    return fmt::format("{}\n{}\n{}", origin.module, origin.code, plain_name(origin.op));
  });
  // One side was decomposed before its origins were recorded.
  pairing.pool([](const Piece& piece) {
    const Origin& origin = *piece.origin;
    return origin.code.empty() ? "" : fmt::format("{}\n{}", origin.module, origin.code);
  });
  // The line itself was edited, or one side has no lines.
  pair_by([](const Origin& origin) {
    return fmt::format("{}\n{}", origin.module, plain_name(origin.op));
  });
  // A module with no others in it was replaced.
  const std::set<std::string_view> parents = parent_modules(pairing.pieces);
  pairing.pool([&](const Piece& piece) {
    return parents.contains(piece.origin->module) ? "" : piece.origin->module;
  });
  return pairing;
}

}  // namespace taper::comparison
