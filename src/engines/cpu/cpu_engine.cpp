#include "engines/cpu/cpu_engine.h"

#include <hwy/targets.h>

#include "base/cancellation.h"
#include "base/memory.h"
#include "engines/cpu/adapt.h"
#include "engines/cpu/steps/depthwise.h"
#include "engines/cpu/steps/steps.h"

namespace taper {
namespace cpu {
namespace {

/// Scratch memory that all of an engine's executables share.
struct Arena {
  std::shared_ptr<std::byte> memory;
  int64_t bytes = -1;
};

class CpuExecutable : public Executable {
 public:
  CpuExecutable(Plan plan, ThreadPool& pool, const Arena& arena)
      : plan_(std::move(plan)), pool_(pool), arena_(arena), addresses_(plan_.buffers.size()) {}

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events) override {
    std::ranges::transform(plan_.buffers, addresses_.begin(), [&](const Buffer& buffer) {
      if (buffer.kind == Buffer::Input)
        return static_cast<std::byte*>(const_cast<void*>(inputs[buffer.position]));
      if (buffer.kind == Buffer::Output) return static_cast<std::byte*>(outputs[buffer.position]);
      return buffer.kind == Buffer::Fixed ? buffer.address : arena_.memory.get() + buffer.position;
    });
    const Frame frame{addresses_, pool_};
    EventRecorder recorder(events);
    for (const Step& step : plan_.steps) {
      const int64_t index = &step - plan_.steps.data();
      try {
        if (index < plan_.first_irrevocable) poll_cancellation();
        step.run(frame);
      } catch (const Error& error) {
        for (int64_t k = index; k-- > 0;) {
          if (plan_.steps[k].undo) plan_.steps[k].undo(frame);
        }
        throw located(error, step.kernel->work->origins);
      }
      recorder.end(step.kernel);
    }
  }

 private:
  Plan plan_;
  ThreadPool& pool_;
  const Arena& arena_;
  std::vector<std::byte*> addresses_;
};

void plan_group(Planner& planner, const Group& group) {
  const NodeId id = group.head();
  const Primitive& op = planner.graph()[id].op;
  if (const Dims shape = planner.shape(group.result()); product(shape) == 0) {
    planner.result(group.result(), identity_order(std::ssize(shape)));
  } else if (op.is_elementwise() || op.is<prim::Quantize, prim::Dequantize>()) {
    plan_elementwise(planner, group);
  } else if (op.is_view()) {
    plan_view(planner, id);
  } else {
    op.visit([&](const auto& primitive) {
      if constexpr (requires { plan(planner, primitive, group); }) {
        plan(planner, primitive, group);
      } else {
        unsupported("the CPU engine has no kernel for {}", op.name());
      }
    });
  }
}

/// When each node last reads its operands. The users of a dequantized value may do that for it.
Dims reading_times(const Graph& graph, const std::vector<Group>& groups) {
  Dims times(graph.size());
  for (const Group& group : groups) {
    for (const NodeId id : group.all_nodes()) {
      times[id] = group.result();
      for (const NodeId operand : graph[id].operands) {
        if (graph[operand].op.is<prim::Dequantize, prim::FakeQuantize>())
          times[operand] = group.result();
      }
    }
  }
  return times;
}

class CpuEngine : public Engine {
 public:
  explicit CpuEngine(int threads) : pool_(threads) {}

  std::string_view name() const override { return kEngineName; }
  int threads() const override { return pool_.size(); }
  bool survives_fork() const override { return true; }

  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    using namespace prim;
    const Node& node = graph[id];
    std::vector<const TensorType*> types = {&node.type};
    for (const NodeId operand : node.operands) types.push_back(&graph[operand].type);
    const auto any = [&](const auto& test) {
      return std::ranges::any_of(types, [&](const TensorType* type) { return test(*type); });
    };

    if (any([](const TensorType& type) {
          return always_less(INT32_MAX, element_count(type.shape));
        }))
      return "its kernels count elements in 32 bits";
    if (node.op.is<Random, Bitcast, Opaque, Result>()) return "it has no kernel";
    if (element_count(node.type.shape) == 0 || node.op.is_view() ||
        node.op.is<Update, Concat, Pad, Gather, Check>())
      return "";
    if (any([](const TensorType& type) { return type.dtype == DType::Float64; }))
      return "it does not compute in float64";
    if (any([](const TensorType& type) { return element_count(type.shape) == 0; }))
      return "an operand is empty";
    if (node.op.is_elementwise() || node.op.is_quantization() ||
        node.op.is<Reduce, ArgReduce, CumSum, Sort, Scatter>())
      return "";
    return any([](const TensorType& type) { return type.dtype != DType::Float32; })
               ? "its kernel is for float32"
               : "";
  }

  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    graph = adapt(std::move(graph));
    std::vector<Group> groups = fuse(graph);
    const Machine machine = detect_machine(pool_.size());
    join_feeders(graph, machine, groups);
    Planner planner(graph, find_updates_in_place(graph, reading_times(graph, groups), carried),
                    carried, machine, pool_, weights_);
    for (const Group& group : groups) {
      planner.begin_group(work_of(graph, group.all_nodes()));
      plan_group(planner, group);
    }
    Plan plan = std::move(planner).finish();
    if (plan.arena_bytes > arena_.bytes)
      arena_ = {allocate_pages(plan.arena_bytes), plan.arena_bytes};
    return std::make_unique<CpuExecutable>(std::move(plan), pool_, arena_);
  }

 private:
  ThreadPool pool_;
  WeightStore weights_;
  Arena arena_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Engine> make_cpu_engine(int threads) {
  return std::make_unique<cpu::CpuEngine>(threads);
}

std::string_view cpu_instruction_set() {
  const int64_t target = cpu::simd_facts().target;
  return target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target);
}

}  // namespace taper
