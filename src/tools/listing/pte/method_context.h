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

  /// What the compiler noted of a value, of the method or of an instruction's payload.
  ValueSource noted(int64_t value, int64_t instruction = MethodSource::kOutsideDelegates) const {
    const auto group = source.values.find(instruction);
    if (group == source.values.end() || !group->second.contains(value)) return {};
    return group->second.at(value);
  }
};

}  // namespace taper::listing
