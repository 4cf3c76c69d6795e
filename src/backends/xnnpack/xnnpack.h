// The backend that hands parts of a program to ExecuTorch's XNNPACK delegate.
#pragma once

#include "backends/portable/delegator.h"

namespace taper::xnnpack {

/// Pass it to `portable::lower` or `portable::emit`.
class Backend final : public portable::Delegator {
 public:
  /// Writing may add to `warnings`, unless that is null.
  explicit Backend(std::vector<std::string>* warnings = nullptr) : warnings_(warnings) {}

  Graph prepare(Graph graph) const override;
  std::string refusal(const Graph& graph, NodeId id) const override;
  bool may_lose_nan(const Primitive& op) const override;
  Rewritten adapt(Value x, const Uses& uses) const override;
  portable::DelegateCall write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                               portable::DataPool& data) override;

 private:
  std::vector<std::string>* warnings_;
};

}  // namespace taper::xnnpack
