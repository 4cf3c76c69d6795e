#include "tools/inspect/debugger/tables.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "tools/inspect/debugger/layout.h"
#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::inspect {
namespace {

using text::Column;
using text::Table;

/// Tables of nodes have many columns of text. A few that can be read are worth more than all.
constexpr int64_t kShortestName = 20;
constexpr int64_t kVerboseIndent = 6;

std::string source_of(const listing::Node& node) {
  if (node.origins.empty() || node.origins.front()->file.empty()) return "";
  return to_string(Origin{.file = node.origins.front()->file, .line = node.origins.front()->line});
}

std::string field_line(const View& view, std::string_view title,
                       std::span<const listing::Field> fields) {
  if (fields.empty()) return "";
  std::vector<std::string> parts;
  for (const auto& [name, value] : fields) parts.push_back(fmt::format("{}={}", name, value));
  return paragraph(fmt::format("{}: {}", title, fmt::join(parts, ", ")), view.width(),
                   kVerboseIndent);
}

/// A verbose view has arguments and metadata below each row, since no screen has room beside it.
std::string render_nodes(const View& view, const Table& table, std::span<const Index> nodes) {
  std::string rows = table.render(view.width(), kShortestName);
  if (!view.is_verbose()) return rows;
  size_t end = rows.find('\n') + 1;
  std::string result = rows.substr(0, end);
  for (const Index index : nodes) {
    const size_t start = std::exchange(end, rows.find('\n', end) + 1);
    result.append(rows, start, end - start);
    result += field_line(view, "arguments", view.node(index).arguments);
    result += field_line(view, "metadata", view.node(index).metadata);
  }
  return result;
}

std::string group_table(const View& view, Column name, std::span<const Group* const> groups) {
  std::vector<Column> columns{std::move(name)};
  for (const std::string& title : std::array<std::string, 8>{"count", view.unit(), "share", "mean",
                                                             "min", "p10", "p90", "max"})
    columns.push_back({title, Column::Number});
  Table table(std::move(columns));
  for (const Group* group : groups) {
    std::vector<std::string> row{group->name, std::to_string(group->nodes.size())};
    if (const Statistics& times = group->times; times.count > 0) {
      row.push_back(view.time(group->milliseconds));
      row.push_back(view.share(group->milliseconds));
      for (const double time : {times.mean, times.min, times.p10, times.p90, times.max})
        row.push_back(view.time(time));
    }
    table.add_row(std::move(row));
  }
  return table.render(view.width());
}

}  // namespace

std::string node_table(const View& view, std::span<const Index> nodes) {
  Table table({{"#", Column::Number},
               {"name", Column::Path},
               {"operator"},
               {view.unit(), Column::Number},
               {"share", Column::Number},
               {"source", Column::Path},
               {"result"},
               {"module", Column::Path},
               {"inside"},
               {"engine"}});
  for (const Index index : nodes) {
    const listing::Node& node = view.node(index);
    const Measurement& measurement = view.graph().measurements[index];
    const double time = measurement.typical_ms;
    const bool ran = !measurement.milliseconds.empty();
    table.add_row({std::to_string(index), node.name,
                   node.op.empty() ? fmt::format("({})", name_of(node.kind)) : node.op,
                   ran ? view.time(time) : "", ran ? view.share(time) : "", source_of(node),
                   types_of(view, index), view.graph().modules[index],
                   node.parent < 0 ? "" : view.node(node.parent).name, measurement.engine});
  }
  return render_nodes(view, table, nodes);
}

std::string value_table(const View& view, std::span<const Index> nodes) {
  Table table({{"#", Column::Number},
               {"name", Column::Path},
               {"type"},
               {"size", Column::Number},
               {"from", Column::Path},
               {"read by"},
               {"written by"},
               {"module", Column::Path}});
  const auto first_of = [&](const std::vector<Index>& all) {
    if (all.empty()) return std::string();
    return view.node(all[0]).name + (all.size() > 1 ? fmt::format(" +{}", all.size() - 1) : "");
  };
  for (const Index index : nodes) {
    const listing::Node& node = view.node(index);
    const bool is_state = node.kind == listing::Node::State;
    table.add_row({std::to_string(index), node.name, types_of(view, index),
                   bytes_of(node) > 0 ? text::byte_text(bytes_of(node)) : "",
                   first_of(producers_of(view, std::span(&index, 1))),
                   first_of(view.graph().consumers[index]),
                   is_state ? first_of(writers_of(view, index)) : "", view.graph().modules[index]});
  }
  return render_nodes(view, table, nodes);
}

std::string type_table(const View& view, std::span<const Group* const> types) {
  return group_table(view, {"operator"}, types);
}

std::string module_table(const View& view, std::span<const Group* const> modules) {
  return group_table(view, {"module", Column::Path}, modules);
}

std::string graph_table(const Inspection& inspection, const View& current) {
  Table table({{""},
               {"graph", Column::Path},
               {"nodes", Column::Number},
               {"runs", Column::Number},
               {"ms", Column::Number},
               {"check"}});
  for (const InspectedGraph& graph : inspection.graphs) {
    const bool ran = !graph.runs.empty();
    const char* verdict = graph.verdict && graph.verdict->is_right ? "right" : "wrong";
    table.add_row(
        {&graph == &current.graph() ? "*" : "", graph.graph.name,
         std::to_string(graph.graph.nodes.size()), ran ? std::to_string(graph.runs.size()) : "",
         ran ? fmt::format("{:.3f}", graph.typical_call_ms) : "", graph.verdict ? verdict : ""});
  }
  return table.render(current.width());
}

}  // namespace taper::inspect
