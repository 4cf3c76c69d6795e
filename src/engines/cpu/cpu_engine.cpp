#include "engines/cpu/cpu_engine.h"

#include <hwy/targets.h>

#include "base/cancellation.h"
#include "base/elements.h"
#include "base/memory.h"
#include "base/memory_limit.h"
#include "engines/cpu/adapt.h"
#include "engines/cpu/page_faults.h"
#include "engines/cpu/steps/depthwise.h"
#include "engines/cpu/steps/steps.h"
#include "engines/cpu/steps/winograd.h"

namespace taper {
namespace cpu {
namespace {

/// Scratch memory that all of an engine's executables share.
class Arena {
 public:
  std::byte* data() const { return memory_.get(); }
  std::byte* sparse_data() const { return sparse_memory_.get(); }

  void reserve_sparse(int64_t bytes) {
    if (bytes <= sparse_bytes_) return;
    claims_.push_back(hold_claim(bytes - sparse_bytes_));
    sparse_memory_ = os::map_zeros(bytes, os::PageKind::Small);
    sparse_bytes_ = bytes;
  }

  void reserve(int64_t bytes, ThreadPool& pool) {
    if (bytes <= bytes_) return;
    std::shared_ptr<const void> claim = hold_claim(bytes - std::max<int64_t>(bytes_, 0));
    const bool moves = bytes > capacity_;
    if (moves) {
      // Shapes that keep growing would otherwise fault in all its pages anew for each.
      const int64_t capacity = capacity_ < 0 ? bytes : bytes + (bytes / 2);
      memory_ = reserve_pages(capacity);
      capacity_ = capacity;
    }
    fault_in(memory_.get(), {moves ? 0 : bytes_, bytes}, pool);
    claims_.push_back(std::move(claim));
    bytes_ = bytes;
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::vector<std::shared_ptr<const void>> claims_;  ///< One for each time that it grew.
  int64_t bytes_ = -1;
  int64_t capacity_ = -1;
  std::shared_ptr<std::byte> sparse_memory_;
  int64_t sparse_bytes_ = 0;
};

/// Gives each of a step's siblings an event, with its part of the time.
void share_last_event(std::vector<Event>& events, const Step& step) {
  double later = 0;
  for (const auto& sibling : step.siblings) later += sibling->work->flops;
  for (const auto& sibling : step.siblings) {
    Event& last = events.back();
    const auto rest = std::chrono::duration_cast<Clock::duration>(
        last.duration * (later / (later + last.kernel->work->flops)));
    last.duration -= rest;
    events.push_back({sibling, last.start + last.duration, rest});
    later -= sibling->work->flops;
  }
}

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
      return buffer.kind == Buffer::Constant ? buffer.address : arena_.data() + buffer.position;
    });
    const Frame frame{addresses_, pool_, reinterpret_cast<float*>(arena_.data()),
                      plan_.thread_floats, arena_.sparse_data()};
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
        throw located(error, step.origin ? Origins{step.origin} : Origins());
      }
      recorder.end(step.kernel);
      if (events != nullptr) share_last_event(*events, step);
    }
  }

  int64_t footprint() const override {
    return int64_t{sizeof(*this)} + plan_.step_bytes + plan_.tilings.bytes() +
           static_cast<int64_t>(plan_.buffers.capacity() * sizeof(Buffer));
  }

 private:
  Plan plan_;
  ThreadPool& pool_;
  const Arena& arena_;
  std::vector<std::byte*> addresses_;
};

/// No other engine could take a fused primitive that is too large. A table that one only indexes
/// may have more elements.
void require_small_operands(const Graph& graph, const Node& node) {
  for (const NodeId id :
       std::span(node.operands).subspan(node.op.is<prim::EmbeddingBag>() ? 1 : 0)) {
    const Shape& shape = graph[id].type.shape;
    if (element_count(shape).value() > INT32_MAX)
      unsupported("an operand of {} is too large for the CPU engine", to_string(shape));
  }
}

void plan_group(Planner& planner, const Group& group) {
  planner.begin_group(group);
  const NodeId id = group.head();
  const Primitive& op = planner.graph()[id].op;
  if (op.is_fused()) require_small_operands(planner.graph(), planner.graph()[id]);
  if (const SmallDims shape = planner.shape(group.result()); product(shape) == 0) {
    planner.result(group.result(), row_major_order(std::ssize(shape)));
    for (const Group& sibling : group.siblings) plan_group(planner, sibling);
  } else if (group.rotation) {
    plan_rotation(planner, *group.rotation, group.result());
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

class CpuEngine : public Engine {
 public:
  CpuEngine(std::shared_ptr<ThreadPool> pool, std::shared_ptr<WeightStore> weights,
            Precision precision, int64_t activation_bits)
      : resources_{detect_machine(pool->size()), std::move(pool), std::move(weights),
                   std::min<int64_t>(activation_bits, precision == Precision::Float16 ? 16 : 32)} {}

  std::string_view name() const override { return kEngineName; }
  int threads() const override { return resources_.pool->size(); }
  bool survives_fork() const override { return true; }
  bool has_fused_kernels() const override { return true; }
  bool takes_dynamic_shapes() const override { return true; }

  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    using namespace prim;
    const Node& node = graph[id];
    const auto any = [&](const auto& test) {
      return test(node.type) || std::ranges::any_of(node.operands, [&](NodeId operand) {
               return test(graph[operand].type);
             });
    };

    if (node.op.is_fused()) return "";
    if (any([](const TensorType& type) {
          return always_less(INT32_MAX, element_count(type.shape));
        }))
      return "its kernels count elements in 32 bits";
    if (node.op.is<Opaque, Result, Composite>()) return "it has no kernel";
    if (element_count(node.type.shape) == 0 || node.op.is_view() ||
        node.op.is<Iota, SizeValue, Bitcast, Update, Concat, Pad, Gather, Check>())
      return "";
    if (any([](const TensorType& type) { return element_count(type.shape) == 0; }))
      return "an operand is empty";
    if (node.op.is_elementwise() || node.op.is<Reduce, ArgReduce, CumSum, Sort, Scatter>() ||
        (node.op.is<MatMul>() && is_integer(node.type.dtype)) ||
        (node.op.is<MatMul, Random>() && node.type.dtype == DType::Float64))
      return "";
    if (any([](const TensorType& type) { return type.dtype == DType::Float64; }))
      return "its kernel is not for float64";
    if (node.op.is_quantization() ||
        (node.op.is<Pool>() && graph[node.operands[0]].type.dtype == DType::Float32))
      return "";
    return any([](const TensorType& type) { return type.dtype != DType::Float32; })
               ? "its kernel is for float32"
               : "";
  }

  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    graph = adapt(std::move(graph));
    return plan_graph(graph, FusedGraph(graph, carried), true);
  }

  ShapePlanner prepare_dynamic(const Graph& graph, int64_t carried) override {
    const Graph adapted = adapt(graph);
    return [this, bound = std::make_shared<BoundGraph>(adapted),
            fused = FusedGraph(adapted, carried)](const Bindings& sizes, bool profiled) {
      return plan_graph(bound->bind(sizes), fused, profiled);
    };
  }

 private:
  std::unique_ptr<Executable> plan_graph(const Graph& graph, const FusedGraph& fused,
                                         bool profiled) {
    std::vector<const Group*> groups(fused.groups.size());
    std::ranges::transform(fused.groups, groups.begin(), [](const Group& group) { return &group; });
    Planner planner(graph, fused, resources_, profiled);
    for (const FusedGraph::Feed& feed : fused.feeds) {
      const bool suits = feed.fused.slopes ? winograd_filter(planner, feed.fused.head()).has_value()
                                           : should_feed(graph, resources_.machine, feed.fused);
      if (!suits) continue;
      groups[feed.feeder] = nullptr;
      groups[feed.reader] = &feed.fused;
    }
    for (const Group* group : groups) {
      if (group != nullptr) plan_group(planner, *group);
    }
    Plan plan = std::move(planner).finish();
    arena_.reserve(plan.arena_bytes, *resources_.pool);
    arena_.reserve_sparse(plan.sparse_bytes);
    return std::make_unique<CpuExecutable>(std::move(plan), *resources_.pool, arena_);
  }

  Resources resources_;
  Arena arena_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Engine> make_cpu_engine(std::shared_ptr<ThreadPool> pool,
                                        std::shared_ptr<cpu::WeightStore> weights,
                                        Precision precision, int64_t activation_bits) {
  return std::make_unique<cpu::CpuEngine>(std::move(pool), std::move(weights), precision,
                                          activation_bits);
}

std::unique_ptr<Engine> make_cpu_engine(int threads, Precision precision, int64_t activation_bits) {
  return make_cpu_engine(std::make_shared<ThreadPool>(threads),
                         std::make_shared<cpu::WeightStore>(), precision, activation_bits);
}

std::string_view cpu_instruction_set() {
  const int64_t target = cpu::simd_facts().target;
  return target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target);
}

}  // namespace taper
