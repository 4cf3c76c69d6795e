// The backend that hands parts of a program to ExecuTorch's OpenVINO delegate.
#pragma once

#include "backends/portable/delegator.h"
#include "openvino/target.h"

namespace taper::openvino {

/// Pass it to `portable::lower` or `portable::emit`.
class Backend final : public portable::Delegator {
 public:
  /// Throws if a spec is wrong. It does not open OpenVINO.
  explicit Backend(Specs specs = {});

  /// Throws unless OpenVINO and the device are there.
  void require_device() const;

  std::string refusal(const Graph& graph, NodeId id) const override;
  bool may_lose_nan(const Primitive& op) const override;
  Rewritten adapt(Value /*x*/, const Uses& /*uses*/) const override { return std::nullopt; }
  portable::DelegateCall write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                               portable::DataPool& data) override;

 private:
  Specs specs_;
  Target target_;
};

}  // namespace taper::openvino
