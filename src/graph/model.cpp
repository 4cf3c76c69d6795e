#include "graph/model.h"

#include <algorithm>

#include "base/elements.h"
#include "base/encodings.h"
#include "base/overloaded.h"

namespace taper {
namespace {

TensorType callers_type(TensorType type, const std::map<int64_t, DType>& encoded, int64_t index) {
  if (const auto found = encoded.find(index); found != encoded.end()) type.dtype = found->second;
  if (is_complex(type.dtype)) type.shape.pop_back();
  return type;
}

}  // namespace

TensorType Method::input_type(int64_t index) const {
  return callers_type(graph.input_type(index), interface.encoded_inputs, index);
}

TensorType Method::output_type(int64_t index) const {
  return callers_type(graph.output_type(index), interface.encoded_outputs, index);
}

Tensor to_tensor(const Literal& literal) {
  const Overloaded converters{
      [](bool flag) { return narrow<int64_t>({flag ? 1 : 0}, DType::Bool, {}); },
      [](int64_t number) { return narrow<int64_t>({number}, DType::Int64, {}); },
      [](double number) { return narrow<double>({number}, DType::Float64, {}); },
      [](const std::string& text) {
        return Tensor::copy_of({DType::UInt8, text.data(), {std::ssize(text)}});
      },
  };
  return std::visit(converters, literal);
}

int64_t Model::activation_bits() const {
  int64_t bits = 0;
  for (const Method& method : methods) {
    if (const std::optional<Quantization>& quantization = method.interface.quantization) {
      bits = std::max(bits, quantization->activation_bits);
    } else if (!method.graph.inputs.empty()) {
      return 32;
    }
  }
  return bits > 0 ? bits : 32;
}

}  // namespace taper
