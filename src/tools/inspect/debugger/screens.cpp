#include "tools/inspect/debugger/screens.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "tools/inspect/debugger/layout.h"
#include "tools/inspect/debugger/matching.h"
#include "tools/inspect/debugger/tables.h"
#include "tools/inspect/spread.h"
#include "tools/text/text.h"

namespace taper::inspect {
namespace {

using listing::Field;
using Kind = listing::Node::Kind;

std::string fields(const View& view, const std::vector<Field>& list) {
  return field_list(list, view.width());
}

/// The first rows of a table, under a title that names the command which lists them all.
template <typename Row, typename Render>
std::string excerpt(const View& view, std::string title, std::string_view command,
                    const std::vector<Row>& rows, size_t limit, Render render) {
  if (rows.size() > limit)
    title += fmt::format(" ({} of {}; see `{}`)", limit, rows.size(), command);
  return section(title, render(view, std::span(rows).first(std::min(rows.size(), limit))),
                 view.width());
}

/// The modules directly below `parent`, which is "" for the model. The slowest come first.
std::vector<const Group*> submodules(const View& view, const std::string& parent) {
  const std::string prefix = parent.empty() ? "" : parent + '.';
  std::vector<const Group*> modules = all_of(view.graph().by_module);
  std::erase_if(modules, [&](const Group* module) {
    const std::string& name = module->name;
    return name == parent || !name.starts_with(prefix) ||
           name.find('.', prefix.size()) != std::string::npos;
  });
  std::ranges::stable_sort(modules, std::greater(), &Group::milliseconds);
  return modules;
}

/// Passes over wrappers, which say nothing of where the time goes.
std::vector<const Group*> main_modules(const View& view) {
  std::vector<const Group*> modules = submodules(view, "");
  while (modules.size() == 1) {
    std::vector<const Group*> inner = submodules(view, modules.front()->name);
    if (inner.empty()) break;
    modules = std::move(inner);
  }
  return modules;
}

std::string census(const View& view) {
  std::vector<std::string> parts{counted(std::ssize(operators_of(view)), "operator")};
  for (const Kind kind : {Kind::Input, Kind::Constant, Kind::State, Kind::Output}) {
    if (const auto count = std::ssize(nodes_of(view, kind)); count > 0)
      parts.push_back(counted(count, name_of(kind)));
  }
  return fmt::format("{}: {}", view.graph().graph.name, fmt::join(parts, ", "));
}

std::string run_times(const View& view) {
  std::vector<double> times;
  for (const Run& run : view.graph().runs) times.push_back(run.milliseconds);
  if (times.empty()) return "none; --etdump attaches times";
  return fmt::format("{}: {}", times.size(), view.times(statistics_of(times)));
}

std::string call_time(const View& view) {
  if (!view.is_timed()) return "";
  return fmt::format("{} {}, of which {} between nodes", view.time(view.graph().typical_call_ms),
                     view.unit(), view.time(view.graph().between_nodes_ms));
}

std::string symbol_ranges(const View& view) {
  std::vector<std::string> parts;
  for (const listing::Symbol& symbol : view.graph().graph.symbols)
    parts.push_back(range_text(symbol));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::vector<Index> wrong_nodes(const View& view) {
  std::vector<Index> nodes;
  for (Index k = 0; k < view.node_count(); ++k) {
    if (view.graph().measurements[k].is_first_wrong) nodes.push_back(k);
  }
  return nodes;
}

std::string arena_sizes(const View& view) {
  std::vector<std::string> parts;
  for (const listing::Arena& arena : view.graph().graph.arenas)
    parts.push_back(fmt::format("{} in {}", text::byte_text(arena.bytes), arena.name));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string values_of(const Spread& spread) {
  const auto text_of = [](auto value) {
    return std::is_integral_v<decltype(value)> ? fmt::format("{}", value)
                                               : fmt::format("{:.4g}", static_cast<double>(value));
  };
  return fmt::format("min {}, mean {:.4g}, max {}, deviation {:.4g}, {}{}{}",
                     std::visit(text_of, spread.min), spread.mean, std::visit(text_of, spread.max),
                     spread.deviation, counted(spread.zeros, "zero"),
                     spread.nans > 0 ? fmt::format(", {} NaN", spread.nans) : "",
                     spread.infinities > 0 ? fmt::format(", {} infinite", spread.infinities) : "");
}

std::string time_and_share(const View& view, double milliseconds) {
  return fmt::format("{} {}, {} of the total", view.time(milliseconds), view.unit(),
                     view.share(milliseconds));
}

void add_sources(std::vector<Field>& list, const View& view, const listing::Node& node) {
  std::unordered_set<std::string> seen;
  for (const auto& origin : node.origins) {
    if (origin->file.empty()) continue;
    const std::string source = to_string(*origin);
    if (!seen.insert(source).second) continue;
    list.push_back({"source", source});
    if (view.is_verbose()) list.push_back({"", fmt::format("{} in {}", origin->op, origin->file)});
  }
}

void add_measurement(std::vector<Field>& list, const View& view, Index index) {
  const Measurement& measurement = view.graph().measurements[index];
  const Statistics times = statistics_of(measurement.milliseconds);
  if (times.count > 0) {
    list.push_back({"time", time_and_share(view, measurement.typical_ms)});
    list.push_back({"runs", fmt::format("{}: {}", times.count, view.times(times))});
  }
  std::vector<std::string> rates;
  if (const double nanoseconds = measurement.typical_ms * 1e6; nanoseconds > 0) {
    if (measurement.flops > 0)
      rates.push_back(fmt::format("{:.1f} GFLOP/s", measurement.flops / nanoseconds));
    if (measurement.bytes > 0)
      rates.push_back(fmt::format("{:.1f} GB/s", measurement.bytes / nanoseconds));
  }
  list.push_back({"rate", fmt::to_string(fmt::join(rates, ", "))});
  list.push_back({"engine", measurement.engine});
  list.push_back({"kernel", measurement.kernel});
  if (measurement.error) {
    list.push_back(
        {"error", fmt::format("{:.3g} of its own{}", *measurement.error,
                              measurement.is_first_wrong ? "; the first wrong node" : "")});
  }
}

std::string nodes_section(const View& view, std::string_view title, std::span<const Index> nodes) {
  return section(title, node_table(view, nodes), view.width());
}

std::string neighbors(const View& view, std::span<const Index> members) {
  return nodes_section(view, "Producers", producers_of(view, members)) +
         nodes_section(view, "Consumers", consumers_of(view, members));
}

std::string group_summary(const View& view, std::string kind, const Group& group) {
  std::vector<Field> list{{std::move(kind), group.name},
                          {"count", std::to_string(group.nodes.size())}};
  if (group.times.count > 0) {
    list.push_back({"time", time_and_share(view, group.milliseconds)});
    list.push_back({"per node", view.times(group.times)});
  }
  return fields(view, list);
}

std::string group_members(const View& view, const Group& group) {
  return nodes_section(view, view.is_timed() ? "Nodes, slowest first" : "Nodes",
                       slowest_first(view, group.nodes)) +
         neighbors(view, group.nodes);
}

}  // namespace

std::string overview(const Inspection& inspection, const View& view, size_t rows) {
  std::string result =
      fields(view, {{"file", fmt::format("{}: {}, {}", inspection.file.name, inspection.format,
                                         text::byte_text(inspection.file.bytes))},
                    {"run", inspection.run_name},
                    {"graph", census(view)},
                    {"sizes", symbol_ranges(view)},
                    {"memory", arena_sizes(view)},
                    {"time", call_time(view)},
                    {"runs", run_times(view)},
                    {"check", verdict_text(view.graph())}});
  if (inspection.graphs.size() > 1)
    result += section("Graphs", graph_table(inspection, view), view.width());
  result += nodes_section(view, "First wrong", wrong_nodes(view));

  std::vector<Index> constants = nodes_of(view, Kind::Constant);
  std::ranges::stable_sort(constants, std::greater(),
                           [&](Index index) { return bytes_of(view.node(index)); });
  result += excerpt(view, "Inputs", "inputs", nodes_of(view, Kind::Input), rows, value_table);
  result += excerpt(view, "Constants, largest first", "constants", constants, rows, value_table);
  result += excerpt(view, "States", "states", nodes_of(view, Kind::State), rows, value_table);
  result += excerpt(view, view.is_timed() ? "Operators, slowest first" : "Operators",
                    view.is_timed() ? "slowest" : "operators",
                    slowest_first(view, operators_of(view)), rows, node_table);
  result += excerpt(view, "Outputs", "outputs", nodes_of(view, Kind::Output), rows, value_table);
  result +=
      excerpt(view, "By operator type", "types", all_of(view.graph().by_type), rows, type_table);
  return result + excerpt(view, "By module", "modules", main_modules(view), rows, module_table);
}

std::string node_details(const View& view, Index index) {
  const listing::Node& node = view.node(index);
  std::vector<Field> list{
      {std::string(name_of(node.kind)), fmt::format("{} (#{})", node.name, index)},
      {node.kind == Kind::Body ? "label" : "operator", node.op},
      {"module", view.graph().modules[index]},
      {"inside", node.parent < 0 ? "" : view.node(node.parent).name}};
  add_sources(list, view, node);
  for (const listing::Result& result : node.results) {
    list.push_back(
        {"result", result.type + (result.bytes > 0 ? ", " + text::byte_text(result.bytes) : "")});
    if (const auto spread = spread_of(result)) list.push_back({"values", values_of(*spread)});
  }
  add_measurement(list, view, index);

  const std::vector<Index> members = with_contents(view, index);
  const std::span contents = std::span(members).subspan(1);
  double with_all = 0;
  for (const Index member : members) with_all += view.typical_ms(member);
  if (!contents.empty() && with_all > 0) list.push_back({"in all", time_and_share(view, with_all)});

  std::string verbose;
  if (view.is_verbose()) {
    if (node.instruction >= 0) list.push_back({"instruction", std::to_string(node.instruction)});
    if (node.debug_handle >= 0) list.push_back({"debug handle", std::to_string(node.debug_handle)});
    verbose = section("Arguments", fields(view, node.arguments), view.width()) +
              section("Metadata", fields(view, node.metadata), view.width());
  }
  return fields(view, list) + verbose + nodes_section(view, "Holds", contents) +
         neighbors(view, members) + nodes_section(view, "Writes", node.writes) +
         nodes_section(view, "Written by", writers_of(view, index));
}

std::string type_details(const View& view, const Group& type) {
  return group_summary(view, "type", type) + group_members(view, type);
}

std::string module_details(const View& view, const Group& module) {
  return group_summary(view, "module", module) +
         section("Modules", module_table(view, submodules(view, module.name)), view.width()) +
         group_members(view, module);
}

std::string search_results(const View& view, std::string_view part) {
  const auto mentions = [&](std::string_view text) {
    return contains(text::printable(text), part);
  };
  const auto matching = [&](const std::vector<Group>& groups) {
    std::vector<const Group*> found = all_of(groups);
    std::erase_if(found, [&](const Group* group) { return !mentions(group->name); });
    return found;
  };
  std::vector<Index> nodes;
  for (Index k = 0; k < view.node_count(); ++k) {
    const listing::Node& node = view.node(k);
    if (mentions(node.name) || mentions(node.op) || mentions(view.graph().modules[k]) ||
        mentions(types_of(view, k)) || std::ranges::any_of(node.origins, [&](const auto& origin) {
          return mentions(to_string(*origin));
        }))
      nodes.push_back(k);
  }
  const std::string result =
      section("Operator types", type_table(view, matching(view.graph().by_type)), view.width()) +
      section("Modules", module_table(view, matching(view.graph().by_module)), view.width()) +
      nodes_section(view, "Nodes", nodes);
  return result.empty() ? "" : result.substr(1);
}

}  // namespace taper::inspect
