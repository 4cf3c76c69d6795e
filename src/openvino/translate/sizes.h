#pragma once

#include <map>
#include <string>

#include "openvino/translate/network.h"

namespace taper::openvino {

/// The symbols that a graph needs and that are no size of an input, in order of name.
Shape unseen_symbols(const Graph& graph);

/// Computes dynamic sizes, inside a network.
class Sizes {
 public:
  /// `inputs` are the graph's. The unseen symbols become the next parameters, as int64[1].
  Sizes(Network& network, const Graph& graph, const Ports& inputs);

  /// An int64 vector.
  Port vector(const Shape& sizes);
  /// A rank-0 int64.
  Port scalar(const Size& size);

 private:
  Port compute(const Size& size);

  Network& network_;
  std::map<std::string, std::pair<Port, int64_t>> axes_;  ///< An input and its axis, by symbol.
  std::map<std::string, Port> known_;                     ///< By the size's text.
};

}  // namespace taper::openvino
