#include "engines/reference/reference_engine.h"

#include <unordered_map>

#include "base/strided_copy.h"
#include "graph/evaluate.h"

namespace taper {
namespace {

constexpr std::string_view kEngineName = "reference";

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
    EventRecorder recorder(events);
    std::vector<Tensor> results = evaluate(graph_, targets_, arguments, [&](NodeId id) {
      if (events != nullptr && !graph_[id].operands.empty()) recorder.end(kernel_of(id));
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
  const std::shared_ptr<const KernelInfo>& kernel_of(NodeId id) {
    std::shared_ptr<const KernelInfo>& kernel = kernels_[id];
    if (kernel == nullptr) {
      kernel = std::make_shared<KernelInfo>(
          KernelInfo{fmt::format("reference {}", graph_[id].op.name()), kEngineName,
                     std::make_shared<Work>(work_of(graph_, {&id, 1}))});
    }
    return kernel;
  }

  Graph graph_;
  std::vector<NodeId> targets_;
  int64_t carried_;
  std::unordered_map<NodeId, std::shared_ptr<const KernelInfo>> kernels_;
};

class ReferenceEngine : public Engine {
 public:
  std::string_view name() const override { return kEngineName; }
  int threads() const override { return 1; }
  bool survives_fork() const override { return true; }
  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    return is_opaque(graph, id) ? "it cannot look into opaque code" : "";
  }
  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    return std::make_unique<ReferenceExecutable>(std::move(graph), carried);
  }
};

}  // namespace

std::unique_ptr<Engine> make_reference_engine() { return std::make_unique<ReferenceEngine>(); }

}  // namespace taper
