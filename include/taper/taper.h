// The whole public API, but for the optional taper/text.h. An application that only runs programs
// needs just taper/runtime.h.
#pragma once

#include "taper/compiler.h"
#include "taper/error.h"
#include "taper/generate.h"
#include "taper/runtime.h"
#include "taper/tensor.h"
