#include "aten/custom_operator.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/overloaded.h"
#include "graph/control.h"

namespace taper::aten {

bool is_custom_namespace(std::string_view name) {
  constexpr auto kBuiltIn = std::to_array<std::string_view>(
      {// PyTorch
       "_c10d_functional", "_quantized", "aten", "c10d", "c10d_functional", "export",
       "higher_order", "inductor", "mkl", "mkldnn", "onednn", "prim", "prims", "profiler",
       "quantized", "quantized_decomposed", "rngprims", "sparse", "torchao",
       // ExecuTorch
       "dim_order_ops", "et_copy", "et_vk", "executorch_prim", "llama"});
  return !name.empty() && std::ranges::count(kBuiltIn, name) == 0;
}

void refuse_mutating_operator(std::string_view name) {
  throw Error(ErrorKind::Unsupported,
              fmt::format("the custom operator {} mutates or aliases its arguments", name), "",
              "have it return new tensors, and assign those in the model");
}

size_t CustomCallBuilder::add_operand(Value value) {
  operands_.push_back(value);
  return operands_.size() - 1;
}

void CustomCallBuilder::add(const Argument& argument) {
  using Converted = CustomCall::Argument;
  const Overloaded converters{
      [](const auto& /*other*/) -> Converted {
        unsupported(
            "a custom operator takes no nested lists, and no complex, uint16, uint32 or "
            "float8 values");
      },
      [](std::monostate) -> Converted { return {}; },
      [](bool flag) -> Converted { return flag; },
      [](double number) -> Converted { return number; },
      [](const std::string& text) -> Converted { return text; },
      [&](Value tensor) -> Converted { return CustomCall::TensorOperand{add_operand(tensor)}; },
      [&](Number number) -> Converted {
        return CustomCall::ScalarOperand{add_operand(number.value)};
      },
      [&](const Size& size) -> Converted {
        if (size.is_fixed()) return size.value();
        return CustomCall::ScalarOperand{add_operand(integer(builder_, size))};
      },
  };
  call_.arguments.push_back(std::visit(converters, argument.value));
}

void CustomCallBuilder::add_list(ListOf kind, const Argument& list) {
  if (kind == ListOf::Floats) {
    call_.arguments.emplace_back(unpack(builder_, list, As<std::vector<double>>{}));
    return;
  }
  std::vector<size_t> indices;
  if (kind == ListOf::Integers) {
    const Shape sizes = unpack(builder_, list, As<Shape>{});
    if (is_fixed(sizes)) {
      call_.arguments.emplace_back(fixed_dims(sizes));
      return;
    }
    for (const Size& size : sizes) indices.push_back(add_operand(integer(builder_, size)));
    call_.arguments.emplace_back(CustomCall::IntListOperands{std::move(indices)});
    return;
  }
  for (const Argument& item : items_of(list)) {
    if (item.as<Value>() == nullptr)
      unsupported(
          "a custom operator takes no list that holds None, or a complex, uint16, "
          "uint32 or float8 tensor");
    indices.push_back(add_operand(*item.as<Value>()));
  }
  if (kind == ListOf::OptionalTensors) call_.optional_lists.insert(call_.arguments.size());
  call_.arguments.emplace_back(CustomCall::TensorListOperands{std::move(indices)});
}

Values CustomCallBuilder::finish(const std::vector<TensorType>& results) && {
  const prim::Opaque op{std::make_shared<CustomCall>(std::move(call_)), results};
  return results_of(builder_.add(op, operands_), results);
}

}  // namespace taper::aten
