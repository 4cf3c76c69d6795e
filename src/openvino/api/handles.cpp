#include "openvino/api/handles.h"

#include "base/check.h"

namespace taper::openvino {
namespace {

int element_code(DType dtype) {
  switch (dtype) {
    case DType::Bool: return 1;
    case DType::BFloat16: return 2;
    case DType::Float16: return 3;
    case DType::Float32: return 4;
    case DType::Float64: return 5;
    case DType::Int8: return 7;
    case DType::Int16: return 8;
    case DType::Int32: return 9;
    case DType::Int64: return 10;
    case DType::UInt8: return 16;
    default: unsupported("OpenVINO takes no {}", to_string(dtype));
  }
}

}  // namespace

Owned<c::Tensor> wrap(DType dtype, const Dims& shape, const void* data) {
  // OpenVINO refuses a null pointer, even to nothing.
  static constexpr int64_t kNothing = 0;
  const c::Shape sizes{std::ssize(shape), shape.empty() ? &kNothing : shape.data()};
  c::Tensor* tensor = nullptr;
  c::expect(c::ov().tensor_create_from_host_ptr(element_code(dtype), sizes,
                                                data != nullptr ? data : &kNothing, &tensor),
            "take a tensor");
  return {tensor, c::ov().tensor_free};
}

}  // namespace taper::openvino
