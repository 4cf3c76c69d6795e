// The debugger's tables. Each is whole lines of printable text that fit the view's width, or "" if
// it has no rows.
#pragma once

#include <span>
#include <string>

#include "tools/inspect/debugger/view.h"

namespace taper::inspect {

/// For nodes of any kinds.
std::string node_table(const View& view, std::span<const Index> nodes);
/// For inputs, constants, states or outputs.
std::string value_table(const View& view, std::span<const Index> nodes);
std::string type_table(const View& view, std::span<const Group* const> types);
std::string module_table(const View& view, std::span<const Group* const> modules);
std::string graph_table(const Inspection& inspection, const View& current);

}  // namespace taper::inspect
