// Writes the JSON that viewer/src/data.ts describes.
#include "tools/inspect/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <unordered_map>

#include "listing/spelling.h"
#include "tools/inspect/spread.h"
#include "tools/web/assets.h"
#include "tools/web/page.h"

namespace taper::inspect {
namespace {

/// Statistics cover every call, but the page holds only so many timelines, to open quickly.
constexpr size_t kTimelines = 9;
constexpr size_t kTimelinesOfLongCalls = 3;
constexpr size_t kSpansOfLongCall = 3000;

/// JSON has neither infinities nor NaN, and JavaScript would round a large integer.
std::string exactly(const Element& number) {
  return std::visit([](auto value) { return fmt::format("{}", value); }, number);
}

/// To the nanosecond, which takes half the digits.
double rounded(double milliseconds) { return std::round(milliseconds * 1e6) / 1e6; }

Json statistics_json(const Statistics& s) {
  return {{"count", s.count},      {"mean", rounded(s.mean)}, {"min", rounded(s.min)},
          {"p10", rounded(s.p10)}, {"p90", rounded(s.p90)},   {"max", rounded(s.max)}};
}

Json edge_json(const listing::Edge& edge) { return Json::array({edge.node, edge.result}); }

Json result_json(const listing::Result& result) {
  Json json = {{"type", result.type}, {"bytes", result.bytes}};
  if (const std::optional<Spread> spread = spread_of(result)) {
    const Spread& s = *spread;
    json["spread"] = {{"count", s.count},
                      {"min", exactly(s.min)},
                      {"max", exactly(s.max)},
                      {"mean", exactly(s.mean)},
                      {"deviation", exactly(s.deviation)},
                      {"zeros", s.zeros},
                      {"nans", s.nans},
                      {"infinities", s.infinities}};
  }
  return json;
}

/// Many nodes share a stack trace, a file or an argument, so the page holds each text once.
class TextTable {
 public:
  size_t position_of(std::string_view text) {
    const auto [found, is_new] = positions_.try_emplace(text, json_.size());
    if (is_new) json_.push_back(text);
    return found->second;
  }

  const Json& json() const { return json_; }

 private:
  std::unordered_map<std::string_view, size_t> positions_;
  Json json_ = Json::array();
};

Json node_json(const InspectedGraph& graph, size_t index, TextTable& texts) {
  const auto field_json = [&](const listing::Field& field) {
    return Json::array({texts.position_of(field.name), texts.position_of(field.text)});
  };
  const auto origin_json = [&](const auto& o) {
    return Json::array({texts.position_of(o->op), texts.position_of(o->file), o->line,
                        texts.position_of(o->code), texts.position_of(o->module)});
  };
  const listing::Node& node = graph.graph.nodes[index];
  Json json = {{"kind", name_of(node.kind)},
               {"name", node.name},
               {"op", node.op},
               {"title", listing::base_name(node.op)},
               {"module", graph.modules[index]},
               {"operands", array_of(node.operands, edge_json)},
               {"results", array_of(node.results, result_json)},
               {"arguments", array_of(node.arguments, field_json)},
               {"metadata", array_of(node.metadata, field_json)},
               {"origins", array_of(node.origins, origin_json)}};
  if (node.parent >= 0) json["parent"] = node.parent;
  if (!node.writes.empty()) json["writes"] = node.writes;
  if (node.instruction >= 0) json["instruction"] = node.instruction;
  if (node.debug_handle >= 0) json["debugHandle"] = node.debug_handle;

  const Measurement& measured = graph.measurements[index];
  if (!measured.milliseconds.empty()) {
    json["times"] = statistics_json(statistics_of(measured.milliseconds));
    json["time"] = rounded(measured.typical_ms);
  }
  if (!measured.engine.empty()) json["engine"] = measured.engine;
  if (!measured.kernel.empty()) json["kernel"] = measured.kernel;
  if (measured.flops > 0) json["flops"] = measured.flops;
  if (measured.bytes > 0) json["bytesMoved"] = measured.bytes;
  if (measured.error) json["error"] = exactly(*measured.error);
  if (measured.is_first_wrong) json["isFirstWrong"] = true;
  return json;
}

Json allocation_json(const listing::Allocation& allocation) {
  return {{"value", edge_json(allocation.value)},
          {"lastUse", allocation.last_use},
          {"offset", allocation.offset},
          {"bytes", allocation.bytes}};
}

Json arena_json(const listing::Arena& arena) {
  return {{"name", arena.name},
          {"bytes", arena.bytes},
          {"allocations", array_of(arena.allocations, allocation_json)}};
}

Json group_json(const Group& group) {
  return {{"name", group.name},
          {"nodes", group.nodes},
          {"times", statistics_json(group.times)},
          {"time", rounded(group.milliseconds)}};
}

Json span_json(const Span& span) {
  return Json::array({span.name, span.node, span.depth, span.start_ms, span.milliseconds});
}

/// Calls at even steps from the fastest to the slowest, with the median in the middle.
Json timelines_json(const std::vector<Run>& runs) {
  if (runs.empty()) return Json::array();
  std::vector<size_t> by_time(runs.size());
  std::iota(by_time.begin(), by_time.end(), 0);
  std::ranges::stable_sort(by_time, {}, [&](size_t k) { return runs[k].milliseconds; });
  const size_t count = runs[0].spans.size() < kSpansOfLongCall ? kTimelines : kTimelinesOfLongCalls;
  std::set<size_t> ranks;
  for (size_t step = 0; step < count; ++step) ranks.insert(step * (runs.size() - 1) / (count - 1));
  return array_of(ranks, [&](size_t rank) {
    const Run& run = runs[by_time[rank]];
    return Json{{"number", by_time[rank] + 1},
                {"time", run.milliseconds},
                {"spans", array_of(run.spans, span_json)}};
  });
}

Json graph_json(const InspectedGraph& graph) {
  TextTable texts;
  Json nodes = Json::array();
  for (size_t k = 0; k < graph.graph.nodes.size(); ++k) nodes.push_back(node_json(graph, k, texts));
  std::vector<double> times(graph.runs.size());
  std::ranges::transform(graph.runs, times.begin(), &Run::milliseconds);
  const Json verdict =
      graph.verdict ? Json{{"isRight", graph.verdict->is_right}, {"text", graph.verdict->text}}
                    : Json();
  return {{"name", graph.graph.name},
          {"symbols", array_of(graph.graph.symbols, symbol_json)},
          {"verdict", verdict},
          {"time", rounded(graph.typical_call_ms)},
          {"timeBetweenNodes", rounded(graph.between_nodes_ms)},
          {"nodes", std::move(nodes)},
          {"texts", texts.json()},
          {"arenas", array_of(graph.graph.arenas, arena_json)},
          {"byType", array_of(graph.by_type, group_json)},
          {"byModule", array_of(graph.by_module, group_json)},
          {"times", statistics_json(statistics_of(std::move(times)))},
          {"runs", timelines_json(graph.runs)}};
}

}  // namespace

Json page_json(const Inspection& inspection) {
  return {{"runName", inspection.run_name},
          {"format", inspection.format},
          {"warnings", inspection.warnings},
          {"graphs", array_of(inspection.graphs, graph_json)},
          {"file", share_json(inspection.file)}};
}

std::string render_page(const Inspection& inspection) {
  return web::render_page(
      page_json(inspection).dump(-1, ' ', false, Json::error_handler_t::replace),
      {web::assets::layout_library, web::assets::inspect_script}, web::assets::inspect_style);
}

}  // namespace taper::inspect
