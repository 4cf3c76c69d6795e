#include "engines/cpu/plan.h"

#include <ranges>
#include <utility>

#include "base/memory.h"
#include "base/strided_copy.h"
#include "engines/cpu/kernels/elements.h"
#include "graph/evaluate.h"
#include "passes/optimize.h"

namespace taper::cpu {
namespace {

/// The first that any of the nodes has, or null.
std::shared_ptr<const Origin> first_origin(const Graph& graph, std::span<const NodeId> nodes) {
  for (const NodeId id : nodes) {
    if (!graph[id].origins.empty()) return graph[id].origins.front();
  }
  return nullptr;
}

/// A copy, if it is a short vector. Reading a norm's gain or a bias from a mapped file would also
/// map hundreds of kilobytes of the packed weights around it.
Tensor detached(const Tensor& constant) {
  constexpr int64_t kLongestCopied = 16384;
  const int64_t count = constant.element_count();
  const bool is_short_vector = count <= kLongestCopied && constant.is_contiguous() &&
                               std::ranges::count(constant.shape(), count) == 1;
  return is_short_vector ? Tensor::copy_of(constant) : constant;
}

/// Where `merge_projections` made the group's matmul, the part of its work that is each layer's.
[[gnu::cold]] std::vector<std::shared_ptr<const Work>> merged_layers(const Graph& graph,
                                                                     const Group& group,
                                                                     const Work& whole) {
  std::vector<std::shared_ptr<const Work>> layers;
  if (!graph[group.head()].op.is<prim::MatMul>() || whole.result->rank() != 2 || whole.flops == 0)
    return layers;
  const Size& columns = whole.result->shape[1];
  int64_t covered = 0;
  for (NodeId id = group.result() + 1;
       id < graph.size() && (graph[id].op.is_view() || graph[id].is_constant); ++id) {
    const Node& slice = graph[id];
    const auto* op = slice.op.as<prim::Slice>();
    if (op == nullptr || op->axis != 1 || slice.operands[0] != group.result()) continue;
    // The slices within one operator, such as of an LSTM's gates, are no layers.
    if (slice.origins.empty() || std::ranges::count(whole.origins, slice.origins[0]) == 0 ||
        (!layers.empty() && layers.back()->origins[0] == slice.origins[0]))
      return {};
    const int64_t own = slice.type.shape[1].value();
    Work part{slice.origins, whole.operands, slice.type, whole.flops * own / columns.value(),
              whole.bytes / columns.value() * own};
    part.operands[1].shape.back() = own;
    layers.push_back(std::make_shared<Work>(std::move(part)));
    covered += own;
  }
  if (covered != columns.value()) layers.clear();
  return layers;
}

MemoryPlan place_buffers(std::span<const Lifetime> buffers, int64_t threads) {
  // A larger arena leaves the caches, and then no core owns any of it.
  constexpr int64_t kMostCachedBytes = int64_t{24} << 20;
  if (threads > 1) {
    MemoryPlan by_size = plan_memory_by_size(buffers, kAlignment);
    if (by_size.bytes <= kMostCachedBytes) return by_size;
  }
  return plan_memory(buffers, kAlignment);
}

}  // namespace

Planner::Planner(const Graph& graph, const FusedGraph& fused, const Resources& resources,
                 bool is_profiled)
    : Placement(graph, fused.in_place),
      fused_(fused),
      resources_(resources),
      is_profiled_(is_profiled) {
  plan_.constants = fused.constants;
  plan_.steps.reserve(fused.groups.size());
  plan_.buffers.reserve(graph.size());
  lifetimes_.reserve(graph.size());
  for (int64_t k = 0; const NodeId id : graph.inputs) {
    define(id,
           add_buffer({Buffer::Input, k++}, graph[id].type.dtype, Layout::contiguous(shape(id))));
  }
}

void Planner::begin_group(const Group& group) {
  ++group_;
  thread_floats_ = 0;
  nodes_ = group.nodes;
  if (!is_profiled_) return;
  work_ = std::make_shared<Work>(work_of(graph(), group.all_nodes()));
  merged_ = merged_layers(graph(), group, *work_);
  if (!merged_.empty()) work_ = merged_[0];
}

void Planner::begin_copy_of(const NodeId& id) {
  ++group_;
  nodes_ = {&id, 1};
  if (is_profiled_) work_ = std::make_shared<Work>(work_of_copy(graph()[id]));
}

void Planner::push_step(const std::string& name, std::function<void(const Frame&)> run,
                        std::function<void(const Frame&)> undo) {
  plan_.steps.push_back({std::move(run), std::move(undo), first_origin(graph(), nodes_),
                         is_profiled_
                             ? std::make_shared<KernelInfo>(KernelInfo{name, kEngineName, work_})
                             : nullptr});
  for (size_t k = 1; k < merged_.size() && work_ == merged_[0]; ++k) {
    plan_.steps.back().siblings.push_back(
        std::make_shared<KernelInfo>(KernelInfo{name, kEngineName, merged_[k]}));
  }
}

void Planner::attribute_last_step(NodeId id) {
  Step& step = plan_.steps.back();
  step.origin = first_origin(graph(), {&id, 1});
  if (!is_profiled_) return;
  step.kernel = std::make_shared<KernelInfo>(KernelInfo{
      step.kernel->name, kEngineName, std::make_shared<Work>(Work{graph()[id].origins})});
}

void Planner::add_sibling(const std::string& name, const Group& sibling) {
  if (!is_profiled_) return;
  const auto work = std::make_shared<Work>(work_of(graph(), sibling.nodes));
  // The group's earlier steps prepare the input, such as by rounding it, for the sibling too.
  for (Step& step : std::views::reverse(plan_.steps)) {
    if (step.kernel->work != work_) break;
    const std::string& own = &step == &plan_.steps.back() ? name : step.kernel->name;
    step.siblings.push_back(std::make_shared<KernelInfo>(KernelInfo{own, kEngineName, work}));
  }
}

Place Planner::add_buffer(Buffer buffer, DType dtype, const Layout& layout) {
  plan_.buffers.push_back(buffer);
  lifetimes_.push_back(
      {buffer.kind == Buffer::Scratch ? layout.element_count() * element_size(dtype) : 0, group_,
       group_});
  return {plan_.buffers.size() - 1, dtype, layout};
}

void Planner::touch(const Place& place) {
  int64_t& last = lifetimes_[place.buffer].last;
  last = std::max(last, group_);
}

Place Planner::keep(const Place& place) {
  lifetimes_[place.buffer].last = INT64_MAX;
  return place;
}

Place Planner::constant(const TensorView& tensor) {
  auto* address = static_cast<std::byte*>(const_cast<void*>(tensor.data()));
  return add_buffer({.kind = Buffer::Constant, .address = address}, tensor.dtype(),
                    Layout::of(tensor));
}

Address Planner::contiguous_address(NodeId id) {
  const Node& node = graph()[id];
  if (!node.is_constant) return Address::of(contiguous(id));
  return {dense_constant(id, row_major_order(node.type.rank())).data()};
}

Place Planner::derived(NodeId id, std::string_view name, const std::function<Place()>& make) {
  auto known = derived_.find({id, name});
  if (known == derived_.end()) known = derived_.emplace(std::pair(id, name), make()).first;
  touch(known->second);
  return known->second;
}

/// A small one is not worth looking for in other sessions.
Tensor Planner::shared_constant(NodeId id, const Format& format,
                                const std::function<Tensor()>& compute) {
  if (product(shape(id)) <= kFoldLimit) return compute();
  return weights().shared(graph(), id, to_string(format), compute);
}

Place Planner::load_constant(NodeId id) {
  const Format format{"value"};
  return constant(cached(id, format, [&] {
    if (const auto* stored = graph()[id].op.as<prim::Constant>()) return detached(stored->tensor);
    return shared_constant(id, format, [&] { return evaluate_constant(graph(), id); });
  }));
}

Place Planner::load_dense_constant(NodeId id, const SmallDims& order) {
  return constant(dense_constant(id, order));
}

const Tensor& Planner::dense_constant(NodeId id, const SmallDims& order) {
  const Format format{"dense", order};
  const auto compute = [&] {
    Tensor value = detached(evaluate_constant(graph(), id));
    const Layout stored = Layout::of(value);
    if (!stored.is_dense(order)) value = Tensor::copy_of(view_of(value, stored.permute(order)));
    return view_of(value, Layout::dense(stored.shape, order));
  };
  return cached(id, format, [&] { return shared_constant(id, format, compute); });
}

Place Planner::allocate(DType dtype, const SmallDims& shape, const SmallDims& order) {
  return add_buffer({Buffer::Scratch}, dtype, Layout::dense(shape, order));
}

ThreadScratch Planner::thread_scratch(int64_t floats) {
  const ThreadScratch scratch{thread_floats_};
  thread_floats_ += round_up(floats, kLineFloats);
  plan_.thread_floats = std::max(plan_.thread_floats, thread_floats_);
  return scratch;
}

bool Planner::is_concat_in_use(NodeId id) const {
  const std::optional<ConcatSlot>& slot = fused_.concat_slots[id];
  return slot && concats_.contains(slot->concat);
}

Place Planner::move_into_concat(NodeId id) {
  const ConcatSlot slot = fused_.concat_slots[id].value();
  if (!concats_.contains(slot.concat)) {
    const TensorType& type = graph()[slot.concat].type;
    concats_[slot.concat] =
        allocate(type.dtype, shape(slot.concat), channels_last_order(type.rank()));
    plan_.buffers.back().is_concat = true;
  }
  const Place& whole = concats_[slot.concat];
  touch(whole);
  const Place part = whole.with(whole.layout.slice(1, slot.first_channel, shape(id)[1]));
  define(id, part);
  return part;
}

void Planner::copy(const Place& to, const Place& from) {
  const int64_t elements = to.layout.element_count();
  if (elements == 0) return;
  const StridedCopy copy(to.layout, from.layout.expand(to.shape()), element_size(to.dtype));
  add_step(label("copy {}", to.shape()), [=](const Frame& frame) {
    frame.for_each_range(copy.pieces(), elements / copy.pieces(),
                         [&](Interval pieces, int /*thread*/) {
                           copy.run(frame.base(to), frame.base(from), pieces, copy_block_simd);
                         });
  });
}

/// A result that fills a scratch buffer in the right order is written straight to the caller.
void Planner::deliver_outputs() {
  for (int64_t k = 0; const NodeId& id :
                      std::span(graph().outputs).first(graph().outputs.size() - fused_.carried)) {
    begin_copy_of(id);
    const Place source = place(id);
    const Buffer output{Buffer::Output, k++};
    if (plan_.buffers[source.buffer].kind == Buffer::Scratch && source.layout.is_contiguous() &&
        lifetimes_[source.buffer].bytes == byte_count(graph()[id].type)) {
      plan_.buffers[source.buffer] = output;
      lifetimes_[source.buffer].bytes = 0;
    } else {
      copy(add_buffer(output, source.dtype, Layout::contiguous(source.shape())), source);
    }
  }
}

/// Last of all, when no step can fail or needs the old values.
void Planner::deliver_carried() {
  std::vector<std::pair<Place, Place>> copies;
  Origins origins;
  for (int64_t k = fused_.carried; k > 0; --k) {
    const NodeId& id = graph().outputs.end()[-k];
    begin_copy_of(id);
    const Place target = place(graph().inputs.end()[-k]);
    Place source = place(id);
    if (source.buffer == target.buffer && source.layout.is_contiguous()) continue;
    if (is_carried(source)) {
      const Place saved =
          allocate(source.dtype, source.shape(), row_major_order(source.layout.rank()));
      copy(saved, std::exchange(source, saved));
    }
    copies.emplace_back(target, keep(source));
    merge_origins(origins, graph()[id].origins);
  }
  ++group_;
  work_ = std::make_shared<Work>(Work{std::move(origins)});
  plan_.first_irrevocable = std::ssize(plan_.steps);
  for (const auto& [target, source] : copies) copy(target, source);
}

Plan Planner::finish() && {
  deliver_outputs();
  deliver_carried();
  const MemoryPlan memory = place_buffers(lifetimes_, machine().threads);
  const int64_t start = machine().threads * plan_.thread_floats * int64_t{sizeof(float)};
  for (size_t k = 0; k < plan_.buffers.size(); ++k) {
    if (plan_.buffers[k].kind == Buffer::Scratch)
      plan_.buffers[k].position = start + memory.offsets[k];
  }
  plan_.arena_bytes = start + memory.bytes;
  return std::move(plan_);
}

}  // namespace taper::cpu
