// What tools need to know of a graph that has been compiled into something opaque.
#pragma once

#include <string>
#include <vector>

#include "graph/work.h"

namespace taper {

struct Outline {
  struct Value {
    /// A primitive's name, such as "input", "constant" or "convolution".
    std::string op;
    DType dtype;
    Dims largest;  ///< Its sizes, or their upper bounds if they are dynamic.
    bool varies = false;
    Dims operands = {};  ///< Earlier values.
    // As in `Work`, and 0 for a dynamic shape.
    double flops = 0;
    int64_t bytes = 0;
    Origins origins = {};
    // For whoever writes the outline to a file, which keeps them elsewhere.
    std::string name = {};  ///< Of a constant.
    Shape shape = {};

    bool is_computed() const { return op != prim::Input::kName && op != prim::Constant::kName; }
  };

  /// The inputs come first. The position of a computed value is its debug handle.
  std::vector<Value> values;
  Dims outputs;

  Work work_of(int64_t value) const;
};

/// A constant is one value, however it is computed. `positions` gets the value of each node, or -1.
Outline outline_of(const Graph& graph, Dims& positions);

}  // namespace taper
