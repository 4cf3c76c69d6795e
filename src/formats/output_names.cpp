#include "formats/output_names.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/small_json.h"

namespace taper {
namespace {

using Names = std::vector<std::string>;

/// A longer path is no name. That also bounds what a small tree can unfold into.
constexpr size_t kLongestName = 200;

/// The keys or fields of a container's children, or none if only their positions are known.
Names keys_of_children(const SmallJson& node, const NamedTuples& named_tuples) {
  const SmallJson* keys = node.find("context");
  if (keys == nullptr) return {};
  if (node.find("type")->text == "collections.namedtuple") {
    const auto fields = named_tuples.find(keys->text);
    return fields == named_tuples.end() ? Names() : fields->second;
  }
  const std::optional<SmallJson> inner = SmallJson::parse(keys->text);
  if (inner) keys = &*inner;
  // A defaultdict's keys lie beside its factory, and a dataclass's beside its fields that are None.
  if (const SmallJson* dict = keys->find("dict_context")) keys = dict;
  if (keys->kind != SmallJson::Array) return {};
  if (!keys->items.empty() && keys->items[0].kind == SmallJson::Array &&
      !node.find("type")->text.starts_with("builtins."))
    keys = keys->items.data();
  Names names;
  for (const SmallJson& key : keys->items) {
    if (key.kind == SmallJson::Array || key.kind == SmallJson::Object) return {};
    names.push_back(key.text);
  }
  return names;
}

/// Appends a name for each leaf. `path` is that of the node, with a dot after each step.
void name_leaves(const SmallJson& node, const std::string& path, bool has_key,
                 const NamedTuples& named_tuples, Names& names) {
  const SmallJson* type = node.find("type");
  const SmallJson* children = node.find("children_spec");
  if (type == nullptr || type->kind != SmallJson::String || children == nullptr) {
    const bool is_named = has_key && path.size() <= kLongestName;
    return names.push_back(is_named ? path.substr(0, path.size() - 1) : "");
  }
  const Names keys = keys_of_children(node, named_tuples);
  const bool has_keys = keys.size() == children->items.size();
  for (size_t k = 0; k < children->items.size(); ++k) {
    const std::string longer = path + (has_keys ? keys[k] : std::to_string(k)) + '.';
    name_leaves(children->items[k], longer.substr(0, kLongestName + 1), has_key || has_keys,
                named_tuples, names);
  }
}

/// For the outputs that the model returns, which follow the mutated inputs.
Names name_results(const Method& method, const NamedTuples& named_tuples) {
  const Interface& interface = method.interface;
  const int64_t mutated = std::ssize(interface.mutated_parameters);
  const int64_t results = std::max<int64_t>(method.output_count() - mutated, 0);
  const std::optional<SmallJson> tree = SmallJson::parse(interface.output_tree);
  Names leaves;
  // The tree follows the version of its format.
  if (tree && tree->items.size() == 2) name_leaves(tree->items[1], "", false, named_tuples, leaves);
  Names names;
  for (int64_t k = 0; k < std::ssize(leaves); ++k) {
    if (!std::ranges::binary_search(interface.none_outputs, mutated + k))
      names.push_back(leaves[k]);
  }
  return std::ssize(names) == results ? names : Names(results);
}

}  // namespace

Names name_outputs(const Method& method, const NamedTuples& named_tuples, bool inputs_have_names) {
  const Names results = name_results(method, named_tuples);
  Names names;
  for (const int64_t input : method.interface.mutated_parameters) {
    const std::string& name = method.interface.parameters[input].name;
    names.push_back(inputs_have_names && std::ranges::count(results, name) == 0 ? name : "");
  }
  names.insert(names.end(), results.begin(), results.end());
  names.resize(method.output_count());

  // An output without a name goes by its position, and so does one whose name is taken.
  std::map<std::string, int64_t> uses;
  for (size_t k = 0; k < names.size(); ++k) {
    const std::string by_position = fmt::format("output{}", k);
    ++uses[by_position];
    if (names[k] != by_position) ++uses[names[k]];
  }
  for (std::string& name : names) {
    if (uses[name] > 1) name.clear();
  }
  return names;
}

}  // namespace taper
