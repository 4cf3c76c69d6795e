#include "runtime/compiled_block.h"

#include <algorithm>
#include <utility>

#include "base/cancellation.h"
#include "base/check.h"
#include "base/layout.h"
#include "passes/hoist.h"
#include "plan/partition.h"

namespace taper {
namespace {

/// An index into `engines` for each node that is computed, and -1 for any other.
Dims choose_engines(const Graph& graph, const Engines& engines) {
  Dims chosen(graph.size(), -1);
  int64_t latest = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is_constant || node.op.is<prim::Input>()) continue;
    const auto supports = [&](const auto& engine) {
      return engine->why_unsupported(graph, id).empty();
    };
    // A view is not worth a trip to another device, and any engine beats the reference at it.
    const bool stays =
        node.op.is_view() && engines[latest]->name() != "reference" && supports(engines[latest]);
    if (!stays) latest = std::ranges::find_if(engines, supports) - engines.begin();
    if (latest == std::ssize(engines)) unsupported("no engine can run {}", node.op.name());
    chosen[id] = latest;
  }
  return chosen;
}

ShapePlanner planner_for(Engine& engine, const Graph& graph, int64_t carried, bool is_dynamic,
                         bool is_revocable) {
  if (is_dynamic) return engine.prepare_dynamic(graph, carried);
  return [&engine, graph, carried, is_revocable](const Bindings& /*sizes*/, bool /*profiled*/) {
    return is_revocable ? engine.prepare_revocable(graph, carried) : engine.prepare(graph, carried);
  };
}

}  // namespace

CompiledBlock::CompiledBlock(Graph graph, int64_t carried, const Engines& engines)
    : graph_(std::move(graph)), carried_(carried) {
  const bool is_dynamic = !symbols_in(graph_).empty();
  const std::vector<bool> is_shape_only =
      is_dynamic ? hoist_shape_only(graph_) : std::vector<bool>(graph_.size());
  const Dims chosen = choose_engines(graph_, engines);
  addresses_.resize(graph_.size());

  // Shape-only nodes have targets of their own, and so segments of their own.
  const auto target_of = [&](NodeId id) {
    return chosen[id] + (is_shape_only[id] ? engines.size() : 0);
  };
  // The last segment writes the caller's outputs, and so runs in every call.
  const auto last_computed = std::ranges::find_if(chosen.rbegin(), chosen.rend(),
                                                  [](int64_t engine) { return engine >= 0; });
  const bool ends_shape_only =
      last_computed != chosen.rend() && is_shape_only[chosen.rend() - last_computed - 1];
  const std::vector<Partition> parts = partition(
      graph_, target_of, carried,
      engines[0]->has_own_memory() ? std::optional<size_t>(0) : std::nullopt, ends_shape_only);
  std::map<NodeId, size_t> buffer_of;
  for (int64_t k = 0; const Partition& part : parts) {
    Engine& engine = *engines[part.target % engines.size()];
    const bool is_last = &part == &parts.back();
    const bool runs_once = part.target >= engines.size();
    shape_only_count_ += runs_once ? 1 : 0;
    // A graph without nodes still has an engine copy its outputs.
    if (!runs_once)
      node_counts_[std::string(engine.name())] += std::max<int64_t>(part.node_count, 1);

    const int64_t own = std::ssize(part.carried);
    Segment& segment = segments_.emplace_back();
    segment.planner = planner_for(engine, part.graph, own, is_dynamic, !is_last && own > 0);
    if (&engine != engines[0].get()) segment.fetch_from = engines[0].get();
    segment.inputs = part.inputs;
    for (const NodeId id : part.inputs) {
      if (!buffer_of.contains(id)) continue;
      int64_t& last = lifetimes_[buffer_of[id]].last;
      last = std::max(last, k);
    }
    segment.handed_on.begin = std::ssize(handed_on_);
    for (const NodeId id : std::span(part.outputs).first(is_last ? 0 : part.outputs.size() - own)) {
      buffer_of[id] = handed_on_.size();
      handed_on_.push_back(id);
      lifetimes_.push_back({0, k, runs_once ? INT64_MAX : k});
    }
    segment.handed_on.end = std::ssize(handed_on_);
    segment.delivered = identity_order(is_last ? std::ssize(graph_.outputs) - carried : 0);
    segment.delivered.insert(segment.delivered.end(), part.carried.begin(), part.carried.end());
    segment.input_data.resize(part.inputs.size());
    segment.output_data.resize(part.outputs.size());
    ++k;
  }

  if (!is_dynamic) return;
  std::vector<const Engine*> engine_of(graph_.size());
  std::ranges::transform(chosen, engine_of.begin(),
                         [&](int64_t index) { return index < 0 ? nullptr : engines[index].get(); });
  std::vector<NodeId> at_borders = handed_on_;
  at_borders.insert(at_borders.end(), graph_.inputs.end() - carried, graph_.inputs.end());
  at_borders.insert(at_borders.end(), graph_.outputs.begin(), graph_.outputs.end());
  guards_.emplace(graph_, std::move(engine_of), std::move(at_borders));
}

std::optional<CompiledBlock::Plan> CompiledBlock::plan(const Bindings& sizes, bool profiled) {
  const Graph* graph = guards_ ? guards_->bind(sizes) : &graph_;
  if (graph == nullptr) return std::nullopt;
  for (int64_t k = carried_; k > 0; --k) {
    const TensorType& before = (*graph)[graph->inputs.end()[-k]].type;
    const Node& next = (*graph)[graph->outputs.end()[-k]];
    if (next.type == before) continue;
    throw Error(
        ErrorKind::InvalidFile,
        fmt::format("a value of {} would become {}", to_string(before), to_string(next.type)),
        location_of(next.origins));
  }

  Plan plan{.outputs = {}, .executables = {}, .memory = {}, .serial = ++plans_made_};
  plan.outputs.reserve(graph->outputs.size());
  for (const NodeId id : graph->outputs)
    plan.outputs.push_back({(*graph)[id].type.dtype, fixed_dims((*graph)[id].type.shape)});
  for (size_t k = 0; k < handed_on_.size(); ++k)
    lifetimes_[k].bytes = byte_count((*graph)[handed_on_[k]].type);
  plan.memory = plan_memory(lifetimes_, kAlignment);
  shape_only_serial_ = 0;  // The arena may move.
  arena_.reserve(plan.memory.bytes);
  for (const Segment& segment : segments_)
    plan.executables.push_back(segment.planner(sizes, profiled));
  return plan;
}

void CompiledBlock::run(Plan& plan, std::span<const void* const> inputs,
                        std::span<void* const> outputs, std::vector<Event>* events) {
  for (size_t k = 0; k < inputs.size(); ++k) addresses_[graph_.inputs[k]] = inputs[k];
  const size_t first = std::exchange(shape_only_serial_, 0) == plan.serial ? shape_only_count_ : 0;
  for (size_t k = first; k < segments_.size(); ++k) {
    if (k == shape_only_count_) shape_only_serial_ = plan.serial;
    try {
      poll_cancellation();
      run_segment(segments_[k], *plan.executables[k], plan.memory, outputs, events);
    } catch (...) {
      for (size_t earlier = first; earlier < k; ++earlier) plan.executables[earlier]->undo();
      throw;
    }
  }
}

void CompiledBlock::run_segment(Segment& segment, Executable& executable, const MemoryPlan& memory,
                                std::span<void* const> outputs, std::vector<Event>* events) {
  std::ranges::transform(segment.inputs, segment.input_data.begin(),
                         [&](NodeId id) { return addresses_[id]; });
  auto output = segment.output_data.begin();
  for (int64_t k = segment.handed_on.begin; k < segment.handed_on.end; ++k)
    addresses_[handed_on_[k]] = *output++ = arena_.data() + memory.offsets[k];
  for (const int64_t index : segment.delivered) *output++ = outputs[index];
  if (segment.fetch_from != nullptr) {
    for (const void* input : segment.input_data) segment.fetch_from->fetch(input);
  }
  executable.run(segment.input_data, segment.output_data, events);
}

}  // namespace taper
