// The backend that hands parts of a program to ExecuTorch's Vulkan delegate.
#pragma once

#include "backends/portable/delegator.h"
#include "backends/vulkan/narrowing.h"
#include "backends/vulkan/specs.h"

namespace taper::vulkan {

/// Pass it to `portable::lower` or `portable::emit`.
class Backend final : public portable::Delegator {
 public:
  /// Writing may add to `warnings`, unless that is null.
  explicit Backend(Specs specs = {}, std::vector<std::string>* warnings = nullptr)
      : specs_(std::move(specs)), warnings_(warnings) {}

  std::string refusal(const Graph& graph, NodeId id) const override;
  bool may_lose_nan(const Primitive& op) const override;
  Rewritten adapt(Value x, const Uses& uses) const override;
  portable::DelegateCall write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                               portable::DataPool& data) override;

 private:
  Specs specs_;
  std::vector<std::string>* warnings_;
  NarrowedOperators narrowed_;
};

}  // namespace taper::vulkan
