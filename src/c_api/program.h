#pragma once

#include "taper/c_api.h"
#include "taper/runtime.h"

namespace taper::c_api {

/// A handle for `taper_program_free` to free.
taper_program* to_c(Program program);

}  // namespace taper::c_api
