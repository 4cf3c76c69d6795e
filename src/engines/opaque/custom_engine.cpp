#include "engines/opaque/custom_engine.h"

#include "base/check.h"
#include "base/elements.h"
#include "base/overloaded.h"
#include "base/strided_copy.h"
#include "engines/opaque/executable.h"
#include "graph/custom_call.h"

namespace taper {
namespace {

constexpr std::string_view kEngineName = "custom";

std::shared_ptr<const CustomCall> call_of(const Node& opaque) {
  return std::static_pointer_cast<const CustomCall>(opaque.op.as<prim::Opaque>()->code);
}

const OperatorKernel& find_kernel(const Operators& operators, const CustomCall& call,
                                  const Origins& origins) {
  for (const std::string& name :
       {call.name + "." + (call.overload.empty() ? "default" : call.overload), call.name}) {
    const auto found = operators.find(name);
    if (found != operators.end() && found->second) return found->second;
  }
  const std::string full_name = call.overload.empty() ? call.name : call.name + "." + call.overload;
  throw Error(
      ErrorKind::Unsupported, fmt::format("the custom operator {} has no kernel", full_name),
      location_of(origins),
      fmt::format(
          "give it one, with taper.load(..., operators={{\"{}\": kernel}}) in Python, or the "
          "session's option 'operators' in C++ or C{}",
          full_name,
          call.is_from_export ? "; or decompose it before saving, with "
                                "exported.run_decompositions({op: function})"
                              : ""));
}

OperatorArgument number_in(const TensorView& scalar) {
  const auto load = [&]<typename T>(T number) {
    load_elements<T>(scalar.dtype(), scalar.data(), 0, 1, {&number, 1});
    return number;
  };
  if (is_float(scalar.dtype())) return load(0.0);
  if (scalar.dtype() == DType::Bool) return load(int64_t{0}) != 0;
  return load(int64_t{0});
}

OperatorArgument resolve(const CustomCall::Argument& argument, std::span<const Tensor> operands) {
  return std::visit(Overloaded{
                        [&](const CustomCall::TensorOperand& tensor) -> OperatorArgument {
                          return TensorView(operands[tensor.index]);
                        },
                        [&](const CustomCall::ScalarOperand& scalar) {
                          return number_in(operands[scalar.index]);
                        },
                        [&](const CustomCall::TensorListOperands& list) -> OperatorArgument {
                          std::vector<TensorView> tensors;
                          tensors.reserve(list.indices.size());
                          for (const size_t index : list.indices)
                            tensors.push_back(operands[index]);
                          return tensors;
                        },
                        [&](const CustomCall::IntListOperands& list) -> OperatorArgument {
                          Dims numbers;
                          for (const size_t index : list.indices)
                            numbers.push_back(operands[index].values<int64_t>()[0]);
                          return numbers;
                        },
                        [](const auto& literal) -> OperatorArgument { return literal; },
                    },
                    argument);
}

/// One `CustomCall`, as an `OpaqueKernel`.
struct KernelCall {
  std::shared_ptr<const CustomCall> call;
  const OperatorKernel* kernel;
  std::vector<TensorType> types;
  size_t operand_count;
  std::shared_ptr<const KernelInfo> info;

  void operator()(std::span<const void* const> addresses, std::vector<Event>* events) const {
    EventRecorder recorder(events);
    std::vector<Tensor> tensors;
    tensors.reserve(types.size());
    for (size_t k = 0; k < types.size(); ++k)
      tensors.emplace_back(TensorView(types[k].dtype, addresses[k], fixed_dims(types[k].shape)),
                           nullptr);
    std::vector<OperatorArgument> arguments;
    arguments.reserve(call->arguments.size());
    for (const CustomCall::Argument& argument : call->arguments)
      arguments.push_back(resolve(argument, tensors));

    const std::span wanted = std::span(tensors).subspan(operand_count);
    std::vector<Tensor> results(wanted.begin(), wanted.end());
    (*kernel)(arguments, results);
    for (size_t k = 0; k < results.size(); ++k) take_result(k, results[k], wanted[k]);
    recorder.end(info);
  }

  void take_result(size_t index, const Tensor& given, Tensor& wanted) const {
    if (given.dtype() != wanted.dtype() || given.shape() != wanted.shape()) {
      fail(ErrorKind::InvalidArgument, "the kernel of {} gave {} as result {}, but {} is expected",
           call->name, describe(given), index, describe(wanted));
    }
    if (given.data() == wanted.data() && given.is_contiguous()) return;
    StridedCopy(Layout::of(wanted), Layout::of(given), element_size(given.dtype()))
        .run(wanted.mutable_data(), given.data());
  }
};

class CustomEngine final : public Engine {
 public:
  explicit CustomEngine(Operators operators) : operators_(std::move(operators)) {}

  std::string_view name() const override { return kEngineName; }
  int threads() const override { return 1; }
  bool survives_fork() const override { return true; }
  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    return custom_call_of(graph, id) != nullptr ? "" : "it runs only custom operators";
  }

  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    return make_opaque_executable(graph, carried, [&](NodeId id) {
      const Node& node = graph[id];
      const auto call = call_of(node);
      Work work = work_of(graph, {&id, 1});
      work.result.reset();
      return KernelCall{call, &find_kernel(operators_, *call, node.origins),
                        argument_types(graph, id), node.operands.size(),
                        std::make_shared<KernelInfo>(KernelInfo{
                            call->name, kEngineName, std::make_shared<Work>(std::move(work))})};
    });
  }

 private:
  Operators operators_;
};

}  // namespace

std::unique_ptr<Engine> make_custom_engine(Operators operators) {
  return std::make_unique<CustomEngine>(std::move(operators));
}

void require_kernels(const Graph& graph, const Operators& operators) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const CustomCall* call = custom_call_of(graph, id))
      find_kernel(operators, *call, graph[id].origins);
    for (const prim::Body& body : graph[id].op.bodies()) require_kernels(*body, operators);
  }
}

}  // namespace taper
