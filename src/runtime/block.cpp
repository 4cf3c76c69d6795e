#include "runtime/block.h"

#include <algorithm>

#include "base/check.h"
#include "graph/control.h"
#include "graph/guessed_symbols.h"
#include "passes/optimize.h"

namespace taper {
namespace {

/// A block keeps its latest plans while they take no more than this. That is about a hundred of a
/// small transformer's, and few of those for large images, which have an entry for every six
/// pixels.
constexpr int64_t kPlanCacheBytes = int64_t{4} << 20;
/// What a specialized plan counts as, with its own graph and folded constants.
constexpr int64_t kSpecializedPlanBytes = kPlanCacheBytes / 16;
constexpr size_t kFewestPlans = 4;
/// Many inputs of size 0 or 1 have more combinations than are worth keeping.
constexpr size_t kMostCompiled = 64;

}  // namespace

Block::Block(Graph graph, int64_t carried, Environment& environment)
    : graph_(std::move(graph)), carried_(carried), environment_(environment) {
  for (const auto& [name, bounds] : symbols_in(graph_)) {
    symbols_.push_back({name, bounds, &environment.sizes[name],
                        environment.input_symbols.contains(name), is_guessed_symbol(name)});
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

/// The sizes that one compilation serves. For each symbol, this has the value that it is fixed at,
/// or `~k` if it stays dynamic and equal to symbol k, which is usually itself.
///
/// A guessed symbol is most likely a fixed size if it is at its bound, and the same size as another
/// that has its value and bounds. Patterns such as attention match only once that is known.
Dims Block::class_of_sizes() const {
  Dims size_class = sizes_;
  for (int64_t k = 0; k < std::ssize(symbols_); ++k) {
    const Symbol& own = symbols_[k];
    if (own.is_of_input && (sizes_[k] <= 1 || (own.is_guessed && sizes_[k] == own.bounds.max)))
      continue;
    const auto is_same = [&](int64_t other) {
      return own.is_guessed && symbols_[other].is_guessed && sizes_[other] == sizes_[k] &&
             symbols_[other].bounds == own.bounds;
    };
    int64_t first = own.is_of_input ? 0 : k;
    while (first < k && !(symbols_[first].is_of_input && is_same(first))) ++first;
    size_class[k] = ~first;
  }
  return size_class;
}

/// Null if that fails. A fault that is not of symbolic sizes alone shows again in specializing.
std::shared_ptr<CompiledBlock> Block::try_compiling(const Dims& size_class) const {
  Bindings narrowed;
  for (size_t k = 0; k < symbols_.size(); ++k) {
    if (!symbols_[k].is_of_input) continue;
    Size& size = narrowed[symbols_[k].name] = size_class[k];
    if (size_class[k] >= 0) continue;
    const Symbol& first = symbols_[~size_class[k]];
    size = Size::symbol(first.name, intersect(first.bounds, {2, kUnbounded}));
  }
  try {
    return std::make_shared<CompiledBlock>(optimize(specialize(graph_, narrowed)), carried_,
                                           environment_.engines);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    return nullptr;
  }
}

void Block::add_plan(bool profiled) {
  const Dims size_class = class_of_sizes();
  const bool stays_symbolic = !symbols_.empty() && environment_.engines[0]->takes_dynamic_shapes();
  std::shared_ptr<CompiledBlock> symbolic;
  if (stays_symbolic) {
    const auto known = compiled_.find(size_class);
    symbolic = known != compiled_.end() ? known->second : try_compiling(size_class);
  }
  std::shared_ptr<CompiledBlock> compiled = symbolic;
  std::optional<CompiledBlock::Plan> plan;
  if (compiled != nullptr) plan = compiled->plan(environment_.sizes, profiled);
  if (!plan) {
    compiled = std::make_shared<CompiledBlock>(
        symbols_.empty() ? std::move(graph_) : optimize(specialize(graph_, environment_.sizes)),
        carried_, environment_.engines);
    plan = compiled->plan(environment_.sizes, profiled);
  }
  // Only now is a failure known to be of symbolic sizes, and not a passing lack of memory.
  if (stays_symbolic && !compiled_.contains(size_class)) {
    if (compiled_.size() == kMostCompiled) compiled_.clear();
    compiled_[size_class] = symbolic;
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
