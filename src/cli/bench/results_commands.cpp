#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "cli/bench/commands.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "tools/bench/results/compare.h"
#include "tools/bench/results/report.h"
#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

using bench::Change;
using bench::Comparison;

/// After the name.
std::vector<std::string> cells_of(const Change& change, bench::Metric metric) {
  const auto figure = [&](const std::optional<double>& value) {
    return value ? figure_text(metric, *value) : "";
  };
  const std::string noise =
      std::isfinite(change.noise) ? fmt::format("±{:.1f}%", 100 * change.noise) : "?";
  return {figure(change.before), figure(change.after),
          change.is_paired() ? fmt::format("{:+.1f}%", 100 * change.change) : "",
          change.is_paired() ? noise : "", bench::kVerdictNames.at(change.verdict)};
}

void print_table(const Comparison& comparison) {
  using text::Column;
  text::Table table({{"benchmark"},
                     {"base", Column::Number},
                     {"new", Column::Number},
                     {"change", Column::Number},
                     {"noise", Column::Number},
                     {"verdict"}});
  for (const Change& change : comparison.changes) {
    std::vector<std::string> cells = cells_of(change, comparison.metric);
    cells.insert(cells.begin(), change.name);
    table.add_row(std::move(cells));
  }
  print_out("{}\n{}\n", table.render(text::terminal_width()), comparison.summary());
}

/// Only in a code span is text safe from links and mentions too. A table needs its bars escaped.
std::string code_span(std::string_view text, bool is_in_table) {
  std::string body;
  for (const char letter : text::printable(text))
    body += letter == '|' && is_in_table ? "\\|" : std::string(1, letter);
  std::string fence = "`";
  while (body.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 || body.empty() ? " " : "", body);
}

void print_markdown(const Comparison& comparison) {
  const auto table = [&](bool of_called) {
    std::string rows;
    for (const Change& change : comparison.changes) {
      if ((change.verdict <= Change::Fixed) != of_called) continue;
      rows += fmt::format("| {} | {} |\n", code_span(change.name, true),
                          fmt::join(cells_of(change, comparison.metric), " | "));
    }
    return rows.empty() ? ""
                        : "\n| Benchmark | Base | New | Change | Noise | Verdict "
                          "|\n|---|--:|--:|--:|--:|---|\n" +
                              rows;
  };
  print_out("### Benchmarks: {}\n\n{} against {}: {}\n",
            comparison.has_regression() ? "regressed" : "no regression",
            code_span(comparison.new_commit, false), code_span(comparison.base_commit, false),
            comparison.summary());
  for (const std::string& warning : comparison.warnings)
    print_out("\nWarning: {}\n", code_span(warning, false));
  print_out("{}", table(true));
  if (const std::string rest = table(false); !rest.empty())
    print_out("\n<details><summary>With no change called</summary>\n{}\n</details>\n", rest);
}

Json to_json(const Comparison& comparison) {
  const auto or_null = [](const std::optional<double>& value) {
    return value ? Json(*value) : Json();
  };
  Json changes = Json::array();
  for (const Change& change : comparison.changes) {
    changes.push_back({{"id", change.id},
                       {"name", change.name},
                       {"verdict", bench::kVerdictNames.at(change.verdict)},
                       {"base", or_null(change.before)},
                       {"new", or_null(change.after)},
                       {"change", change.is_paired() ? Json(change.change) : Json()},
                       {"noise", change.is_paired() ? Json(change.noise) : Json()}});
  }
  return {{"base_commit", comparison.base_commit},
          {"new_commit", comparison.new_commit},
          {"regressed", comparison.has_regression()},
          {"entries", std::move(changes)}};
}

}  // namespace

void merge_results(const BenchFlags& flags) {
  const bench::Merged merged = bench::merge_results(flags.results);
  print_warnings(merged.warnings);
  print_out("{}\n", cli::json_text(merged.results, /*indent=*/-1));
}

bool compare_results(const BenchFlags& flags) {
  const auto metric = static_cast<bench::Metric>(
      std::ranges::find(bench::kMetricNames, flags.metric) - bench::kMetricNames.begin());
  const bench::Results base = bench::read_results(flags.base);
  const Comparison comparison = bench::compare(base, bench::read_results(flags.current), metric,
                                               flags.threshold_percent / 100);
  require(comparison.pairs > 0, "no id has its {} in both files, so there is nothing to compare",
          flags.metric);
  print_warnings(comparison.warnings);
  if (flags.json) {
    print_json(to_json(comparison));
  } else if (flags.markdown) {
    print_markdown(comparison);
  } else {
    print_table(comparison);
  }
  return !comparison.has_regression();
}

void report_results(const BenchFlags& flags) {
  const std::string output = flags.output.empty() ? "report.html" : flags.output;
  require_distinct({{"-o", output}}, flags.results, "results");
  std::vector<bench::Results> files(flags.results.size());
  std::ranges::transform(flags.results, files.begin(), bench::read_results);
  write_file(output, bench::render_report(files, flags.threshold_percent / 100));
  if (flags.json) return print_json({{"output", output}});
  print_out("wrote {}\n", output);
}

}  // namespace taper::cli
