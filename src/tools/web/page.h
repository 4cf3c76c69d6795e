#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace taper::web {

/// A web page that needs no other file. Its scripts find `json`, which must be valid UTF-8 but may
/// hold any text, in the element `#data`.
std::string render_page(std::string_view json, std::initializer_list<std::string_view> scripts,
                        std::string_view style);

}  // namespace taper::web
