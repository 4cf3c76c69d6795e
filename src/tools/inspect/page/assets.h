// What cmake/Viewer.cmake makes of viewer/.
#pragma once

namespace taper::inspect::assets {

/// dagre, with its licence notices.
extern const char* const layout_library;
extern const char* const script;
extern const char* const style;

}  // namespace taper::inspect::assets
