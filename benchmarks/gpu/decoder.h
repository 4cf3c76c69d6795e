// A language model of SmolLM2-360M's shape with random weights, as `from_pretrained` exports it.
#pragma once

#include "workload.h"

namespace taper::benchmark {

/// Quantizes it with the compiler's own code to `format`, "int4" or "int8". The first workload is a
/// prompt and then one token, in a short cache. The second is that token in a long cache, of which
/// the prompt has filled a 64th.
std::vector<Workload> make_decoder(const std::string& name, const std::string& format, Scale scale);

}  // namespace taper::benchmark
