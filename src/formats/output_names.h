// The names of a method's outputs, from the pytree in which its result nests them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/model.h"

namespace taper {

/// The fields of each namedtuple, by the name under which its class is serialized.
using NamedTuples = std::map<std::string, std::vector<std::string>>;

/// `Interface::output_names` for a method that has all else.
///
/// A name is the path to a leaf of the output tree, such as "boxes" or "heads.0", if a dict key or
/// a field is on it. The new value of a mutated input has the input's name, if `inputs_have_names`.
/// No two outputs get the same name. Names are optional, so a tree that cannot be read gives none.
std::vector<std::string> name_outputs(const Method& method, const NamedTuples& named_tuples,
                                      bool inputs_have_names);

}  // namespace taper
