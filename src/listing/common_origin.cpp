#include "listing/common_origin.h"

#include <memory>

namespace taper::listing {

Origins common_origin(const Graph& graph, std::span<const Index> nodes) {
  std::optional<Origin> common;
  for (const Index node : nodes) {
    if (graph.nodes[node].origins.empty()) continue;
    const Origin& origin = *graph.nodes[node].origins[0];
    if (origin.file.empty() && origin.module.empty()) continue;
    if (!common) common = origin;
    if (origin.op != common->op) common->op.clear();
    if (origin.file != common->file || origin.line != common->line)
      common = Origin{.op = common->op, .module = common->module};
    std::string& module = common->module;
    while (!module.empty() && !(origin.module + '.').starts_with(module + '.'))
      module.erase(module.find('.') == std::string::npos ? 0 : module.rfind('.'));
  }
  if (!common || (common->file.empty() && common->module.empty())) return {};
  if (common->op.empty()) common->op = "several operators";
  return {std::make_shared<const Origin>(std::move(*common))};
}

}  // namespace taper::listing
