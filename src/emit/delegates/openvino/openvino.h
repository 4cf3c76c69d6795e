// The backend that hands parts of a program to ExecuTorch's OpenVINO delegate.
#pragma once

#include "emit/delegator.h"
#include "openvino/api/target.h"

namespace taper::openvino {

/// Pass it to `emit::lower` or `emit::emit`.
class Backend final : public emit::Delegator {
 public:
  /// Throws if a spec is wrong. It does not open OpenVINO.
  explicit Backend(Specs specs = {});

  /// Throws unless OpenVINO and the device are there.
  void require_device() const;

  std::string why_unsupported(const Graph& graph, NodeId id) const override;
  bool may_lose_nan(const Primitive& op) const override;
  Rewritten adapt(Value /*x*/, const Uses& /*uses*/) const override { return std::nullopt; }
  emit::DelegateCall write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                           emit::DataPool& data) override;

 private:
  Specs specs_;
  Target target_;
};

}  // namespace taper::openvino
