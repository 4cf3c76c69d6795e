#pragma once

#include "formats/ptd.h"
#include "formats/value_sources.h"
#include "listing/graph_editor.h"
#include "listing/ledger.h"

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

  /// What the compiler noted of a value, of the method or of an instruction's payload.
  ValueSource noted(int64_t value, int64_t instruction = MethodSource::kOutsideDelegates) const {
    return source_of(noted_values(source, instruction), value);
  }
};

}  // namespace taper::listing
