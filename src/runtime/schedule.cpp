#include "runtime/schedule.h"

#include <algorithm>

#include "base/memory.h"
#include "passes/memory_plan.h"
#include "passes/partition.h"

namespace taper {

Schedule::Schedule(const Graph& graph, int64_t carried,
                   std::span<const std::unique_ptr<Engine>> engines)
    : inputs_(graph.inputs), addresses_(graph.size()) {
  size_t latest = 0;
  const auto engine_for = [&](NodeId id) {
    const auto takes = [&](const auto& engine) { return engine->refusal(graph, id).empty(); };
    // A view is not worth a trip to another device.
    const bool stays =
        graph[id].op.is_view() && latest + 1 < engines.size() && takes(engines[latest]);
    return stays ? latest : latest = std::ranges::find_if(engines, takes) - engines.begin();
  };
  std::vector<Segment> segments = partition(graph, engine_for, carried);
  segments.back().outputs.clear();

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
    Stage stage{
        engine.prepare(std::move(segment.graph), &segment == &segments.back() ? carried : 0),
        segment.target == 0 ? nullptr : engines[0].get(),
        segment.inputs,
        std::vector<const void*>(segment.inputs.size()),
        {}};
    for (const NodeId id : segment.outputs) {
      stage.output_data.push_back(arena_.get() + plan.offsets[buffer_of[id]]);
      addresses_[id] = stage.output_data.back();
    }
    stages_.push_back(std::move(stage));
  }
}

void Schedule::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                   std::vector<Event>* events) {
  for (size_t k = 0; k < inputs.size(); ++k) addresses_[inputs_[k]] = inputs[k];
  for (Stage& stage : stages_) {
    std::ranges::transform(stage.inputs, stage.input_data.begin(),
                           [&](NodeId id) { return addresses_[id]; });
    if (stage.holder != nullptr) {
      for (const void* input : stage.input_data) stage.holder->fetch(input);
    }
    stage.executable->run(stage.input_data, &stage == &stages_.back() ? outputs : stage.output_data,
                          events);
  }
}

}  // namespace taper
