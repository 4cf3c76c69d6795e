#include "cli/profile_report.h"

#include <algorithm>
#include <sstream>

#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

using profile::Cost;
using text::Column;
using Cells = std::vector<std::string>;

constexpr const char* kSource = "source";
constexpr size_t kListedNodes = 20;
constexpr size_t kListedTotals = 10;
/// At fewer operations for each byte than this, a matmul waits for memory on any device.
constexpr double kLeastIntensity = 2;

/// Of arithmetic or of memory, whichever bounds it.
std::string rate_of(const Cost& cost) {
  if (cost.bytes == 0 || cost.milliseconds <= 0) return "";
  const bool computes = cost.flops >= kLeastIntensity * cost.bytes;
  const double rate = (computes ? cost.flops : cost.bytes) / cost.milliseconds / 1e6;
  return fmt::format("{:.{}f} {:7}", rate, rate < 10 ? 1 : 0, computes ? "GFLOP/s" : "GB/s");
}

std::vector<std::string> lines_of(const std::vector<Column>& columns,
                                  const std::vector<Cells>& rows, int64_t width) {
  text::Table table(columns);
  for (const Cells& row : rows) table.add_row(row);
  std::vector<std::string> lines;
  std::istringstream stream(table.render(width));
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// Only a terminal has anything cut. If it is too narrow, source lines go below their rows.
std::string rows_text(std::vector<Column> columns, const std::vector<Cells>& rows) {
  const int64_t width = text::terminal_width();
  const auto is_too_wide = [&](const std::string& line) { return text::width_of(line) > width; };
  if (columns.back().title == kSource &&
      std::ranges::any_of(lines_of(columns, rows, text::kAnyWidth), is_too_wide))
    columns.pop_back();
  const std::vector<std::string> lines = lines_of(columns, rows, width);
  std::string all = lines[0] + '\n';
  for (size_t k = 0; k < rows.size(); ++k) {
    all += lines[k + 1] + '\n';
    if (rows[k].size() > columns.size() && !rows[k].back().empty())
      all += text::shorten("          " + text::printable(rows[k].back()), width) + '\n';
  }
  return all + '\n';
}

template <typename Item>
std::string table_text(const std::vector<Item>& items, size_t listed, double whole,
                       std::vector<Column> columns, const auto& cells_of) {
  if (items.empty()) return "";
  columns.insert(columns.begin(),
                 {{"ms", Column::Number}, {"share", Column::Number}, {"rate", Column::Number}});
  std::vector<Cells> rows;
  const auto add = [&](const Cost& cost, Cells cells) {
    cells.insert(cells.begin(),
                 {fmt::format("{:.{}f}", cost.milliseconds, whole < 1 ? 4 : 3),
                  fmt::format("{:.1f}%", 100 * cost.milliseconds / whole), rate_of(cost)});
    rows.push_back(std::move(cells));
  };
  if (items.size() <= listed + 1) listed = items.size();
  Cost rest;
  for (size_t k = 0; k < items.size(); ++k) {
    if (k < listed) {
      add(items[k].cost, cells_of(items[k]));
    } else {
      rest.milliseconds += items[k].cost.milliseconds;
    }
  }
  if (listed < items.size()) add(rest, {fmt::format("({} others)", items.size() - listed)});
  add({.milliseconds = whole}, {"(the call)"});
  return rows_text(std::move(columns), rows);
}

void add_cost(Json& row, const Cost& cost) {
  row.update({{"ms", cost.milliseconds}, {"flops", cost.flops}, {"bytes", cost.bytes}});
}

Json to_json(const std::vector<profile::Total>& totals) {
  Json list = Json::array();
  for (const profile::Total& total : totals) {
    list.push_back({{"name", total.name}, {"nodes", total.rows}});
    add_cost(list.back(), total.cost);
  }
  return list;
}

}  // namespace

std::string profile_text(const profile::Profile& profile) {
  const auto node_cells = [](const profile::Row& row) {
    return Cells{row.name, row.engine, row.shapes, to_string(row.origin)};
  };
  const auto totals_text = [&](const std::vector<profile::Total>& totals, const char* title) {
    return table_text(
        totals, kListedTotals, profile.milliseconds, {{title}, {"nodes", Column::Number}},
        [](const profile::Total& total) { return Cells{total.name, std::to_string(total.rows)}; });
  };
  return table_text(profile.nodes, kListedNodes, profile.milliseconds,
                    {{"node"}, {"engine"}, {"shapes"}, {kSource}}, node_cells) +
         totals_text(profile.types, "operator") + totals_text(profile.modules, "module");
}

Json to_json(const profile::Profile& profile) {
  Json nodes = Json::array();
  for (const profile::Row& row : profile.nodes) {
    nodes.push_back({{"node", row.name},
                     {"operator", row.type},
                     {"kernel", row.kernels},
                     {"engine", row.engine},
                     {"shapes", row.shapes},
                     {"source", to_string(row.origin)},
                     {"module", row.origin.module}});
    if (row.origin.instruction >= 0) nodes.back()["instruction"] = row.origin.instruction;
    if (row.origin.debug_handle >= 0) nodes.back()["debug_handle"] = row.origin.debug_handle;
    add_cost(nodes.back(), row.cost);
  }
  return {{"profile_ms", profile.milliseconds},
          {"profile", nodes},
          {"profile_by_operator", to_json(profile.types)},
          {"profile_by_module", to_json(profile.modules)}};
}

}  // namespace taper::cli
