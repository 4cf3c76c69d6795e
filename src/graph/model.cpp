#include "graph/model.h"

#include "base/elements.h"
#include "base/overloaded.h"

namespace taper {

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

}  // namespace taper
