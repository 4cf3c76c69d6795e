// The whole public API. An application that only runs programs needs just taper/runtime.h.
#pragma once

#include "taper/compiler.h"
#include "taper/error.h"
#include "taper/runtime.h"
#include "taper/tensor.h"
