#include "emit/delegates/xnnpack/xnnpack.h"

#include <algorithm>

#include "emit/delegates/xnnpack/adapt.h"
#include "emit/delegates/xnnpack/payload_writer.h"
#include "emit/delegates/xnnpack/support.h"

namespace taper::emit::xnnpack {

Graph Backend::prepare(Graph graph) const { return settle_quantization(std::move(graph)); }

std::string Backend::why_unsupported(const Graph& graph, NodeId id) const {
  return xnnpack::why_unsupported(graph, id);
}

/// Some of its operators end in a clamp even where the model has none.
bool Backend::may_lose_nan(const Primitive& op) const {
  return Delegator::may_lose_nan(op) ||
         op.is<prim::Convolution, prim::TransposedConvolution, prim::MatMul, prim::Pool>();
}

Rewritten Backend::adapt(Value x, const Uses& uses) const { return xnnpack::adapt(x, uses); }

emit::DelegateCall Backend::write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                                  emit::DataPool& data) {
  return write_payload(*graph, stage, data, [&](std::string warning) {
    if (warnings_ != nullptr && std::ranges::count(*warnings_, warning) == 0)
      warnings_->push_back(std::move(warning));
  });
}

}  // namespace taper::emit::xnnpack
