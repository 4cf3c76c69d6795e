// The graphs that torch.export serializes. A record's follow ExecuTorch's fork of that schema,
// which differs too little to matter here.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "import/pt2/json.h"
#include "import/pt2/pickle.h"
#include "listing/listing.h"

namespace taper::listing {

/// The stored tensors of a program, as far as taper can read them.
struct Weights {
  pt2::StoredTensors tensors;
  std::string obstacle;  ///< Why there are none, or "".

  /// A graph is worth listing without them, so an error becomes the `obstacle`.
  static Weights from(const std::function<pt2::StoredTensors()>& read);
};

struct ExportedGraph {
  /// The graph has no sites, and its inputs do not lead yet.
  Graph graph;
  /// The node of each stored call, depth first.
  std::vector<Index> calls;
  std::map<int64_t, std::vector<Index>> by_debug_handle;
};

/// An operator with bodies holds them, and last a node that gives its results. `dim_names` has the
/// user's names for symbols.
ExportedGraph list_exported(pt2::Json program, std::string name, const Weights& weights,
                            const pt2::Members& dim_names = {});

}  // namespace taper::listing
