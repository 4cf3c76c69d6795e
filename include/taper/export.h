#pragma once

/// Marks the public API. A shared build of the library exports nothing else.
#define TAPER_API __attribute__((visibility("default")))
