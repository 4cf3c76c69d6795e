#include "tools/bench/results/report.h"

#include <algorithm>

#include "tools/web/assets.h"
#include "tools/web/page.h"

namespace taper::bench {
namespace {

std::vector<Results> by_commit(const std::vector<Results>& files) {
  std::vector<Results> commits;
  for (const Results& file : files) {
    auto commit = std::ranges::find(commits, file.commit, &Results::commit);
    if (commit == commits.end())
      commit = commits.insert(commit, {file.commit, file.commit_time, {}});
    for (const Result& result : file.entries) {
      std::erase_if(commit->entries, [&](const Result& other) { return other.id == result.id; });
      commit->entries.push_back(result);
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
