#include "tools/inspect/comparison/report.h"

#include <cmath>

#include "tools/inspect/page.h"
#include "tools/web/assets.h"
#include "tools/web/page.h"

namespace taper::comparison {
namespace {

using inspect::array_of;
using inspect::Json;

/// What is unknown is null. JSON has no infinity, so that is a string.
template <typename T>
Json figure_json(const std::optional<T>& figure) {
  if (!figure) return nullptr;
  return std::isfinite(*figure) ? Json(*figure) : Json("Infinity");
}

Json figure_json(int64_t figure) { return figure; }

Json sides_json(const auto& convert) {
  return {{"before", convert(kBefore)}, {"after", convert(kAfter)}};
}

Json row_json(const Row& row) {
  const auto figures = [&](auto member) {
    return sides_json([&](size_t side) { return figure_json(row.costs[side].*member); });
  };
  Json json = {{"name", row.name},
               {"status", status_of(row)},
               {"ms", figures(&Cost::typical_ms)},
               {"weight_bytes", figures(&Cost::weight_bytes)},
               {"result_bytes", figures(&Cost::result_bytes)},
               {"error", figures(&Cost::error)}};
  json["ms"]["within_spread"] = is_within_spread(row.costs);
  return json;
}

Json method_json(const Method& method) {
  const auto layer_json = [&](const Layer& layer) {
    const auto names = [&](size_t side) {
      return array_of(layer.nodes[side],
                      [&](Index node) { return method.graphs[side]->graph.nodes[node].name; });
    };
    Json json = row_json(layer);
    json.update({{"module", layer.module},
                 {"operators", layer.operators},
                 {"source", layer.source},
                 {"code", layer.code},
                 {"nodes", sides_json(names)}});
    return json;
  };
  constexpr std::array kBases = {"names", "shapes", "nodes"};
  return {{"name", method.name},
          {"graphs", sides_json([&](size_t side) { return method.graphs[side]->graph.name; })},
          {"runs", sides_json([&](size_t side) { return method.graphs[side]->runs.size(); })},
          {"matched_by", kBases.at(static_cast<size_t>(method.basis))},
          {"related", method.is_related},
          {"notes", method.notes},
          {"total", row_json(method.total)},
          {"layers", array_of(method.layers, layer_json)},
          {"remainders", array_of(method.remainders, row_json)},
          {"modules", array_of(method.modules, row_json)}};
}

}  // namespace

Json to_json(const Comparison& comparison) {
  const auto& inspections = comparison.inspections;
  return {{"files", sides_json([&](size_t side) { return inspections[side]->file.name; })},
          {"file_bytes", sides_json([&](size_t side) { return inspections[side]->file.bytes; })},
          {"warnings", comparison.warnings},
          {"methods", array_of(comparison.methods, method_json)}};
}

std::string render_page(const Comparison& comparison) {
  Json json = sides_json([&](size_t side) { return page_json(*comparison.inspections[side]); });
  json["comparison"] = to_json(comparison);
  return web::render_page(json.dump(-1, ' ', false, Json::error_handler_t::replace),
                          {web::assets::layout_library, web::assets::compare_script},
                          web::assets::compare_style);
}

}  // namespace taper::comparison
