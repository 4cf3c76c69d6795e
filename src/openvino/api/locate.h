#pragma once

#include <string>
#include <string_view>

namespace taper::openvino {

inline constexpr std::string_view kHowToInstall =
    "run `pip install openvino` in the active Python environment, or set OPENVINO_LIB_PATH to "
    "OpenVINO's libopenvino_c.so";

/// What to pass to `dlopen`: from `OPENVINO_LIB_PATH`, else the loader's path, else the `openvino`
/// wheel of the active Python environment. Throws if there is none.
std::string locate_library();

}  // namespace taper::openvino
