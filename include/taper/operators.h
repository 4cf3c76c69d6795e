// Custom operators: those that a model calls by name, and that the application has kernels for.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "taper/tensor.h"

namespace taper {

/// `std::monostate` is Python's None. Tensors are contiguous, and last until the kernel returns.
using OperatorArgument = std::variant<std::monostate, bool, int64_t, double, std::string, Dims,
                                      std::vector<double>, TensorView, std::vector<TensorView>>;

/// Gets the arguments in the order of the operator's schema, and fills the results, which already
/// have their dtypes and shapes. Or it may assign other tensors of those types to them.
///
/// Sessions that run at once call it at once. What it throws fails the call, and passes through.
using OperatorKernel =
    std::function<void(std::span<const OperatorArgument> arguments, std::span<Tensor> results)>;

/// By name, such as "mylib::soft_clip", or "mylib::soft_clip.Tensor" for one overload.
using Operators = std::map<std::string, OperatorKernel>;

}  // namespace taper
