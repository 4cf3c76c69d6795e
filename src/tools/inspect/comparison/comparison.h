// Two programs, or two runs of one, with each layer's change in time, size and error: all that the
// page, the terminal and `--json` show.
#pragma once

#include <string>
#include <vector>

#include "tools/inspect/comparison/cost.h"
#include "tools/inspect/comparison/matching.h"

namespace taper::comparison {

/// A layer, a module, a remainder or a whole method.
struct Row {
  std::string name;
  Both<Cost> costs = {};
  Both<bool> is_present = {true, true};
};

/// "both", "added" or "removed".
std::string_view status_of(const Row& row);

struct Layer : Row {
  std::string module;
  std::string operators;  ///< Such as "conv2d+batch_norm+relu".
  std::string source;     ///< Such as "resnet.py:92".
  std::string code;
  Both<std::vector<Index>> nodes;  ///< The heaviest comes first.
};

struct Method {
  std::string name;
  Both<const InspectedGraph*> graphs;
  Basis basis;
  bool is_related;
  /// The layers and the remainders add up to it. Its error is that of the outputs.
  Row total = {};
  std::vector<Layer> layers = {};
  /// Each with the layers in and below it. Parents come first.
  std::vector<Row> modules = {};
  std::vector<Row> remainders = {};
  /// How far to trust it, and how to get what it lacks.
  std::vector<std::string> notes = {};
};

/// It refers to the inspections.
struct Comparison {
  Both<const inspect::Inspection*> inspections;
  std::vector<Method> methods = {};
  std::vector<std::string> warnings = {};
};

/// Pairs methods by name. Throws if there is no pair.
Comparison compare(const inspect::Inspection& before, const inspect::Inspection& after);

}  // namespace taper::comparison
