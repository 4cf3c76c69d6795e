#include "engines/reference/reference_engine.h"

#include <chrono>

#include "base/strided_copy.h"
#include "graph/evaluate.h"

namespace taper {
namespace {

class ReferenceExecutable : public Executable {
 public:
  ReferenceExecutable(Graph graph, int64_t carried)
      : graph_(std::move(graph)), targets_(graph_.outputs), carried_(carried) {
    for (const NodeId id : effects(graph_)) targets_.push_back(id);
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events) override {
    std::vector<Tensor> arguments;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const TensorType& type = graph_[graph_.inputs[k]].type;
      arguments.emplace_back(TensorView(type.dtype, inputs[k], fixed_dims(type.shape)), nullptr);
    }
    auto start = std::chrono::steady_clock::now();
    std::vector<Tensor> results = evaluate(graph_, targets_, arguments, [&](const Node& node) {
      if (events == nullptr || node.operands.empty()) return;
      const auto end = std::chrono::steady_clock::now();
      events->push_back({fmt::format("reference {}", node.op.name()), node.origins,
                         std::chrono::duration<double>(end - start).count()});
      start = end;
    });
    // A result may be a view of an input that an earlier output replaces.
    for (size_t k = outputs.size() - carried_; k < outputs.size(); ++k) {
      if (results[k].owner() == nullptr) results[k] = Tensor::copy_of(results[k]);
    }
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Tensor& result = results[k];
      StridedCopy(Layout::contiguous(result.shape()), Layout::of(result),
                  element_size(result.dtype()))
          .run(outputs[k], result.data());
    }
  }

 private:
  Graph graph_;
  std::vector<NodeId> targets_;
  int64_t carried_;
};

class ReferenceEngine : public Engine {
 public:
  std::string_view name() const override { return "reference"; }
  int threads() const override { return 1; }
  std::string refusal(const Graph& /*graph*/, NodeId /*id*/) const override { return ""; }
  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    return std::make_unique<ReferenceExecutable>(std::move(graph), carried);
  }
};

}  // namespace

std::unique_ptr<Engine> make_reference_engine() { return std::make_unique<ReferenceEngine>(); }

}  // namespace taper
