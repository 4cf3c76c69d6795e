// Tensors and reports, to and from Python.
#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "base/check.h"
#include "base/elements.h"
#include "bindings.h"
#include "graph/encodings.h"

namespace taper::python {
namespace {

using Code = nb::dlpack::dtype_code;

bool is_in_numpy(DType dtype) { return dtype != DType::BFloat16 && !is_float8(dtype); }

nb::dlpack::dtype to_dlpack(DType dtype) {
  Code code = Code::UInt;
  if (dtype == DType::Bool) code = Code::Bool;
  if (is_integer(dtype) && dtype != DType::UInt8) code = Code::Int;
  if (is_float(dtype) && is_in_numpy(dtype)) code = Code::Float;
  if (is_complex(dtype)) code = Code::Complex;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * element_size(dtype)), 1};
}

DType find_dtype(const std::function<bool(DType)>& test) {
  for (int k = 0; k < kDTypeCount; ++k) {
    if (test(static_cast<DType>(k))) return static_cast<DType>(k);
  }
  fail(ErrorKind::InvalidArgument, "an array has a dtype that no model takes");
}

}  // namespace

TensorView view_of(const Array& array) {
  const auto& elements = array.elements;
  const DType dtype = find_dtype([&](DType each) {
    return elements.dtype() == to_dlpack(each) &&
           array.true_dtype == (is_in_numpy(each) ? "" : to_string(each));
  });
  if (reinterpret_cast<uintptr_t>(elements.data()) % element_size(encoding_of(dtype)) != 0)
    fail(ErrorKind::InvalidArgument, "an array is not aligned to its elements");
  return {dtype, elements.data(),
          Dims(elements.shape_ptr(), elements.shape_ptr() + elements.ndim()),
          Dims(elements.stride_ptr(), elements.stride_ptr() + elements.ndim())};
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
  nb::object array = nb::ndarray<nb::numpy>(kept->mutable_data(), shape.size(), shape.data(), owner,
                                            nullptr, to_dlpack(tensor.dtype()))
                         .cast();
  if (is_in_numpy(tensor.dtype())) return array;
  nb::dict metadata;
  metadata[kTrueDType] = std::string(to_string(tensor.dtype()));
  const nb::object make_dtype = nb::module_::import_("numpy").attr("dtype");
  return array.attr("view")(make_dtype(array.attr("dtype"), nb::arg("metadata") = metadata));
}

nb::object convert(const Array& array, const std::string& dtype) {
  const DType wanted = find_dtype([&](DType each) { return to_string(each) == dtype; });
  return to_array(encode(decode(Tensor::copy_of(view_of(array))), wanted));
}

uint64_t digest(uintptr_t address, size_t size) {
  return XXH3_64bits(std::bit_cast<const void*>(address), size);
}

nb::object to_python(const cli::Json& json) {
  return call(nb::module_::import_("json").attr("loads"), nb::make_tuple(cli::json_text(json)));
}

}  // namespace taper::python
