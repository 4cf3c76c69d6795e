#include "tools/inspect/debugger/view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <unordered_set>

namespace taper::inspect {
namespace {

using Kind = listing::Node::Kind;

}  // namespace

std::string View::unit() const { return graph_.typical_call_ms < 1 ? "µs" : "ms"; }

std::string View::time(double milliseconds) const {
  return graph_.typical_call_ms < 1 ? fmt::format("{:.2f}", 1000 * milliseconds)
                                    : fmt::format("{:.3f}", milliseconds);
}

std::string View::share(double milliseconds) const {
  return fmt::format("{:.1f}%",
                     graph_.typical_call_ms > 0 ? 100 * milliseconds / graph_.typical_call_ms : 0);
}

std::string View::times(const Statistics& statistics) const {
  return fmt::format("mean {} {}, min {}, p10 {}, p90 {}, max {}", time(statistics.mean), unit(),
                     time(statistics.min), time(statistics.p10), time(statistics.p90),
                     time(statistics.max));
}

std::string types_of(const View& view, Index index) {
  const listing::Node& node = view.node(index);
  std::vector<std::string_view> types;
  types.reserve(node.results.size());
  for (const listing::Result& result : node.results) types.push_back(result.type);
  if (node.kind == Kind::Output && types.empty()) {
    for (const listing::Edge& edge : node.operands)
      types.push_back(view.node(edge.node).results.at(edge.result).type);
  }
  return fmt::to_string(fmt::join(types, ", "));
}

int64_t bytes_of(const listing::Node& node) {
  int64_t bytes = 0;
  for (const listing::Result& result : node.results) bytes += result.bytes;
  return bytes;
}

std::vector<Index> nodes_of(const View& view, Kind kind) {
  std::vector<Index> nodes;
  for (Index k = 0; k < view.node_count(); ++k) {
    if (view.node(k).kind == kind) nodes.push_back(k);
  }
  return nodes;
}

std::vector<Index> operators_of(const View& view) {
  std::vector<Index> nodes;
  for (Index k = 0; k < view.node_count(); ++k) {
    if (is_operator(view.node(k))) nodes.push_back(k);
  }
  return nodes;
}

std::vector<Index> slowest_first(const View& view, std::vector<Index> nodes) {
  std::ranges::stable_sort(nodes, std::greater(), [&](Index k) { return view.typical_ms(k); });
  return nodes;
}

std::vector<Index> with_contents(const View& view, Index index) {
  std::vector<Index> members{index};
  for (Index k = index + 1; k < view.node_count(); ++k) {
    if (std::ranges::binary_search(members, view.node(k).parent)) members.push_back(k);
  }
  return members;
}

std::vector<Index> producers_of(const View& view, std::span<const Index> members) {
  std::unordered_set<Index> seen(members.begin(), members.end());
  std::vector<Index> producers;
  for (const Index member : members) {
    for (const listing::Edge& edge : view.node(member).operands) {
      if (seen.insert(edge.node).second) producers.push_back(edge.node);
    }
  }
  return producers;
}

std::vector<Index> consumers_of(const View& view, std::span<const Index> members) {
  std::unordered_set<Index> seen(members.begin(), members.end());
  std::vector<Index> consumers;
  for (const Index member : members) {
    for (const Index reader : view.graph().consumers[member]) {
      if (seen.insert(reader).second) consumers.push_back(reader);
    }
  }
  return consumers;
}

std::vector<Index> writers_of(const View& view, Index state) {
  std::vector<Index> writers;
  for (Index k = 0; k < view.node_count(); ++k) {
    if (std::ranges::count(view.node(k).writes, state) > 0) writers.push_back(k);
  }
  return writers;
}

std::vector<const Group*> all_of(const std::vector<Group>& groups) {
  std::vector<const Group*> pointers;
  pointers.reserve(groups.size());
  for (const Group& group : groups) pointers.push_back(&group);
  return pointers;
}

}  // namespace taper::inspect
