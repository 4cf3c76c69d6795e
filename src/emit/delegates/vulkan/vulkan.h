// The backend that hands parts of a program to ExecuTorch's Vulkan delegate.
#pragma once

#include "emit/delegates/vulkan/narrowing.h"
#include "emit/delegates/vulkan/specs.h"
#include "emit/delegator.h"

namespace taper::emit::vulkan {

/// Pass it to `emit::lower` or `emit::emit`.
class Backend final : public emit::Delegator {
 public:
  /// Writing may add to `warnings`, unless that is null.
  explicit Backend(Specs specs = {}, std::vector<std::string>* warnings = nullptr)
      : specs_(std::move(specs)), warnings_(warnings) {}

  std::string why_unsupported(const Graph& graph, NodeId id) const override;
  bool may_lose_nan(const Primitive& op) const override;
  Rewritten adapt(Value x, const Uses& uses) const override;
  emit::DelegateCall write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                           emit::DataPool& data) override;

 private:
  Specs specs_;
  std::vector<std::string>* warnings_;
  NarrowedOperators narrowed_;
};

}  // namespace taper::emit::vulkan
