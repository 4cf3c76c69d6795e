#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace taper::aten {

/// The text that PyTorch prints for the schema of an operator such as "aten::add.out". Nothing for
/// one that PyTorch lacks, or of another namespace.
std::optional<std::string> find_schema(std::string_view qualified_name);

}  // namespace taper::aten
