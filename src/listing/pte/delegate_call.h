#pragma once

#include <set>

#include "listing/pte/dataflow.h"

namespace taper::listing {

/// Lists the instructions that call delegates, with what they hold wherever that can be read.
class DelegateLister {
 public:
  DelegateLister(const MethodContext& context, Dataflow& values);

  /// `node` has its name and place, and nothing of the delegate yet.
  void add(Node node, bool may_be_skipped);

 private:
  void add_open(Node node, const auto& payload, bool may_be_skipped);
  void add_closed(Node node, bool may_be_skipped);
  size_t count_opaque_inputs(int64_t instruction) const;

  const MethodContext& context_;
  const pte::Plan& plan_;
  Dataflow& values_;
  std::map<pte::ValueId, int64_t> last_mention_;  ///< The instruction that last names each value.
  std::set<pte::ValueId> copied_into_;
};

}  // namespace taper::listing
