#pragma once

#include <span>
#include <vector>

#include "graph/model.h"

namespace taper {

/// Checks calls against a method's inputs, and binds the symbols of their shapes.
class InputChecker {
 public:
  /// Adds the symbols to `sizes`, where `check` then writes their values.
  InputChecker(const Method& method, Bindings& sizes);

  /// An error names the input, what it is, and what was expected. Otherwise it allocates nothing.
  void check(std::span<const TensorView> inputs) const;

 private:
  struct DynamicAxis {
    size_t input;
    size_t axis;
    LinearSize size;
    Size* value;   ///< Of its symbol.
    size_t first;  ///< The one of `axes_` that binds that symbol, which may be this one.
  };

  void check_type(size_t input, const TensorView& given) const;
  void bind(const DynamicAxis& own, const TensorView& given) const;
  void check_baked_value(size_t input, const TensorView& given) const;
  [[noreturn]] void reject(size_t input, const TensorView& given, const std::string& detail) const;

  const Method& method_;
  std::vector<TensorType> types_;
  std::vector<DynamicAxis> axes_;
};

}  // namespace taper
