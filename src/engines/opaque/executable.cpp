#include "engines/opaque/executable.h"

#include <algorithm>
#include <cstring>

#include "base/layout.h"
#include "graph/evaluate.h"

namespace taper {
namespace {

/// Where a value is during a run.
struct Slot {
  enum Kind : uint8_t { Own, Input, Output } kind = Own;
  size_t index = 0;
  Tensor own = {};
};

struct Call {
  OpaqueKernel kernel;
  Origins origins;
  std::vector<Slot> slots;  ///< Of its operands, and then of its results.
  std::vector<const void*> addresses;
};

struct Copy {
  Slot from;
  Slot to;
  int64_t bytes;
};

Slot own_slot(const TensorType& type) {
  return {.own = Tensor(type.dtype, fixed_dims(type.shape))};
}

class OpaqueExecutable final : public Executable {
 public:
  OpaqueExecutable(const Graph& graph, int64_t carried,
                   const std::function<OpaqueKernel(NodeId)>& kernel_of)
      : first_carried_(graph.outputs.size() - carried) {
    std::vector<std::optional<Slot>> slots(graph.size());
    for (size_t k = 0; k < graph.inputs.size(); ++k) slots[graph.inputs[k]] = {Slot::Input, k};
    const auto slot_of = [&](NodeId id) -> const Slot& {
      if (!slots[id]) slots[id] = {.own = contiguous(evaluate_constant(graph, id))};
      return *slots[id];
    };
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!graph[id].op.is<prim::Opaque>()) continue;
      Call call{kernel_of(id), graph[id].origins, {}, {}};
      for (const NodeId operand : graph[id].operands) call.slots.push_back(slot_of(operand));
      for (int64_t k = 0; const TensorType& type : graph[id].op.as<prim::Opaque>()->results) {
        const NodeId result = find_result(graph, id, k++);
        const size_t output = std::ranges::find(graph.outputs, result) - graph.outputs.begin();
        // What is carried changes only once nothing can fail.
        call.slots.push_back(output < first_carried_ ? Slot{Slot::Output, output} : own_slot(type));
        if (result >= 0) slots[result] = call.slots.back();
      }
      call.addresses.resize(call.slots.size());
      calls_.push_back(std::move(call));
    }
    plan_copies(graph, slot_of);
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events) override {
    const auto address = [&](const Slot& slot) -> const void* {
      if (slot.kind == Slot::Own) return slot.own.data();
      return slot.kind == Slot::Input ? inputs[slot.index] : outputs[slot.index];
    };
    for (Call& call : calls_) {
      std::ranges::transform(call.slots, call.addresses.begin(), address);
      try {
        call.kernel(call.addresses, events);
      } catch (const Error& error) {
        throw located(error, call.origins);
      }
    }
    for (const auto& [from, to, bytes] : copies_)
      std::memcpy(const_cast<void*>(address(to)), address(from), bytes);
  }

  int64_t footprint() const override {
    int64_t bytes = Executable::footprint();
    for (const Call& call : calls_) {
      for (const Slot& slot : call.slots) bytes += slot.own.byte_count();
    }
    for (const Copy& copy : copies_) bytes += copy.to.own.byte_count();
    return bytes;
  }

 private:
  /// Or -1. Results follow their node.
  static NodeId find_result(const Graph& graph, NodeId opaque, int64_t index) {
    for (NodeId id = opaque + 1; id < graph.size() && !graph[id].op.is<prim::Opaque>(); ++id) {
      const auto* result = graph[id].op.as<prim::Result>();
      if (result != nullptr && result->index == index) return id;
    }
    return -1;
  }

  void plan_copies(const Graph& graph, const std::function<const Slot&(NodeId)>& slot_of) {
    std::vector<Copy> last;
    for (size_t k = 0; k < graph.outputs.size(); ++k) {
      const NodeId id = graph.outputs[k];
      Copy copy{slot_of(id), {Slot::Output, k}, byte_count(graph[id].type)};
      const bool is_there = copy.from.kind == Slot::Output && copy.from.index == k;
      const bool is_carried = k >= first_carried_;
      const bool stays = is_carried && id == graph.inputs.end()[k - graph.outputs.size()];
      if (is_there || stays || copy.bytes == 0) continue;
      if (is_carried && copy.from.kind == Slot::Input) {
        // The input may be carried too, and so be overwritten first.
        copies_.push_back({copy.from, own_slot(graph[id].type), copy.bytes});
        copy.from = copies_.back().to;
      }
      (is_carried ? last : copies_).push_back(std::move(copy));
    }
    copies_.insert(copies_.end(), last.begin(), last.end());
  }

  size_t first_carried_;
  std::vector<Call> calls_;
  std::vector<Copy> copies_;
};

}  // namespace

std::unique_ptr<Executable> make_opaque_executable(
    const Graph& graph, int64_t carried, const std::function<OpaqueKernel(NodeId)>& kernel_of) {
  return std::make_unique<OpaqueExecutable>(graph, carried, kernel_of);
}

std::vector<TensorType> argument_types(const Graph& graph, NodeId opaque) {
  std::vector<TensorType> types;
  for (const NodeId operand : graph[opaque].operands) types.push_back(graph[operand].type);
  std::ranges::copy(graph[opaque].op.as<prim::Opaque>()->results, std::back_inserter(types));
  return types;
}

}  // namespace taper
