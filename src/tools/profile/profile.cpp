#include "tools/profile/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tools/profile/tally.h"
#include "tools/profile/typical.h"

namespace taper::profile {
namespace {

constexpr size_t kNamedOperators = 3;
/// Room for the blocks of a deep network, but not for their parts.
constexpr size_t kMostModules = 48;

/// "add" for "aten.add.Tensor" and for "aten::add_.out".
std::string_view short_name(std::string_view op) {
  const size_t colons = op.find("::");
  const size_t dot = op.find('.');
  if (colons != std::string_view::npos) {
    op.remove_prefix(colons + 2);
  } else if (dot != std::string_view::npos) {
    op.remove_prefix(dot + 1);
  }
  op = op.substr(0, op.find('.'));
  return op.ends_with('_') && !op.ends_with("__") ? op.substr(0, op.size() - 1) : op;
}

Row row_of(const Tally& tally, double calls) {
  const bool is_placed = !tally.origins.empty();
  return {.type = tally.type(),
          .name = is_placed ? operator_names(tally.origins) : tally.type(),
          .kernels = tally.kernel_names(),
          .engine = std::string(tally.kernels[0]->engine),
          .shapes = shapes_of(*tally.heaviest),
          .origin = is_placed ? *tally.origins[0] : Origin(),
          .cost = {milliseconds_in(tally.time) / calls, tally.flops / calls,
                   static_cast<double>(tally.bytes) / calls}};
}

void put_slowest_first(auto& items) {
  std::ranges::stable_sort(items, std::greater{},
                           [](const auto& item) { return item.cost.milliseconds; });
}

std::vector<Total> totals_by(const std::vector<Row>& rows, const auto& key_of) {
  std::map<std::string, Total> by_key;
  for (const Row& row : rows) {
    Total& total = by_key[key_of(row)];
    ++total.rows;
    total.cost.milliseconds += row.cost.milliseconds;
    total.cost.flops += row.cost.flops;
    total.cost.bytes += row.cost.bytes;
  }
  std::vector<Total> totals;
  totals.reserve(by_key.size());
  for (auto& [key, total] : by_key) totals.emplace_back(std::move(total)).name = key;
  put_slowest_first(totals);
  return totals;
}

std::string module_at(const Row& row, size_t depth) {
  const std::string& path = row.origin.module;
  size_t end = 0;
  for (size_t k = 0; k < depth && end != std::string::npos; ++k) end = path.find('.', end + 1);
  return path.empty() ? "(top level)" : path.substr(0, end);
}

std::vector<Total> module_totals(const std::vector<Row>& rows) {
  size_t deepest = 0;
  for (const Row& row : rows) {
    const std::string& path = row.origin.module;
    if (!path.empty()) deepest = std::max<size_t>(deepest, 1 + std::ranges::count(path, '.'));
  }
  std::vector<Total> chosen;
  for (size_t depth = 1; depth <= deepest; ++depth) {
    auto finer = totals_by(rows, [&](const Row& row) { return module_at(row, depth); });
    if (finer.size() > kMostModules && chosen.size() > 2) break;
    chosen = std::move(finer);
  }
  return chosen;
}

}  // namespace

Profile summarize(const Recording& recording) {
  std::vector<const TimedCall*> all;
  std::vector<CallTime> times;
  for (const std::vector<TimedCall>& pass : recording.passes) {
    for (const TimedCall& call : pass) {
      all.push_back(&call);
      times.push_back({nanoseconds_in(duration_of(call)), &call != pass.data()});
    }
  }
  const std::vector<size_t> typical = typical_calls(times);
  const auto calls = static_cast<double>(typical.size());
  TallyBook book;
  Clock::duration whole{};
  for (const size_t k : typical) {
    book.add(*all[k]);
    whole += duration_of(*all[k]);
  }

  Profile profile;
  profile.milliseconds = milliseconds_in(whole) / calls;
  Clock::duration in_kernels{};
  for (const Tally& tally : book.tallies()) {
    profile.nodes.push_back(row_of(tally, calls));
    in_kernels += tally.time;
  }
  Row& rest = profile.nodes.emplace_back();
  rest.type = rest.name = rest.kernels = "(between kernels)";
  rest.cost.milliseconds = milliseconds_in(whole - in_kernels) / calls;
  put_slowest_first(profile.nodes);
  profile.types = totals_by(profile.nodes, [](const Row& row) { return row.type; });
  profile.modules = module_totals(profile.nodes);
  return profile;
}

std::string operator_names(const Origins& origins) {
  std::vector<std::string_view> names;
  for (const auto& origin : origins) {
    if (const std::string_view name = short_name(origin->op); std::ranges::count(names, name) == 0)
      names.push_back(name);
  }
  if (names.size() > kNamedOperators) {
    names.resize(kNamedOperators);
    names.emplace_back("…");
  }
  return fmt::format("{}", fmt::join(names, "+"));
}

std::string shapes_of(const Work& work) {
  const auto text = [](const TensorType& type) {
    return fmt::format("{}[{}]", type.dtype == DType::Float32 ? "" : to_string(type.dtype),
                       fmt::join(fixed_dims(type.shape), ","));
  };
  // A bias or a mask, which comes later, says little.
  std::string shapes;
  for (size_t k = 0; k < std::min<size_t>(work.operands.size(), 2); ++k)
    shapes += text(work.operands[k]) + ' ';
  return work.result ? shapes + (shapes.empty() ? "" : "→ ") + text(*work.result) : shapes;
}

}  // namespace taper::profile
