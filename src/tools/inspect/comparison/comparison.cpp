#include "tools/inspect/comparison/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/check.h"
#include "tools/inspect/comparison/labels.h"
#include "tools/inspect/comparison/notes.h"

namespace taper::comparison {
namespace {

void add_to(Row& sum, const Row& row) {
  for (const size_t side : kSides) {
    sum.costs[side] += row.costs[side];
    sum.is_present[side] |= row.is_present[side];
  }
}

std::vector<Row> modules_of(const std::vector<Layer>& layers) {
  std::vector<Row> modules;
  std::map<std::string, size_t> positions;
  for (const Layer& layer : layers) {
    const std::string& path = layer.module;
    for (size_t end = 0; !path.empty() && end != std::string::npos;) {
      end = path.find('.', end + 1);
      const auto [found, is_new] = positions.try_emplace(path.substr(0, end), modules.size());
      if (is_new) modules.push_back({.name = found->first, .is_present = {}});
      add_to(modules[found->second], layer);
    }
  }
  return modules;
}

/// What the calls took beyond the sum of all nodes.
Cost between_nodes(const InspectedGraph& graph, const Cost& nodes) {
  Cost cost;
  if (!graph.runs.empty()) cost.typical_ms = without_dust(graph.between_nodes_ms);
  std::vector<double> calls;
  calls.reserve(graph.runs.size());
  for (const inspect::Run& run : graph.runs) calls.push_back(run.milliseconds);
  cost.milliseconds = per_iteration(graph, calls);
  std::ranges::transform(cost.milliseconds, nodes.milliseconds, cost.milliseconds.begin(),
                         std::minus());
  return cost;
}

std::optional<double> output_error(const InspectedGraph& graph) {
  if (graph.verdict && graph.verdict->error) return graph.verdict->error;
  return graph.graph.quantization ? graph.graph.quantization->error : std::nullopt;
}

Method compare_methods(const InspectedGraph& before, const InspectedGraph& after) {
  const Both<Side> sides = {Side(before), Side(after)};
  Matching matching = match(sides);
  Method method{after.graph.name, {&before, &after}, matching.basis, matching.is_related};
  method.layers = labeled(std::move(matching.layers), sides);
  method.total.name = method.name;
  Row outside{"(in no layer)"};
  Row between{"(between nodes)"};
  for (const size_t side : kSides) {
    const InspectedGraph& graph = sides[side].graph;
    Accountant accountant(sides[side]);
    Cost& total = method.total.costs[side];
    for (Layer& layer : method.layers)
      total += layer.costs[side] = accountant.charge(layer.nodes[side]);
    total += outside.costs[side] = accountant.charge_rest();
    total += between.costs[side] = between_nodes(graph, total);
    total.error = output_error(graph);
  }
  for (const Row& remainder : {outside, between}) {
    const auto is_spent = [](const Cost& cost) {
      return cost.typical_ms.value_or(0) != 0 || cost.weight_bytes > 0 || cost.result_bytes > 0 ||
             cost.error.value_or(0) > 0;
    };
    if (std::ranges::any_of(remainder.costs, is_spent)) method.remainders.push_back(remainder);
  }
  method.modules = modules_of(method.layers);
  method.notes = notes_on(method, sides);
  return method;
}

std::string listed(const std::vector<std::string>& names) {
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

std::vector<std::string> method_names(const inspect::Inspection& inspection) {
  std::vector<std::string> names;
  names.reserve(inspection.graphs.size());
  for (const InspectedGraph& graph : inspection.graphs) names.push_back(graph.graph.name);
  return names;
}

}  // namespace

std::string_view status_of(const Row& row) {
  if (!row.is_present[kBefore]) return "added";
  return row.is_present[kAfter] ? "both" : "removed";
}

Comparison compare(const inspect::Inspection& before, const inspect::Inspection& after) {
  Comparison comparison{{&before, &after}};
  Both<std::vector<std::string>> unpaired = {method_names(before), method_names(after)};
  const bool has_no_choice = before.graphs.size() == 1 && after.graphs.size() == 1;
  for (const InspectedGraph& graph : after.graphs) {
    const auto partner = std::ranges::find_if(before.graphs, [&](const InspectedGraph& other) {
      return has_no_choice || other.graph.name == graph.graph.name;
    });
    if (partner == before.graphs.end()) continue;
    comparison.methods.push_back(compare_methods(*partner, graph));
    std::erase(unpaired[kBefore], partner->graph.name);
    std::erase(unpaired[kAfter], graph.graph.name);
  }
  if (comparison.methods.empty()) {
    fail(ErrorKind::InvalidArgument,
         "no method is in both files: the baseline has {}, and {} has {}",
         listed(unpaired[kBefore]), after.file.name, listed(unpaired[kAfter]));
  }

  std::vector<std::string>& warnings = comparison.warnings;
  for (const size_t side : kSides) {
    std::ranges::copy(comparison.inspections[side]->warnings, std::back_inserter(warnings));
    if (unpaired[side].empty()) continue;
    warnings.push_back(fmt::format("Only {} has {}, which cannot be compared.", kSideNames[side],
                                   listed(unpaired[side])));
  }
  for (const Method& method : comparison.methods) {
    if (method.is_related) continue;
    warnings.push_back(fmt::format(
        "These seem to be different models: few layers of {} match, so go by the totals.",
        method.name));
  }
  return comparison;
}

}  // namespace taper::comparison
