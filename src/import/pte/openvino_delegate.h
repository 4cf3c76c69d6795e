#pragma once

#include <map>
#include <memory>

#include "formats/pte.h"
#include "formats/source_info.h"
#include "import/pte/guessed_sizes.h"
#include "import/pte/slots.h"
#include "openvino/api/payload.h"

namespace taper {

/// By the instruction that calls them.
using OpenvinoPayloads = std::map<int64_t, std::shared_ptr<const openvino::Payload>>;

/// Opens OpenVINO only if the method calls its delegate.
OpenvinoPayloads load_openvino_payloads(const pte::Program& program, const pte::Plan& plan,
                                        const MethodSource& source);

/// Adds an opaque node for the call. Each dynamic size of an output becomes an unbacked symbol.
void call_openvino(const std::shared_ptr<const openvino::Payload>& payload,
                   const pte::Instruction& call, Builder& builder, Slots& slots,
                   GuessedSizes& guesses);

}  // namespace taper
