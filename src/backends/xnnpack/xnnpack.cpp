#include "backends/xnnpack/xnnpack.h"

#include <algorithm>

#include "backends/xnnpack/adapt.h"
#include "backends/xnnpack/payload_writer.h"
#include "backends/xnnpack/support.h"

namespace taper::xnnpack {

Graph Backend::prepare(Graph graph) const { return settle_quantisation(std::move(graph)); }

std::string Backend::refusal(const Graph& graph, NodeId id) const {
  return xnnpack::refusal(graph, id);
}

/// These end in a clamp even where the model has none.
bool Backend::may_lose_nan(const Primitive& op) const {
  return Delegator::may_lose_nan(op) ||
         op.is<prim::Convolution, prim::TransposedConvolution, prim::MatMul, prim::Pool>();
}

Rewritten Backend::adapt(Value x, const Uses& uses) const { return xnnpack::adapt(x, uses); }

portable::DelegateCall Backend::write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                                      portable::DataPool& data) {
  return write_payload(*graph, stage, data, [&](std::string warning) {
    if (warnings_ != nullptr && std::ranges::count(*warnings_, warning) == 0)
      warnings_->push_back(std::move(warning));
  });
}

}  // namespace taper::xnnpack
