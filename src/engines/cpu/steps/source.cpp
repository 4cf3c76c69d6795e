#include "engines/cpu/steps/source.h"

#include "base/memory.h"

namespace taper::cpu {
namespace {

NodeId first_operand(const Planner& planner, const Group& group) {
  return planner.graph()[group.head()].operands[0];
}

}  // namespace

Source::Source(Planner& planner, const Group& group, DType dtype, const SmallDims& order,
               int64_t longest_run)
    : element_size_(element_size(dtype)) {
  const NodeId id = first_operand(planner, group);
  const Node& node = planner.graph()[id];
  if (!group.feeder && node.type.dtype == dtype &&
      (node.is_constant || planner.place(id).layout.is_dense(order))) {
    stored_ = Address::of(planner.dense(id, order));
    return;
  }
  chain_.emplace(planner, group.feeder ? *group.feeder : Group(), id, dtype, order);
  buffer_bytes_ = round_up(longest_run * element_size_, kAlignment);
  stored_ =
      Address::of(planner.allocate(DType::UInt8, {planner.machine().threads * buffer_bytes_}, {0}));
}

SmallDims Source::best_order(Planner& planner, const Group& group) {
  const NodeId id = first_operand(planner, group);
  return group.feeder ? Chain::best_order(planner, *group.feeder, id)
                      : planner.place(id).layout.order();
}

Place Source::store(Planner& planner, const Group& group, const SmallDims& order) {
  const NodeId id = first_operand(planner, group);
  if (!group.feeder) return planner.dense(id, order);
  const Place place = planner.allocate(planner.graph()[id].type.dtype, planner.shape(id), order);
  if (place.layout.element_count() > 0)
    add_chain(planner, Chain(planner, *group.feeder, id, place.dtype, order), place);
  return place;
}

Source::Reader::Reader(const Source& source, const Frame& frame, int thread)
    : memory_(frame.bytes(source.stored_) + (thread * source.buffer_bytes_)),
      element_size_(source.element_size_) {
  if (source.chain_) run_.emplace(*source.chain_, frame, thread);
}

const void* Source::Reader::read(Interval elements) {
  if (!run_) return memory_ + (elements.begin * element_size_);
  run_->compute(elements, memory_);  // A feeder divides no integers.
  return memory_;
}

}  // namespace taper::cpu
