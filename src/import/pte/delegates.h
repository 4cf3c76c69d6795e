#pragma once

#include <map>
#include <span>
#include <vector>

#include "formats/source_info.h"
#include "graph/model.h"
#include "import/pte/openvino_delegate.h"
#include "import/pte/slots.h"
#include "import/pte/vulkan_delegate.h"
#include "import/pte/xnnpack_delegate.h"

namespace taper {

/// Connects the delegates that a method calls to its slots. Refuses any backend but XNNPACK, Vulkan
/// and OpenVINO.
class Delegates {
 public:
  Delegates(const pte::Plan& plan, const MethodSource& source, const OpenvinoPayloads& payloads,
            GuessedSizes& guesses, Builder& builder, Slots& slots);

  void list_missing(int64_t instruction, aten::MissingOperators& missing) const;
  std::span<const pte::ValueId> outputs_of(const pte::Instruction& call) const;

  /// Makes their mutable buffers the graph's next inputs.
  void add_states(std::vector<State>& states);
  /// Appends the buffers' values after the calls so far.
  void add_state_outputs(Values& outputs) const;

  void execute(int64_t instruction);

 private:
  VulkanDelegate open_vulkan(const pte::Instruction& call, Builder& builder) const;
  void open_xnnpack(const pte::Instruction& call);
  Origins origins_of(int64_t instruction, std::string_view op, int64_t debug_handle) const;
  VulkanDelegate::OriginsOf origins_in(int64_t instruction) const;

  const pte::Plan& plan_;
  const MethodSource& source_;
  const OpenvinoPayloads& payloads_;
  GuessedSizes& guesses_;
  Builder& builder_;
  Slots& slots_;
  // By their index in the plan.
  std::map<int64_t, VulkanDelegate> vulkan_;
  std::map<int64_t, xnn::Payload> xnnpack_;
};

}  // namespace taper
