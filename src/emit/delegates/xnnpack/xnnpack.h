// The backend that hands parts of a program to ExecuTorch's XNNPACK delegate.
#pragma once

#include "emit/delegator.h"

namespace taper::emit::xnnpack {

/// Pass it to `emit::lower` or `emit::emit`.
class Backend final : public emit::Delegator {
 public:
  /// Writing may add to `warnings`, unless that is null.
  explicit Backend(std::vector<std::string>* warnings = nullptr) : warnings_(warnings) {}

  Graph prepare(Graph graph) const override;
  std::string why_unsupported(const Graph& graph, NodeId id) const override;
  bool may_lose_nan(const Primitive& op) const override;
  Rewritten adapt(Value x, const Uses& uses) const override;
  emit::DelegateCall write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                           emit::DataPool& data) override;

 private:
  std::vector<std::string>* warnings_;
};

}  // namespace taper::emit::xnnpack
