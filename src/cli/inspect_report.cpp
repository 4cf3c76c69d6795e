#include "cli/inspect_report.h"

#include "tools/inspect/json.h"

namespace taper::cli {
namespace {

using inspect::array_of;
using inspect::Index;
using inspect::InspectedGraph;

Json fields_json(const std::vector<listing::Field>& fields) {
  Json object = Json::object();
  for (const auto& [name, text] : fields) object[name] = text;
  return object;
}

Json node_json(const InspectedGraph& graph, Index index) {
  const std::vector<listing::Node>& nodes = graph.graph.nodes;
  const listing::Node& node = nodes[index];
  const inspect::Measurement& measured = graph.measurements[index];
  Json json = {{"name", node.name},
               {"kind", listing::name_of(node.kind)},
               {"operator", node.op},
               {"module", graph.modules[index]},
               {"source", location_of(node.origins)},
               {"operands",
                array_of(node.operands, [&](const auto& edge) { return nodes[edge.node].name; })},
               {"results", array_of(node.results, [](const auto& result) { return result.type; })},
               {"arguments", fields_json(node.arguments)},
               {"metadata", fields_json(node.metadata)}};
  if (node.parent >= 0) json["inside"] = nodes[node.parent].name;
  if (node.instruction >= 0) json["instruction"] = node.instruction;
  if (node.debug_handle >= 0) json["debug_handle"] = node.debug_handle;
  if (!node.writes.empty())
    json["writes"] = array_of(node.writes, [&](Index state) { return nodes[state].name; });
  if (!measured.milliseconds.empty())
    json.update({{"ms", measured.milliseconds}, {"typical_ms", measured.typical_ms}});
  if (!measured.engine.empty()) json["engine"] = measured.engine;
  if (!measured.kernel.empty()) json["kernel"] = measured.kernel;
  if (measured.error)
    json.update({{"error", *measured.error}, {"first_wrong", measured.is_first_wrong}});
  return json;
}

Json group_json(const inspect::Group& group) {
  return {{"name", group.name}, {"nodes", group.nodes.size()}, {"ms", group.milliseconds}};
}

Json graph_json(const InspectedGraph& graph) {
  Json nodes = Json::array();
  for (Index k = 0; k < std::ssize(graph.graph.nodes); ++k) nodes.push_back(node_json(graph, k));
  const auto allocation_json = [&](const listing::Allocation& allocation) {
    return Json{{"from", graph.graph.nodes[allocation.value.node].name},
                {"until", graph.graph.nodes[allocation.last_use].name},
                {"offset", allocation.offset},
                {"bytes", allocation.bytes}};
  };
  const auto arena_json = [&](const listing::Arena& arena) {
    return Json{{"name", arena.name},
                {"bytes", arena.bytes},
                {"tensors", array_of(arena.allocations, allocation_json)}};
  };
  Json json = {{"name", graph.graph.name},
               {"call_ms", array_of(graph.runs, [](const auto& run) { return run.milliseconds; })},
               {"nodes", std::move(nodes)},
               {"by_operator", array_of(graph.by_type, group_json)},
               {"by_module", array_of(graph.by_module, group_json)},
               {"arenas", array_of(graph.graph.arenas, arena_json)},
               {"symbols", array_of(graph.graph.symbols, inspect::symbol_json)}};
  if (!graph.runs.empty())
    json.update(
        {{"typical_ms", graph.typical_call_ms}, {"between_nodes_ms", graph.between_nodes_ms}});
  if (graph.verdict)
    json["verdict"] = {{"right", graph.verdict->is_right}, {"text", graph.verdict->text}};
  if (const std::optional<Quantization>& note = graph.graph.quantization) {
    json["quantization"] = {{"format", note->format},
                            {"activation_bits", note->activation_bits},
                            {"error", note->error ? Json(*note->error) : Json()}};
  }
  return json;
}

}  // namespace

Json to_json(const inspect::Inspection& inspection) {
  return {{"format", inspection.format},
          {"file", inspect::share_json(inspection.file)},
          {"warnings", inspection.warnings},
          {"methods", array_of(inspection.graphs, graph_json)}};
}

}  // namespace taper::cli
