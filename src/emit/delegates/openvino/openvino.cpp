#include "emit/delegates/openvino/openvino.h"

#include "base/check.h"
#include "base/thread_pool.h"
#include "openvino/translate/support.h"
#include "openvino/translate/translate.h"

namespace taper::openvino {

Backend::Backend(Specs specs) : specs_(std::move(specs)), target_(Target::from(specs_)) {
  for (const auto& [key, value] : specs_) {
    if (key == "device" || key == "inference_precision") continue;
    throw Error(ErrorKind::InvalidArgument,
                fmt::format("the OpenVINO backend has no spec '{}'", key), "",
                "it has: device, inference_precision");
  }
  specs_["device"] = target_.device;
}

void Backend::require_device() const { openvino::require_device(target_.device); }

std::string Backend::why_unsupported(const Graph& graph, NodeId id) const {
  return openvino::why_unsupported(graph, id);
}

bool Backend::may_lose_nan(const Primitive& op) const {
  return Delegator::may_lose_nan(op) || op.is<prim::Softmax, prim::Attention>();
}

emit::DelegateCall Backend::write(const std::shared_ptr<const Graph>& graph, const Stage& stage,
                                  emit::DataPool& data) {
  Translation made = translate(*graph, stage, target_);
  const Model model = compile_model(made.ir, target_, {.threads = available_cores()});
  // The delegate binds by position, so it would fail on every call.
  const int64_t inputs = std::ssize(made.tensors) + std::ssize(made.sizes);
  if (model.input_count() != inputs || model.output_shapes().size() != stage.outputs.size()) {
    fail(ErrorKind::Device,
         "OpenVINO made a model of {} inputs and {} outputs, in place of {} and {}",
         model.input_count(), model.output_shapes().size(), inputs, stage.outputs.size());
  }
  emit::DelegateCall call{{std::string(kBackend), data.add_payload(model.save())},
                          std::move(made.tensors),
                          std::move(made.sizes),
                          {}};
  for (const auto& [key, value] : specs_) call.delegate.specs.push_back({key, value});
  call.outline = std::move(made.outline);
  return call;
}

}  // namespace taper::openvino
