#include "tools/checker/witness.h"

#include <algorithm>
#include <set>

#include "base/elements.h"
#include "runtime/session.h"
#include "tools/checker/decisions.h"
#include "tools/checker/excerpt.h"

namespace taper::checker {
namespace {

using OnValue = std::function<void(const Tensor&)>;

/// A graph with more outputs, between its own and those that it carries.
struct WatchedBlock {
  WatchedBlock(Graph graph, int64_t carried, const std::set<NodeId>& watched,
               const Engines& engines)
      : first(graph.outputs.size() - carried), count(watched.size()), holder(*engines[0]) {
    graph.outputs.insert(graph.outputs.end() - carried, watched.begin(), watched.end());
    compiled.emplace(holder.absorb(std::move(graph)), carried, engines);
  }

  size_t first;
  size_t count;
  Engine& holder;
  std::optional<CompiledBlock> compiled;
};

class WatchedRun : public Executable {
 public:
  WatchedRun(std::shared_ptr<WatchedBlock> block, CompiledBlock::Plan plan, const OnValue& on_value)
      : block_(std::move(block)), plan_(std::move(plan)), on_value_(on_value) {}

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* /*events*/) override {
    std::vector<Tensor> watched;
    std::vector<void*> all(outputs.begin(), outputs.end());
    for (size_t k = block_->first; k < block_->first + block_->count; ++k) {
      Tensor& value = watched.emplace_back(plan_.outputs[k].dtype, plan_.outputs[k].shape);
      all.insert(all.begin() + static_cast<int64_t>(k), value.mutable_data());
    }
    run_to_host(block_->compiled.value(), plan_, block_->holder, inputs, all);
    std::ranges::for_each(watched, on_value_);
  }

 private:
  std::shared_ptr<WatchedBlock> block_;
  CompiledBlock::Plan plan_;
  const OnValue& on_value_;
};

/// Stands in for a device's engines, and hands them the graphs that they would have got, so that
/// they choose the same kernels.
class WatchingEngine : public Engine {
 public:
  WatchingEngine(const Witness& witness, OnValue on_value)
      : engines_(witness.open_engines()),
        watches_quantizing_(witness.watches_quantizing),
        on_value_(std::move(on_value)) {}

  std::string_view name() const override { return engines_[0]->name(); }
  int threads() const override { return engines_[0]->threads(); }
  bool has_fused_kernels() const override { return engines_[0]->has_fused_kernels(); }
  bool takes_dynamic_shapes() const override { return engines_[0]->takes_dynamic_shapes(); }
  std::string why_unsupported(const Graph& /*graph*/, NodeId /*id*/) const override { return ""; }

  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    const std::shared_ptr<WatchedBlock> block = watch(graph, carried);
    return std::make_unique<WatchedRun>(block, block->compiled.value().plan({}, false).value(),
                                        on_value_);
  }

  ShapePlanner prepare_dynamic(const Graph& graph, int64_t carried) override {
    return [this, block = watch(graph, carried), bound = Engine::prepare_dynamic(graph, carried)](
               const Bindings& sizes, bool profiled) -> std::unique_ptr<Executable> {
      std::optional<CompiledBlock::Plan> plan = block->compiled.value().plan(sizes, profiled);
      if (!plan) return bound(sizes, profiled);
      return std::make_unique<WatchedRun>(block, std::move(*plan), on_value_);
    };
  }

 private:
  std::shared_ptr<WatchedBlock> watch(const Graph& graph, int64_t carried) const {
    std::set<NodeId> watched;
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!is_decision(graph, id) || (graph[id].op.is_quantization() && !watches_quantizing_))
        continue;
      for (const NodeId operand : graph[id].operands) {
        if (!graph[operand].is_constant && is_float(graph[operand].type.dtype))
          watched.insert(operand);
      }
    }
    return std::make_shared<WatchedBlock>(graph, carried, watched, engines_);
  }

  Engines engines_;
  bool watches_quantizing_;
  OnValue on_value_;
};

}  // namespace

Testimony watch_decisions(const Witness& witness, std::span<const Call> calls) {
  Testimony testimony;
  size_t call = 0;
  const auto open_engines = [&] {
    Engines engines;
    engines.push_back(std::make_unique<WatchingEngine>(
        witness, [&](const Tensor& value) { testimony.operands.add(call, as_watched(value)); }));
    return engines;
  };
  Session session(std::make_unique<Session::Impl>(witness.program, witness.options, open_engines));
  for (; call < calls.size(); ++call) testimony.outputs.push_back(session.run(calls[call].views()));
  return testimony;
}

Tensor as_watched(const Tensor& value) {
  return is_half(value.dtype()) ? narrow(widen<float>(value), DType::Float32, value.shape())
                                : value;
}

}  // namespace taper::checker
