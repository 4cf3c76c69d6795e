#include "engines/openvino/executable.h"

#include <algorithm>
#include <cstring>

#include "graph/evaluate.h"

namespace taper::openvino {
namespace {

/// Where a value is during a run.
struct Place {
  enum Kind : uint8_t { Own, Input, Output } kind = Own;
  size_t index = 0;
  Tensor own = {};
};

struct Call {
  Runner* runner;
  Origins origins;
  std::vector<Place> places;  ///< Of its operands, and then of its results.
  std::vector<Buffer> tensors;
  size_t operand_count;
};

struct Copy {
  Place from;
  Place to;
  int64_t bytes;
};

Place own_place(const TensorType& type) {
  return {.own = Tensor(type.dtype, fixed_dims(type.shape))};
}

class PayloadExecutable final : public Executable {
 public:
  PayloadExecutable(const Graph& graph, int64_t carried,
                    const std::function<Runner&(const Node&)>& runner_of)
      : first_carried_(graph.outputs.size() - carried) {
    std::vector<std::optional<Place>> places(graph.size());
    for (size_t k = 0; k < graph.inputs.size(); ++k) places[graph.inputs[k]] = {Place::Input, k};
    const auto place_of = [&](NodeId id) -> const Place& {
      if (!places[id]) places[id] = {.own = contiguous(evaluate_constant(graph, id))};
      return *places[id];
    };
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!graph[id].op.is<prim::Opaque>()) continue;
      Call call{&runner_of(graph[id]), graph[id].origins, {}, {}, graph[id].operands.size()};
      const auto add = [&](const TensorType& type, const Place& place) {
        call.places.push_back(place);
        call.tensors.push_back({type.dtype, fixed_dims(type.shape)});
      };
      for (const NodeId operand : graph[id].operands) add(graph[operand].type, place_of(operand));
      for (int64_t k = 0; const TensorType& type : graph[id].op.as<prim::Opaque>()->results) {
        const NodeId result = find_result(graph, id, k++);
        const size_t output = std::ranges::find(graph.outputs, result) - graph.outputs.begin();
        // What is carried changes only once nothing can fail.
        add(type, output < first_carried_ ? Place{Place::Output, output} : own_place(type));
        if (result >= 0) places[result] = call.places.back();
      }
      calls_.push_back(std::move(call));
    }
    plan_copies(graph, place_of);
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events) override {
    const auto address = [&](const Place& place) -> const void* {
      if (place.kind == Place::Own) return place.own.data();
      return place.kind == Place::Input ? inputs[place.index] : outputs[place.index];
    };
    for (Call& call : calls_) {
      for (size_t k = 0; k < call.places.size(); ++k)
        call.tensors[k].data = address(call.places[k]);
      const std::span tensors(call.tensors);
      try {
        call.runner->run(tensors.first(call.operand_count), tensors.subspan(call.operand_count),
                         events);
      } catch (const Error& error) {
        throw located(error, call.origins);
      }
    }
    for (const auto& [from, to, bytes] : copies_)
      std::memcpy(const_cast<void*>(address(to)), address(from), bytes);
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

  void plan_copies(const Graph& graph, const std::function<const Place&(NodeId)>& place_of) {
    std::vector<Copy> last;
    for (size_t k = 0; k < graph.outputs.size(); ++k) {
      const NodeId id = graph.outputs[k];
      Copy copy{place_of(id), {Place::Output, k}, byte_count(graph[id].type)};
      const bool is_there = copy.from.kind == Place::Output && copy.from.index == k;
      const bool is_carried = k >= first_carried_;
      const bool stays = is_carried && id == graph.inputs.end()[k - graph.outputs.size()];
      if (is_there || stays || copy.bytes == 0) continue;
      if (is_carried && copy.from.kind == Place::Input) {
        // The input may be carried too, and so be overwritten first.
        copies_.push_back({copy.from, own_place(graph[id].type), copy.bytes});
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

std::unique_ptr<Executable> make_executable(const Graph& graph, int64_t carried,
                                            const std::function<Runner&(const Node&)>& runner_of) {
  return std::make_unique<PayloadExecutable>(graph, carried, runner_of);
}

}  // namespace taper::openvino
