#include "import/pt2/guards.h"

#include <algorithm>

#include "base/check.h"
#include "import/pt2/expression.h"

namespace taper::pt2 {
namespace {

using simdjson::dom::array;

/// The keys of a dict in a tree spec, or nothing for another container.
std::vector<std::string> keys_of(Json spec) {
  std::vector<std::string> keys;
  std::string_view text;
  if (spec["context"].get(text) != simdjson::SUCCESS) return keys;
  const JsonDocument context(text);
  array items;
  if (context.root().get(items) != simdjson::SUCCESS) return keys;
  for (const Json key : items)
    keys.push_back(key.is_string() ? std::string(text_of(key)) : simdjson::minify(key));
  return keys;
}

/// Appends the path of each leaf, joined by underscores.
void collect_paths(Json spec, const std::string& path, std::vector<std::string>& paths) {
  if (spec["type"].is_null()) return paths.push_back(path);
  const std::vector<std::string> keys = keys_of(spec);
  for (size_t k = 0; const Json child : array(spec["children_spec"])) {
    collect_paths(child, path + "_" + (k < keys.size() ? keys[k] : std::to_string(k)), paths);
    ++k;
  }
}

/// The spec is that of (args, kwargs).
std::vector<std::string> input_paths(Json signature) {
  std::vector<std::string> paths;
  array names;
  if (signature["forward_arg_names"].get(names) != simdjson::SUCCESS) return paths;
  const JsonDocument in_spec(text_of(signature["in_spec"]));
  const Json spec = in_spec.root().at(1);
  size_t next = 0;
  for (const Json group : array(spec["children_spec"])) {
    for (const Json argument : array(group["children_spec"])) {
      collect_paths(argument, next < names.size() ? std::string(text_of(names.at(next))) : "",
                    paths);
      ++next;
    }
  }
  return paths;
}

/// "x.size()[0] % 2 == 0" for "L['x'].size()[0] % 2 == 0".
std::string readable(std::string text) {
  for (size_t at = text.find("L['"); at != std::string::npos; at = text.find("L['", at)) {
    text.erase(at, 3);
    text.erase(std::min(text.find("']", at), text.size()), 2);
  }
  return text;
}

}  // namespace

void check_guards(Json program, const std::vector<FlatInput>& inputs, Builder& builder) {
  array guards;
  if (program["guards_code"].get(guards) != simdjson::SUCCESS || guards.size() == 0) return;
  const std::vector<std::string> paths =
      input_paths(program["graph_module"]["module_call_graph"].at(0)["signature"]);

  Names names;
  names.symbol = [](std::string_view name) -> Size { invalid("a guard uses the symbol {}", name); };
  names.input = [&](const std::string& path) {
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (k < paths.size() && paths[k] == path) return inputs[k].value;
    }
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (inputs[k].name == path || path == fmt::format("flat_args_{}", k)) return inputs[k].value;
    }
    // The members of `**kwargs` count as arguments of their own.
    for (size_t k = 0; k < std::min(inputs.size(), paths.size()); ++k) {
      if (path.ends_with("_" + paths[k]) && path.find('_') == path.size() - paths[k].size() - 1)
        return inputs[k].value;
    }
    unsupported("export made an assumption about '{}', which is none of the inputs", path);
  };
  for (const std::string_view guard : guards) {
    // Values here have no strides.
    if (guard.find(".stride()") != std::string_view::npos ||
        guard.find(".storage_offset()") != std::string_view::npos)
      continue;
    const Value holds =
        unpack(builder, evaluate_expression(builder, guard, names), aten::As<Value>{});
    check(cast(holds, DType::Bool),
          fmt::format("the model was exported for inputs with {}", readable(std::string(guard))));
  }
}

}  // namespace taper::pt2
