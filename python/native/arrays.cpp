// Tensors and reports, to and from Python.
#include <algorithm>
#include <array>

#include "base/check.h"
#include "bindings.h"

namespace taper::python {
namespace {

using Code = nb::dlpack::dtype_code;

/// In the order of `DType`.
constexpr std::array kCodes = {Code::Bool, Code::UInt,  Code::Int,  Code::Int,   Code::Int,
                               Code::Int,  Code::Float, Code::UInt, Code::Float, Code::Float};

nb::dlpack::dtype to_dlpack(DType dtype) {
  return {static_cast<uint8_t>(kCodes.at(static_cast<size_t>(dtype))),
          static_cast<uint8_t>(8 * element_size(dtype)), 1};
}

DType dtype_of(const Array& array) {
  for (size_t k = 0; k < kCodes.size(); ++k) {
    const auto dtype = static_cast<DType>(k);
    if (array.dtype() == to_dlpack(dtype)) return dtype;
  }
  fail(ErrorKind::InvalidArgument, "an array has a dtype that no model takes");
}

}  // namespace

TensorView view_of(const Array& array) {
  const DType dtype = dtype_of(array);
  if (reinterpret_cast<uintptr_t>(array.data()) % element_size(dtype) != 0)
    fail(ErrorKind::InvalidArgument, "an array is not aligned to its elements");
  return {dtype, array.data(), Dims(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          Dims(array.stride_ptr(), array.stride_ptr() + array.ndim())};
}

std::vector<Tensor> tensors_of(const std::vector<Array>& arrays) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const Array& array : arrays) tensors.push_back(Tensor::copy_of(view_of(array)));
  return tensors;
}

nb::object to_array(const Tensor& tensor) {
  auto* kept = new Tensor(tensor);
  const nb::capsule owner(kept, [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy>(kept->mutable_data(), shape.size(), shape.data(), owner, nullptr,
                                to_dlpack(tensor.dtype()))
      .cast();
}

nb::object to_python(const cli::Json& json) {
  return nb::module_::import_("json").attr("loads")(cli::json_text(json));
}

}  // namespace taper::python
