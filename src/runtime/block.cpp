#include "runtime/block.h"

#include <algorithm>

#include "base/check.h"
#include "graph/control.h"
#include "passes/optimize.h"

namespace taper {
namespace {

constexpr int64_t kDynamic = -1;

/// A block keeps its latest plans while they take no more than this. That is hundreds of a
/// transformer's, and few of those for large images, which have an entry for every six pixels.
constexpr int64_t kPlanCacheBytes = int64_t{16} << 20;
/// What a specialized plan counts as, with its own graph and folded constants.
constexpr int64_t kSpecializedPlanBytes = kPlanCacheBytes / 16;
constexpr size_t kFewestPlans = 4;
/// Many inputs of size 0 or 1 have more combinations than are worth keeping.
constexpr size_t kMostCompiled = 64;

}  // namespace

Block::Block(Graph graph, int64_t carried, Environment& environment)
    : graph_(std::move(graph)), carried_(carried), environment_(environment) {
  for (const auto& [name, bounds] : symbols_in(graph_)) {
    symbols_.push_back(
        {name, bounds, &environment.sizes[name], environment.input_symbols.contains(name)});
  }
  sizes_.resize(symbols_.size());
  if (symbols_.empty()) add_plan(true);
}

std::span<const FixedType> Block::select_plan(bool profiled) {
  std::ranges::transform(symbols_, sizes_.begin(),
                         [](const Symbol& symbol) { return symbol.value->value(); });
  if (const auto known = plans_by_sizes_.find(sizes_); known != plans_by_sizes_.end()) {
    plans_.splice(plans_.begin(), plans_, known->second);
    if (plans_.front().is_profiled || !profiled) return plans_.front().plan.outputs;
    forget(plans_.begin());
  }
  try {
    add_plan(profiled);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidFile) throw;
    throw Error(ErrorKind::InvalidArgument,
                "the inputs' sizes do not suit the model: " + error.message(), error.location());
  }
  return plans_.front().plan.outputs;
}

void Block::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                std::vector<Event>* events) {
  plans_.front().compiled->run(plans_.front().plan, inputs, outputs, events);
}

std::shared_ptr<CompiledBlock> Block::compiled_with_dynamic_shapes() {
  if (symbols_.empty() || !environment_.engines[0]->takes_dynamic_shapes()) return nullptr;
  Dims key = sizes_;
  for (size_t k = 0; k < key.size(); ++k) {
    if (key[k] > 1 || !symbols_[k].is_of_input) key[k] = kDynamic;
  }
  if (const auto known = compiled_.find(key); known != compiled_.end()) return known->second;

  Bindings narrowed;
  for (size_t k = 0; const Symbol& symbol : symbols_) {
    const int64_t value = key[k++];
    if (!symbol.is_of_input) continue;
    narrowed[symbol.name] =
        value != kDynamic ? value
                          : Size::symbol(symbol.name, intersect(symbol.bounds, {2, kUnbounded}));
  }
  std::shared_ptr<CompiledBlock> compiled;
  try {
    compiled = std::make_shared<CompiledBlock>(optimize(specialize(graph_, narrowed)), carried_,
                                               environment_.engines);
  } catch (const Error& error) {
    // Any fault that is not of symbolic sizes alone shows again when the graph is specialized.
    if (error.kind() == ErrorKind::Cancelled) throw;
  }
  if (compiled_.size() == kMostCompiled) compiled_.clear();
  return compiled_[key] = compiled;
}

void Block::add_plan(bool profiled) {
  std::shared_ptr<CompiledBlock> compiled = compiled_with_dynamic_shapes();
  std::optional<CompiledBlock::Plan> plan;
  if (compiled != nullptr) plan = compiled->plan(environment_.sizes, profiled);
  if (!plan) {
    compiled = std::make_shared<CompiledBlock>(
        symbols_.empty() ? std::move(graph_) : optimize(specialize(graph_, environment_.sizes)),
        carried_, environment_.engines);
    plan = compiled->plan(environment_.sizes, profiled);
  }

  int64_t footprint = 0;
  for (const auto& executable : plan.value().executables) footprint += executable->footprint();
  if (!compiled->is_dynamic()) footprint = std::max(footprint, kSpecializedPlanBytes);
  plans_.push_front(
      {sizes_, compiled, std::move(plan).value(), profiled || !compiled->is_dynamic(), footprint});
  plans_by_sizes_[sizes_] = plans_.begin();
  footprint_ += footprint;
  while (footprint_ > kPlanCacheBytes && plans_.size() > kFewestPlans)
    forget(std::prev(plans_.end()));
}

void Block::forget(std::list<CachedPlan>::iterator plan) {
  footprint_ -= plan->footprint;
  plans_by_sizes_.erase(plan->sizes);
  plans_.erase(plan);
}

void Block::count_nodes(std::map<std::string, int64_t>& counts) const {
  if (plans_.empty()) return;
  for (const auto& [engine, count] : plans_.front().compiled->node_counts())
    counts[engine] += count;
}

}  // namespace taper
