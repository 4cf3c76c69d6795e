// The Hugging Face Hub, as huggingface_hub reaches it.
#pragma once

#include <string>
#include <string_view>

#include "tools/download/http.h"

namespace taper::download {

/// Where the file at `hf://[TYPE/]OWNER/NAME[@REVISION]/PATH` is served. `location` is what follows
/// the `hf://`.
std::string hub_url(std::string_view location);

void fetch_from_hub(std::string_view location, const Transfer& transfer);

}  // namespace taper::download
