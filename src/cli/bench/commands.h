// The commands of `taper bench`, apart from the parsing of their flags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/bench/suite/selection.h"

namespace taper::cli {

/// Each command has some of these.
struct BenchFlags {
  std::string own_name;  ///< What this program was started as.
  std::string suite;
  bench::Filters filters;
  bench::Shard shard;
  std::optional<int64_t> repetitions;
  std::optional<double> warm_up;
  std::optional<double> seconds;
  std::optional<double> timeout;
  std::string artifacts;
  std::string output;
  std::string commit;
  bool fresh = false;
  bool progress = false;

  std::string execution_config;
  std::string compilation_config;
  std::optional<int64_t> shards;

  std::vector<std::string> results;
  std::string base;
  std::string current;
  std::string metric = "latency";
  double threshold_percent = 10;
  bool markdown = false;
  bool json = false;
};

/// With the flags' timing, and only the entries that their filters and shard leave.
bench::Suite chosen_suite(const BenchFlags& flags);
/// The suite, and the files of all its models, chosen or not.
std::vector<std::string> files_of(const BenchFlags& flags);

void list_benchmarks(const BenchFlags& flags);
void export_configs(const BenchFlags& flags);
void dump_commands(const BenchFlags& flags);
/// Returns whether every entry was measured.
bool run_benchmarks(const BenchFlags& flags);

void merge_results(const BenchFlags& flags);
/// Returns whether nothing regressed.
bool compare_results(const BenchFlags& flags);
void report_results(const BenchFlags& flags);

}  // namespace taper::cli
