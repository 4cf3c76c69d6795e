#pragma once

#include "formats/ptd.h"
#include "formats/source_info.h"
#include "tools/listing/graph_editor.h"
#include "tools/listing/ledger.h"

namespace taper::listing {

/// What the parts that list one method of a `.pte` read and write.
struct MethodContext {
  const pte::Program& program;
  const ptd::Weights& external;
  const pte::Plan& plan;
  const MethodSource& source;
  GraphEditor& graph;
  Ledger& ledger;

  /// Tells apart the nodes of different methods in the ledger.
  std::string qualified(const std::string& node) const {
    return program.plans.size() > 1 ? plan.name + "/" + node : node;
  }
};

}  // namespace taper::listing
