// Custom operators whose kernels are Python functions.
#include "base/check.h"
#include "base/overloaded.h"
#include "bindings.h"

namespace taper::python {
namespace {

/// nanobind's own guard aborts the process if Python has ended.
class HoldingGil {
 public:
  HoldingGil() = default;
  HoldingGil(const HoldingGil&) = delete;
  HoldingGil& operator=(const HoldingGil&) = delete;
  ~HoldingGil() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_ = sleeping_at_exit(PyGILState_Ensure);
};

/// Tensors are copied, since the function may keep them.
nb::object to_object(const OperatorArgument& argument) {
  const auto copied = [](const TensorView& tensor) { return to_array(Tensor::copy_of(tensor)); };
  return std::visit(Overloaded{
                        [](std::monostate) -> nb::object { return nb::none(); },
                        [&](const TensorView& tensor) { return copied(tensor); },
                        [&](const std::vector<TensorView>& tensors) -> nb::object {
                          nb::list arrays;
                          for (const TensorView& tensor : tensors) arrays.append(copied(tensor));
                          return arrays;
                        },
                        [](const auto& plain) { return nb::cast(plain); },
                    },
                    argument);
}

}  // namespace

OperatorKernel wrap_kernel(nb::handle kernel) {
  return [kernel](std::span<const OperatorArgument> arguments, std::span<Tensor> results) {
    const HoldingGil gil;
    nb::list objects;
    for (const OperatorArgument& argument : arguments) objects.append(to_object(argument));
    nb::list dtypes;
    for (const Tensor& result : results) dtypes.append(std::string(to_string(result.dtype())));
    const auto arrays = nb::cast<std::vector<Array>>(call(kernel, nb::make_tuple(objects, dtypes)));
    // To let go of an array later would need the GIL again.
    for (size_t k = 0; k < results.size(); ++k) results[k] = Tensor::copy_of(view_of(arrays.at(k)));
  };
}

}  // namespace taper::python
