#include "tools/bench/results/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "tools/bench/results/compare.h"
#include "tools/bench/results/noise.h"
#include "tools/web/assets.h"
#include "tools/web/page.h"

namespace taper::bench {
namespace {

/// A merged file may hold an entry several times. Its nth time goes to the nth part.
std::vector<std::vector<Result>> parts_of(const Results& file) {
  std::vector<std::vector<Result>> parts(1);
  std::map<std::string, size_t> counts;
  for (const Result& result : file.entries) {
    const size_t part = counts[result.id]++;
    if (part == parts.size()) parts.emplace_back();
    parts[part].push_back(result);
  }
  return parts;
}

void add_to_first_run_without(const std::vector<Result>& part, const Results& file,
                              std::vector<Results>& commits) {
  std::set<std::string> ids;
  for (const Result& result : part) ids.insert(result.id);
  const auto is_repeated = [&](const Result& result) { return ids.contains(result.id); };
  for (int run = 1;; ++run) {
    const std::string name = run == 1 ? file.commit : fmt::format("{} ({})", file.commit, run);
    auto commit = std::ranges::find(commits, name, &Results::commit);
    if (commit == commits.end()) commit = commits.insert(commit, {name, file.commit_time});
    if (std::ranges::any_of(commit->entries, is_repeated)) continue;
    commit->entries.insert(commit->entries.end(), part.begin(), part.end());
    return;
  }
}

std::vector<Results> by_commit(const std::vector<Results>& files) {
  std::vector<Results> commits;
  for (const Results& file : files) {
    for (const std::vector<Result>& part : parts_of(file))
      add_to_first_run_without(part, file, commits);
  }
  if (std::ranges::all_of(commits,
                          [](const Results& commit) { return commit.commit_time.has_value(); }))
    std::ranges::stable_sort(commits, {}, &Results::commit_time);
  return commits;
}

/// Numbers stand for ids, since a long history repeats each many times.
using IdNumbers = std::map<std::string, size_t>;

Json entry_json(const Result& result, IdNumbers& ids) {
  Json figures = Json::object();
  for (size_t k = 0; k < kMetricNames.size(); ++k) {
    if (const std::optional<Figure>& figure = result.figures.at(k)) {
      figures[kMetricNames.at(k)] = {{"value", estimate_of(*figure).center},
                                     {"deviation", figure->deviation}};
    }
  }
  Json entry = {{"id", ids.try_emplace(result.id, ids.size()).first->second},
                {"name", result.name},
                {"model", result.model},
                {"machine", result.machine},
                {"figures", std::move(figures)}};
  if (result.failure) entry["failure"] = *result.failure;
  return entry;
}

Json comparison_json(const Comparison& comparison, const IdNumbers& ids) {
  Json changes = Json::array();
  for (const Change& change : comparison.changes) {
    changes.push_back({{"id", ids.at(change.id)}, {"verdict", kVerdictNames.at(change.verdict)}});
    if (change.is_paired())
      changes.back().update({{"change", change.change}, {"noise", change.noise}});
  }
  return {{"summary", comparison.summary()},
          {"warnings", comparison.warnings},
          {"changes", std::move(changes)}};
}

}  // namespace

// viewer/src/bench/data.ts describes the JSON.
std::string render_report(const std::vector<Results>& files, double threshold) {
  IdNumbers ids;
  Json commits = Json::array();
  const std::vector<Results> runs = by_commit(files);
  const Results* previous = nullptr;
  for (const Results& commit : runs) {
    Json json = {{"name", commit.commit}, {"entries", Json::array()}};
    if (commit.commit_time) json["time"] = *commit.commit_time;
    for (const Result& result : commit.entries) json["entries"].push_back(entry_json(result, ids));
    for (size_t k = 0; previous != nullptr && k < kMetricNames.size(); ++k) {
      json["comparisons"][kMetricNames.at(k)] =
          comparison_json(compare(*previous, commit, static_cast<Metric>(k), threshold), ids);
    }
    commits.push_back(std::move(json));
    previous = &commit;
  }
  return web::render_page(json_text({{"threshold", threshold}, {"commits", std::move(commits)}}),
                          {web::assets::bench_script}, web::assets::bench_style);
}

}  // namespace taper::bench
