#include "tools/inspect/comparison/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::comparison {
namespace {

using Figures = Both<std::optional<double>>;

constexpr size_t kListedChanges = 5;

struct Metric {
  const char* name;
  std::optional<double> (*of)(const Cost&);
  std::string (*text)(double);

  Figures figures(const Row& row) const { return {of(row.costs[0]), of(row.costs[1])}; }
};

constexpr Metric kTime = {"time", [](const Cost& cost) { return cost.typical_ms; },
                          [](double ms) {
                            return ms < 0.1 ? fmt::format("{:.2f} µs", 1e3 * ms)
                                            : fmt::format("{:.3f} ms", ms);
                          }};
constexpr Metric kWeights = {
    "weights", [](const Cost& cost) { return std::optional<double>(cost.weight_bytes); },
    [](double bytes) { return text::byte_text(std::llround(bytes)); }};
constexpr Metric kError = {"error", [](const Cost& cost) { return cost.error; },
                           [](double error) { return fmt::format("{:.2g}", error); }};

/// A float baseline is seldom checked, so its unknown error counts as none.
double size_of_change(const Metric& metric, const Row& row) {
  const auto [before, after] = metric.figures(row);
  if (!after || (&metric == &kTime && (!before || is_within_spread(row.costs)))) return 0;
  return before == after ? 0 : std::abs(*after - before.value_or(0));
}

std::string percent_text(double before, double after) {
  const double percent = 100 * (after / before - 1);
  if (percent == 0) return "0%";
  return std::abs(percent) < 0.05 ? "<0.1%" : fmt::format("{:+.1f}%", percent);
}

std::vector<std::string> cells_of(std::string name, const Metric& metric, const Figures& figures,
                                  std::string remark = "") {
  const auto& [before, after] = figures;
  const bool has_ratio = before > 0 && after && std::isfinite(*after / *before);
  return {std::move(name), before ? metric.text(*before) : "-", after ? metric.text(*after) : "-",
          has_ratio ? percent_text(*before, *after) : "", std::move(remark)};
}

text::Table table_of(std::string title) {
  constexpr auto kNumber = text::Column::Number;
  return text::Table({{std::move(title), text::Column::Path},
                      {"before", kNumber},
                      {"after", kNumber},
                      {"change", kNumber},
                      {""}});
}

std::string totals_text(const Method& method, const Figures& file_bytes) {
  text::Table table = table_of(text::printable(method.name));
  const Row& total = method.total;
  if (kTime.figures(total) != Figures()) {
    table.add_row(cells_of(kTime.name, kTime, kTime.figures(total),
                           is_within_spread(total.costs) ? "within the runs' spread" : ""));
  }
  table.add_row(cells_of("file", kWeights, file_bytes));
  table.add_row(cells_of(kWeights.name, kWeights, kWeights.figures(total)));
  if (kError.figures(total) != Figures())
    table.add_row(cells_of("output error", kError, kError.figures(total)));
  return table.render(text::terminal_width()) + '\n';
}

std::string changes_text(const Method& method, const Metric& metric) {
  std::vector<const Row*> rows;
  rows.reserve(method.layers.size() + method.remainders.size());
  for (const Row& layer : method.layers) rows.push_back(&layer);
  for (const Row& remainder : method.remainders) rows.push_back(&remainder);
  const auto size = [&](const Row* row) { return size_of_change(metric, *row); };
  std::erase_if(rows, [&](const Row* row) { return size(row) == 0; });
  if (rows.empty()) return "";
  std::ranges::stable_sort(rows, std::greater(), size);
  rows.resize(std::min(rows.size(), kListedChanges));

  text::Table table = table_of(fmt::format("largest changes in {}", metric.name));
  for (const Row* row : rows) {
    const bool is_in_both = row->is_present[0] && row->is_present[1];
    table.add_row(cells_of(row->name, metric, metric.figures(*row),
                           std::string(is_in_both ? "" : status_of(*row))));
  }
  return table.render(text::terminal_width()) + '\n';
}

}  // namespace

std::string summary_of(const Comparison& comparison) {
  const auto& [before, after] = comparison.inspections;
  std::string summary;
  for (const Method& method : comparison.methods) {
    if (method.layers.empty() && comparison.methods.size() > 1) continue;
    summary += totals_text(method, {before->file.bytes, after->file.bytes});
    if (!method.is_related) continue;
    for (const Metric* metric : {&kTime, &kWeights, &kError})
      summary += changes_text(method, *metric);
  }
  return summary;
}

}  // namespace taper::comparison
