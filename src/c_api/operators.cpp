#include "c_api/operators.h"

#include <deque>

#include "base/check.h"
#include "base/overloaded.h"

namespace taper::c_api {
namespace {

static_assert(TAPER_TENSORS + 1 == std::variant_size_v<OperatorArgument>);

/// `lists` keeps the tensors that the result points to.
taper_argument to_c(const OperatorArgument& argument,
                    std::deque<std::vector<taper_tensor>>& lists) {
  taper_argument made{};
  made.kind = static_cast<int32_t>(argument.index());
  const auto set_tensors = [&](std::span<const TensorView> tensors) {
    std::vector<taper_tensor>& list = lists.emplace_back();
    for (const TensorView& tensor : tensors) list.push_back(c_api::to_c(tensor));
    made.tensors = list.data();
    made.count = list.size();
  };
  std::visit(
      Overloaded{
          [](std::monostate) {},
          [&](bool flag) { made.integer = flag ? 1 : 0; },
          [&](int64_t integer) { made.integer = integer; },
          [&](double real) { made.real = real; },
          [&](const std::string& text) { made.text = text.c_str(), made.count = text.size(); },
          [&](const Dims& list) { made.integers = list.data(), made.count = list.size(); },
          [&](const std::vector<double>& list) {
            made.reals = list.data(), made.count = list.size();
          },
          [&](const TensorView& tensor) { set_tensors({&tensor, 1}); },
          [&](const std::vector<TensorView>& tensors) { set_tensors(tensors); },
      },
      argument);
  return made;
}

}  // namespace

taper_tensor to_c(const TensorView& tensor) {
  return {static_cast<int32_t>(tensor.dtype()), tensor.shape().size(), tensor.shape().data(),
          nullptr, tensor.data()};
}

OperatorKernel wrap_kernel(std::string name, taper_kernel kernel, void* context) {
  return [name = std::move(name), kernel, context](std::span<const OperatorArgument> arguments,
                                                   std::span<Tensor> results) {
    std::deque<std::vector<taper_tensor>> lists;
    std::vector<taper_argument> c_arguments;
    for (const OperatorArgument& argument : arguments) c_arguments.push_back(to_c(argument, lists));
    std::vector<taper_result> c_results;
    for (Tensor& result : results) {
      c_results.push_back({static_cast<int32_t>(result.dtype()), result.shape().size(),
                           result.shape().data(), result.mutable_data()});
    }
    if (const char* message = kernel(context, c_arguments.data(), c_arguments.size(),
                                     c_results.data(), c_results.size()))
      fail(ErrorKind::InvalidArgument, "the kernel of {} failed: {}", name, message);
  };
}

}  // namespace taper::c_api
