// What cmake/Viewer.cmake makes of viewer/.
#pragma once

namespace taper::web::assets {

/// dagre, with its license notices.
extern const char* const layout_library;
extern const char* const inspect_script;
extern const char* const inspect_style;
extern const char* const compare_script;
extern const char* const compare_style;
extern const char* const bench_script;
extern const char* const bench_style;

}  // namespace taper::web::assets
