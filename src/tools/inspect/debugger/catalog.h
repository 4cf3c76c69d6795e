// The things that the debugger can select, and finding them by what people type.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/inspect/inspection.h"

namespace taper::inspect {

enum class Subject : uint8_t { Node, Type, Module, Graph };

struct Selection {
  Index graph = 0;
  Subject subject = Subject::Graph;
  Index index = 0;  ///< Among the graph's nodes, types or modules, or among the graphs.

  bool operator==(const Selection&) const = default;
};

/// The graphs of an inspection, and the nodes, types and modules of one of them. Names are
/// printable, so they are typed as they are shown.
class Catalog {
 public:
  Catalog(const Inspection& inspection, Index graph, std::span<const Subject> subjects);

  const std::vector<std::string>& names() const { return names_; }

  /// What has this very name, or else the node with this number. Throws if several have the name.
  std::optional<Selection> find(std::string_view name) const;
  /// What `find` gives, or else the only thing whose name contains `part`. Throws with suggestions.
  Selection resolve(std::string_view part) const;

 private:
  std::string kinds_;  ///< Such as "node or type".
  std::vector<std::string> names_;
  std::vector<Selection> selections_;  ///< One for each name.
};

std::string name_of(const Inspection& inspection, const Selection& selection);

}  // namespace taper::inspect
