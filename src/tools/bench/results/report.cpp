#include "tools/bench/results/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tools/web/assets.h"
#include "tools/web/page.h"

namespace taper::bench {
namespace {

std::vector<Results> by_commit(const std::vector<Results>& files) {
  std::vector<Results> commits;
  for (const Results& file : files) {
    std::set<std::string> ids;
    for (const Result& result : file.entries) ids.insert(result.id);
    const auto is_repeated = [&](const Result& result) { return ids.contains(result.id); };
    for (int run = 1;; ++run) {
      const std::string name = run == 1 ? file.commit : fmt::format("{} ({})", file.commit, run);
      auto commit = std::ranges::find(commits, name, &Results::commit);
      if (commit == commits.end()) commit = commits.insert(commit, {name, file.commit_time});
      if (std::ranges::any_of(commit->entries, is_repeated)) continue;
      commit->entries.insert(commit->entries.end(), file.entries.begin(), file.entries.end());
      break;
    }
  }
  if (std::ranges::all_of(commits,
                          [](const Results& commit) { return commit.commit_time.has_value(); }))
    std::ranges::stable_sort(commits, {}, &Results::commit_time);
  return commits;
}

/// As viewer/src/bench/data.ts describes it.
Json entry_json(const Result& result) {
  Json figures = Json::object();
  for (size_t k = 0; k < kMetricNames.size(); ++k) {
    if (const std::optional<Figure>& figure = result.figures.at(k))
      figures[kMetricNames.at(k)] = {{"mean", figure->mean}, {"deviation", figure->deviation}};
  }
  Json entry = {{"id", result.id},
                {"name", result.name},
                {"model", result.model},
                {"machine", result.machine},
                {"figures", std::move(figures)}};
  if (result.failure) entry["failure"] = *result.failure;
  return entry;
}

}  // namespace

std::string render_report(const std::vector<Results>& files) {
  Json commits = Json::array();
  for (const Results& commit : by_commit(files)) {
    Json entries = Json::array();
    for (const Result& result : commit.entries) entries.push_back(entry_json(result));
    commits.push_back({{"name", commit.commit}, {"entries", std::move(entries)}});
    if (commit.commit_time) commits.back()["time"] = *commit.commit_time;
  }
  return web::render_page(json_text(commits), {web::assets::bench_script},
                          web::assets::bench_style);
}

}  // namespace taper::bench
