#include "engines/cpu/plan.h"

#include <utility>
#include "base/memory.h"
#include "base/strided_copy.h"
#include "graph/evaluate.h"

namespace taper::cpu {

Planner::Planner(const Graph& graph, std::vector<bool> in_place, int64_t carried,
                 const Machine& machine, ThreadPool& pool, WeightStore& weights)
    : Placement(graph, std::move(in_place)),
      carried_(carried),
      pool_(pool),
      weights_(weights),
      machine_(machine),
      slots_(find_concat_slots(graph)) {
  for (int64_t k = 0; const NodeId id : graph.inputs) {
    define(id,
           add_buffer({Buffer::Input, k++}, graph[id].type.dtype, Layout::contiguous(shape(id))));
  }
}

void Planner::begin_group(Work work) {
  work_ = std::make_shared<Work>(std::move(work));
  ++group_;
}

void Planner::add_step(std::string name, std::function<void(const Frame&)> run,
                       std::function<void(const Frame&)> undo) {
  plan_.steps.push_back(
      {std::make_shared<KernelInfo>(KernelInfo{std::move(name), kEngineName, work_}),
       std::move(run), std::move(undo)});
}

Place Planner::add_buffer(Buffer buffer, DType dtype, Layout layout) {
  plan_.buffers.push_back(buffer);
  lifetimes_.push_back(
      {buffer.kind == Buffer::Scratch ? layout.element_count() * element_size(dtype) : 0, group_,
       group_});
  return {plan_.buffers.size() - 1, dtype, std::move(layout)};
}

Place Planner::touch(Place place) {
  int64_t& last = lifetimes_[place.buffer].last;
  last = std::max(last, group_);
  return place;
}

Place Planner::keep(Place place) {
  lifetimes_[place.buffer].last = INT64_MAX;
  return place;
}

Place Planner::load_constant(NodeId id) { return constant(evaluate_constant(graph(), id)); }

Place Planner::constant(Tensor tensor) {
  const Buffer buffer{.kind = Buffer::Fixed,
                      .address = static_cast<std::byte*>(tensor.mutable_data())};
  const Tensor& kept = plan_.constants.emplace_back(std::move(tensor));
  return add_buffer(buffer, kept.dtype(), Layout::of(kept));
}

Place Planner::load_dense_constant(NodeId id, const Dims& order) {
  const Tensor value = evaluate_constant(graph(), id);
  const Layout stored = Layout::of(value);
  return constant(stored.is_dense(order) ? value
                                         : Tensor::copy_of(view_of(value, stored.permute(order))))
      .with(Layout::dense(value.shape(), order));
}

Place Planner::packed(NodeId id, const std::string& format, int64_t floats,
                      const WeightStore::Packer& pack) {
  return constant(
      {TensorView(weights_.packed(graph(), id, format, floats, pack), {floats}), nullptr});
}

Place Planner::allocate(DType dtype, const Dims& shape, const Dims& order) {
  return add_buffer({Buffer::Scratch}, dtype, Layout::dense(shape, order));
}

Place Planner::move_into_concat(NodeId id) {
  const ConcatSlot home = slots_[id].value();
  if (!hosts_.contains(home.host)) {
    const TensorType& type = graph()[home.host].type;
    hosts_[home.host] = allocate(type.dtype, shape(home.host), channels_last_order(type.rank()));
    plan_.buffers.back().is_host = true;
  }
  const Place host = touch(hosts_[home.host]);
  const Place part = host.with(host.layout.slice(1, home.first_channel, shape(id)[1]));
  define(id, part);
  return part;
}

void Planner::copy(const Place& to, const Place& from) {
  const int64_t elements = to.layout.element_count();
  if (elements == 0) return;
  const StridedCopy copy(to.layout, from.layout.expand(to.shape()), element_size(to.dtype));
  add_step("copy " + to_string(to.shape()), [=](const Frame& frame) {
    frame.for_each_range(copy.pieces(), elements / copy.pieces(),
                         [&](Interval pieces, int /*thread*/) {
                           copy.run(frame.base(to), frame.base(from), pieces);
                         });
  });
}

/// A result that fills a scratch buffer in the right order is written straight to the caller.
void Planner::deliver_outputs() {
  for (int64_t k = 0;
       const NodeId id : std::span(graph().outputs).first(graph().outputs.size() - carried_)) {
    begin_group(work_of_copy(graph()[id]));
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
  for (int64_t k = carried_; k > 0; --k) {
    const NodeId id = graph().outputs.end()[-k];
    begin_group(work_of_copy(graph()[id]));
    const Place target = place(graph().inputs.end()[-k]);
    Place source = place(id);
    if (source.buffer == target.buffer && source.layout.is_contiguous()) continue;
    if (is_carried(source)) {
      const Place saved =
          allocate(source.dtype, source.shape(), identity_order(source.layout.rank()));
      copy(saved, std::exchange(source, saved));
    }
    copies.emplace_back(target, keep(source));
    merge_origins(origins, graph()[id].origins);
  }
  begin_group({std::move(origins)});
  plan_.first_irrevocable = std::ssize(plan_.steps);
  for (const auto& [target, source] : copies) copy(target, source);
}

Plan Planner::finish() && {
  deliver_outputs();
  deliver_carried();
  const MemoryPlan memory = plan_memory(lifetimes_, kAlignment);
  for (size_t k = 0; k < plan_.buffers.size(); ++k) {
    if (plan_.buffers[k].kind == Buffer::Scratch) plan_.buffers[k].position = memory.offsets[k];
  }
  plan_.arena_bytes = memory.bytes;
  return std::move(plan_);
}

}  // namespace taper::cpu
