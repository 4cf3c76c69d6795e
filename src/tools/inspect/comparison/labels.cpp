#include "tools/inspect/comparison/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace taper::comparison {
namespace {

constexpr size_t kMostNames = 4;

/// Those of the model where it is known, and else those of the file.
std::string operators_of(const Side& side, std::span<const Index> nodes) {
  std::vector<std::string_view> names;
  const auto add = [&](std::string_view op) {
    if (role_of(op) != Role::Glue && std::ranges::count(names, plain_name(op)) == 0)
      names.push_back(plain_name(op));
  };
  for (const Index node : nodes) {
    if (side.origin_of(node) == nullptr) {
      if (side.computes(node)) add(side[node].op);
    } else {
      for (const auto& origin : side[node].origins) add(origin->op);
    }
  }
  if (names.empty()) names.push_back(plain_name(side[nodes[0]].op));
  if (names.size() > kMostNames) {
    names.resize(kMostNames);
    names.emplace_back("…");
  }
  return fmt::format("{}", fmt::join(names, "+"));
}

/// The side that says most about the layer, or else the later one.
size_t spokesman_of(const Both<std::vector<Index>>& nodes, const Both<Side>& sides) {
  const auto knowledge = [&](size_t side) {
    if (nodes[side].empty()) return 0;
    const Origin* origin = sides[side].origin_of(nodes[side][0]);
    if (origin == nullptr) return 1;
    // A record's origins have the operators that the model's own were decomposed into.
    return origin->line > 0 && !sides[side].graph.graph.is_record ? 3 : 2;
  };
  return knowledge(kBefore) > knowledge(kAfter) ? kBefore : kAfter;
}

/// Its name is its heaviest operator, or that node if it has no origin.
Layer layer_of(Match match, const Both<Side>& sides) {
  const size_t spokesman = spokesman_of(match.nodes, sides);
  const Side& side = sides[spokesman];
  const Index heaviest = match.nodes[spokesman][0];
  Layer layer;
  layer.name = side[heaviest].name;
  layer.operators = operators_of(side, match.nodes[spokesman]);
  if (const Origin* origin = side.origin_of(heaviest)) {
    layer.name = plain_name(origin->op);
    layer.module = origin->module;
    layer.source = to_string(Origin{.file = origin->file, .line = origin->line});
    layer.code = origin->code;
  }
  layer.is_present = match.is_present;
  layer.nodes = std::move(match.nodes);
  return layer;
}

/// Such as "+key+value", for the other modules whose heavy operators it includes.
std::string companions_of(const Layer& layer, const Side& side, std::span<const Index> nodes) {
  std::vector<std::string_view> modules = {layer.module};
  std::string text;
  for (const Index node : nodes) {
    const Origin* origin = side.is_heavy(node) ? side.origin_of(node) : nullptr;
    if (origin == nullptr || origin->module.empty() ||
        std::ranges::count(modules, origin->module) > 0)
      continue;
    if (modules.size() == kMostNames) return text + "+…";
    modules.emplace_back(origin->module);
    text += '+' + origin->module.substr(origin->module.rfind('.') + 1);
  }
  return text;
}

/// "fc" for all that a module does, "block:add" for a part of it, and "act #2" for a second call.
void qualify_names(std::vector<Layer>& layers, const Both<Side>& sides) {
  // The one operator of each module, or "" if it has several, or modules of its own.
  std::map<std::string, std::string> only_operators;
  for (const Layer& layer : layers) {
    const std::string& path = layer.module;
    const auto [found, is_new] = only_operators.try_emplace(path, layer.name);
    if (found->second != layer.name) found->second.clear();
    for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', dot + 1))
      only_operators[path.substr(0, dot)].clear();
  }
  std::map<std::string, int64_t> counts;
  for (Layer& layer : layers) {
    if (!layer.module.empty()) {
      layer.name =
          only_operators[layer.module].empty() ? layer.module + ':' + layer.name : layer.module;
    }
    const size_t side = spokesman_of(layer.nodes, sides);
    layer.name += companions_of(layer, sides[side], layer.nodes[side]);
    ++counts[layer.name];
  }
  std::map<std::string, int64_t> seen;
  for (Layer& layer : layers) {
    if (counts[layer.name] > 1) layer.name += fmt::format(" #{}", ++seen[layer.name]);
  }
}

}  // namespace

std::vector<Layer> labeled(std::vector<Match> matches, const Both<Side>& sides) {
  std::vector<Layer> layers;
  layers.reserve(matches.size());
  for (Match& match : matches) layers.push_back(layer_of(std::move(match), sides));
  qualify_names(layers, sides);
  return layers;
}

}  // namespace taper::comparison
