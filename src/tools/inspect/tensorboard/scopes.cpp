#include "tools/inspect/tensorboard/scopes.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "tools/text/text.h"

namespace taper::inspect {
namespace {

using Names = std::set<std::string>;

/// A slash would open a scope, a colon choose a result, and a caret mark a control edge.
std::string plain(std::string_view name) {
  std::string result = name.empty() ? "_" : text::printable(name);
  std::ranges::replace_if(result, [](char c) { return c == '/' || c == ':' || c == '^'; }, '_');
  return result;
}

std::string claim(Names& taken, const std::string& wanted) {
  std::string name = wanted;
  for (int64_t k = 2; !taken.insert(name).second; ++k) name = fmt::format("{}~{}", wanted, k);
  return name;
}

/// Turns "a.b" into "a/b/", and notes that "a" and "a/b" are taken.
std::string claim_scopes(Names& taken, std::string_view module) {
  std::string scope;
  while (!module.empty()) {
    const std::string_view part = module.substr(0, module.find('.'));
    module.remove_prefix(std::min(part.size() + 1, module.size()));
    taken.insert(scope += plain(part));
    scope += '/';
  }
  return scope;
}

void add_graph(std::vector<ScopedNode>& scoped, const InspectedGraph& graph,
               const std::string& root) {
  const std::vector<listing::Node>& nodes = graph.graph.nodes;
  std::map<Index, Names> taken;  // By the node that holds them, or -1.
  for (const listing::Node& node : nodes) taken.try_emplace(node.parent);

  // Modules go first, or a node that is called as one is would be drawn inside it.
  std::vector<std::string> scopes(nodes.size());
  for (Index k = 0; k < std::ssize(nodes); ++k) {
    const bool is_on_the_border =
        nodes[k].kind == listing::Node::Input || nodes[k].kind == listing::Node::Output;
    if (!is_on_the_border && !taken.contains(k))
      scopes[k] = claim_scopes(taken[nodes[k].parent], graph.modules[k]);
  }
  const Index first = std::ssize(scoped);
  for (Index k = 0; k < std::ssize(nodes); ++k) {
    const Index parent = nodes[k].parent;
    const std::string holder = parent < 0 ? root : scoped[first + parent].name + '/';
    scoped.push_back({&graph, k, holder + claim(taken[parent], scopes[k] + plain(nodes[k].name))});
  }
}

}  // namespace

std::vector<ScopedNode> scoped_nodes(const Inspection& inspection) {
  std::vector<ScopedNode> scoped;
  Names roots;
  for (const InspectedGraph& graph : inspection.graphs) {
    add_graph(scoped, graph,
              inspection.graphs.size() == 1 ? "" : claim(roots, plain(graph.graph.name)) + '/');
  }
  return scoped;
}

}  // namespace taper::inspect
