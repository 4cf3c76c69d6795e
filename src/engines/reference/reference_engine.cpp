#include "engines/reference/reference_engine.h"

#include <chrono>

#include "base/strided_copy.h"
#include "graph/evaluate.h"

namespace taper {
namespace {

class ReferenceExecutable : public Executable {
 public:
  explicit ReferenceExecutable(Graph graph) : graph_(std::move(graph)) {}

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events) override {
    std::vector<Tensor> arguments;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const TensorType& type = graph_[graph_.inputs[k]].type;
      arguments.emplace_back(TensorView(type.dtype, inputs[k], fixed_dims(type.shape)), nullptr);
    }
    auto start = std::chrono::steady_clock::now();
    const std::vector<Tensor> results =
        evaluate(graph_, graph_.outputs, arguments, [&](const Node& node) {
          if (events == nullptr || node.operands.empty()) return;
          const auto end = std::chrono::steady_clock::now();
          events->push_back({fmt::format("reference {}", node.op.name()), node.origins,
                             std::chrono::duration<double>(end - start).count()});
          start = end;
        });
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Tensor& result = results[k];
      StridedCopy(Layout::contiguous(result.shape()), Layout::of(result),
                  element_size(result.dtype()))
          .run(outputs[k], result.data());
    }
  }

 private:
  Graph graph_;
};

class ReferenceEngine : public Engine {
 public:
  std::string_view name() const override { return "reference"; }
  int threads() const override { return 1; }
  std::string refusal(const Graph& /*graph*/, NodeId /*id*/) const override { return ""; }
  std::unique_ptr<Executable> prepare(Graph graph) override {
    return std::make_unique<ReferenceExecutable>(std::move(graph));
  }
};

}  // namespace

std::unique_ptr<Engine> make_reference_engine() { return std::make_unique<ReferenceEngine>(); }

}  // namespace taper
