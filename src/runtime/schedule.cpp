#include "runtime/schedule.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/layout.h"
#include "base/memory.h"
#include "plan/memory_plan.h"
#include "plan/partition.h"

namespace taper {

Schedule::Schedule(const Graph& graph, int64_t carried,
                   std::span<const std::unique_ptr<Engine>> engines)
    : inputs_(graph.inputs), addresses_(graph.size()) {
  size_t latest = 0;
  const auto engine_for = [&](NodeId id) {
    const auto takes = [&](const auto& engine) {
      return engine->why_unsupported(graph, id).empty();
    };
    // A view is not worth a trip to another device.
    const bool stays =
        graph[id].op.is_view() && latest + 1 < engines.size() && takes(engines[latest]);
    return stays ? latest : latest = std::ranges::find_if(engines, takes) - engines.begin();
  };
  std::vector<Segment> segments =
      partition(graph, engine_for, carried,
                engines[0]->has_own_memory() ? std::optional<size_t>(0) : std::nullopt);
  // From here on, a segment's outputs are only those that it hands to later ones.
  for (Segment& segment : segments)
    segment.outputs.resize(
        &segment == &segments.back() ? 0 : segment.outputs.size() - segment.carried.size());

  std::vector<Lifetime> lifetimes;
  std::map<NodeId, size_t> buffer_of;
  for (int64_t k = 0; k < std::ssize(segments); ++k) {
    for (const NodeId id : segments[k].inputs) {
      if (buffer_of.contains(id)) lifetimes[buffer_of[id]].last = k;
    }
    for (const NodeId id : segments[k].outputs) {
      buffer_of[id] = lifetimes.size();
      lifetimes.push_back({byte_count(graph[id].type), k, k});
    }
  }
  const MemoryPlan plan = plan_memory(lifetimes, kAlignment);
  arena_ = allocate(plan.bytes);

  for (Segment& segment : segments) {
    Engine& engine = *engines[segment.target];
    // A graph without nodes still has an engine copy its outputs.
    node_counts_[std::string(engine.name())] += std::max<int64_t>(segment.node_count, 1);
    const bool is_last = &segment == &segments.back();
    const int64_t own = std::ssize(segment.carried);
    Stage stage{is_last || own == 0 ? engine.prepare(std::move(segment.graph), own)
                                    : engine.prepare_revocable(segment.graph, own),
                segment.target == 0 ? nullptr : engines[0].get(),
                segment.inputs,
                std::vector<const void*>(segment.inputs.size()),
                {},
                identity_order(is_last ? std::ssize(graph.outputs) - carried : 0)};
    stage.delivered.insert(stage.delivered.end(), segment.carried.begin(), segment.carried.end());
    for (const NodeId id : segment.outputs) {
      stage.output_data.push_back(arena_.get() + plan.offsets[buffer_of[id]]);
      addresses_[id] = stage.output_data.back();
    }
    stage.output_data.resize(stage.output_data.size() + stage.delivered.size());
    stages_.push_back(std::move(stage));
  }
}

void Schedule::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                   std::vector<Event>* events) {
  for (size_t k = 0; k < inputs.size(); ++k) addresses_[inputs_[k]] = inputs[k];
  for (Stage& stage : stages_) {
    std::ranges::transform(stage.inputs, stage.input_data.begin(),
                           [&](NodeId id) { return addresses_[id]; });
    std::ranges::transform(stage.delivered, stage.output_data.end() - std::ssize(stage.delivered),
                           [&](int64_t index) { return outputs[index]; });
    try {
      poll_cancellation();
      if (stage.fetch_from != nullptr) {
        for (const void* input : stage.input_data) stage.fetch_from->fetch(input);
      }
      stage.executable->run(stage.input_data, stage.output_data, events);
    } catch (const Error&) {
      for (Stage& earlier : std::span(stages_.data(), &stage)) earlier.executable->undo();
      throw;
    }
  }
}

}  // namespace taper
