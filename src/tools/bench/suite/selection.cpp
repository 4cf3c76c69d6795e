#include "tools/bench/suite/selection.h"

#include <regex.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "base/check.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

struct PartFilter {
  std::string_view what;
  const Words& wanted;
  const Part& (*part_of)(const Entry&);

  void require_known(const std::vector<Entry>& entries) const {
    Words known;
    for (const Entry& entry : entries) append(known, part_of(entry).labels());
    for (const std::string& word : wanted) {
      if (std::ranges::count(known, word) > 0) continue;
      throw Error(ErrorKind::InvalidArgument,
                  fmt::format("the suite has no {} with the name or tag '{}'", what, word), "",
                  text::suggestion(word, known));
    }
  }

  bool passes(const Entry& entry) const {
    const Words words = part_of(entry).labels();
    return wanted.empty() || std::ranges::find_first_of(words, wanted) != words.end();
  }
};

void keep_matches(std::vector<Entry>& entries, const std::string& pattern) {
  // A name, as it is listed, has brackets.
  const auto has_other_name = [&](const Entry& entry) { return entry.name() != pattern; };
  if (!std::ranges::all_of(entries, has_other_name)) {
    std::erase_if(entries, has_other_name);
    return;
  }
  regex_t regex;
  if (const int status = regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NOSUB); status != 0) {
    std::array<char, 128> reason{};
    regerror(status, &regex, reason.data(), reason.size());
    fail(ErrorKind::InvalidArgument, "the filter '{}' is not a regular expression: {}", pattern,
         reason.data());
  }
  const std::unique_ptr<regex_t, decltype(&regfree)> compiled(&regex, regfree);
  std::erase_if(entries, [&](const Entry& entry) {
    return regexec(compiled.get(), entry.name().c_str(), 0, nullptr, 0) != 0;
  });
}

}  // namespace

std::vector<Entry> filtered(std::vector<Entry> entries, const Filters& filters) {
  const std::array<PartFilter, 4> parts = {{
      {"model", filters.models, [](const Entry& e) -> const Part& { return e.module.model; }},
      {"compile configuration", filters.compiles,
       [](const Entry& e) -> const Part& { return e.module.compile; }},
      {"run configuration", filters.runs, [](const Entry& e) -> const Part& { return e.run; }},
      {"device", filters.devices, [](const Entry& e) -> const Part& { return e.device; }},
  }};
  for (const PartFilter& part : parts) part.require_known(entries);
  std::erase_if(entries, [&](const Entry& entry) {
    return !std::ranges::all_of(parts, [&](const PartFilter& part) {
      return part.passes(entry);
    }) || (filters.id && (filters.id->empty() || !entry.id().starts_with(*filters.id)));
  });
  if (!filters.pattern.empty()) keep_matches(entries, filters.pattern);
  if (entries.empty()) {
    throw Error(ErrorKind::InvalidArgument, "no entry passes the filters", "",
                "`taper bench list` shows the names and ids");
  }
  return entries;
}

std::vector<Entry> in_shard(const std::vector<Entry>& entries, Shard shard) {
  std::vector<Entry> kept;
  std::map<std::string, int64_t> seen;
  for (const Entry& entry : entries) {
    if (seen[entry.device.name]++ % shard.count == shard.index) kept.push_back(entry);
  }
  return kept;
}

}  // namespace taper::bench
