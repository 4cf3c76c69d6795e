#pragma once

/// Marks the public API. A shared build of the library exports nothing else.
#ifdef _WIN32
#define TAPER_API  // The DLL is linked with a list of the functions that c_api.h marks.
#else
#define TAPER_API __attribute__((visibility("default")))
#endif
