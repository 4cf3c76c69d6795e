#include "runtime/stretch.h"

#include <algorithm>

#include "base/check.h"
#include "graph/control.h"
#include "passes/optimize.h"

namespace taper {

Stretch::Stretch(Graph graph, int64_t carried, Environment& environment)
    : graph_(std::move(graph)), carried_(carried), environment_(environment) {
  for (const auto& [name, bounds] : symbols_in(graph_)) sizes_.push_back(&environment.sizes[name]);
  if (sizes_.empty()) add_plan(graph_);
}

Stretch::Plan& Stretch::plan() {
  const auto known = std::ranges::find_if(plans_, [&](const Plan& plan) {
    return std::ranges::equal(plan.sizes, sizes_, {}, {}, &Size::value);
  });
  if (known != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, known);
    return plans_.front();
  }
  try {
    add_plan(optimize(specialize(graph_, environment_.sizes)));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidFile) throw;
    throw Error(ErrorKind::InvalidArgument,
                "the inputs' sizes do not suit the model: " + error.message(), error.location());
  }
  return plans_.front();
}

void Stretch::add_plan(const Graph& fixed) {
  for (int64_t k = carried_; k > 0; --k) {
    const Node& next = fixed[fixed.outputs.end()[-k]];
    const TensorType& before = fixed[fixed.inputs.end()[-k]].type;
    if (next.type != before) {
      throw Error(
          ErrorKind::InvalidFile,
          fmt::format("a value of {} would become {}", to_string(before), to_string(next.type)),
          location_of(next.origins));
    }
  }
  Dims sizes(sizes_.size());
  std::ranges::transform(sizes_, sizes.begin(), &Size::value);
  std::vector<FixedType> outputs;
  outputs.reserve(fixed.outputs.size());
  for (const NodeId id : fixed.outputs)
    outputs.push_back({fixed[id].type.dtype, fixed_dims(fixed[id].type.shape)});
  plans_.push_front(
      {std::move(sizes), std::move(outputs), Schedule(fixed, carried_, environment_.engines)});
  if (plans_.size() > kKeptPlans) plans_.pop_back();
}

}  // namespace taper
