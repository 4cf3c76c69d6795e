// Operators that take graphs: the regions that `with` blocks and `nested_compile_region` leave.
#include <algorithm>

#include "base/check.h"
#include "import/pt2/graph_reader.h"

namespace taper::pt2 {
namespace {

using simdjson::dom::array;

// With their arguments.
/// (flag, body, operands...)
constexpr std::string_view kGradRegion = "higher_order.wrap_with_set_grad_enabled";
/// (device, dtype, enabled, cache flag, body, operands...)
constexpr std::string_view kAutocastRegion = "higher_order.wrap_with_autocast";
/// (body, name, operands...)
constexpr std::string_view kCompileRegion = "higher_order.invoke_subgraph";

}  // namespace

bool GraphReader::is_higher_order(std::string_view target) {
  return target == kGradRegion || target == kAutocastRegion || target == kCompileRegion ||
         is_control_flow(target);
}

void GraphReader::read_higher_order(Json node) {
  const std::string_view target = target_of(node);
  if (target == kGradRegion) return inline_region(node, 1, 2, autocasts_);
  if (target == kAutocastRegion) return inline_region(node, 4, 5, argument_at(node, 2)["as_bool"]);
  if (target == kCompileRegion) return inline_region(node, 0, 2, autocasts_);
  read_control_flow(node);
}

/// A region shares the memory of the graph around it.
void GraphReader::inline_region(Json node, size_t body_position, size_t first_operand,
                                bool autocasts) {
  const Json body = argument_at(node, body_position)["as_graph"]["graph"];
  GraphReader inner(body, context_, autocasts);
  const auto pass = [](const GraphReader& from, const Port& given, GraphReader& to,
                       const Port& taken) {
    if (taken.kind == Port::Tensor) to.bind(taken.name, from.tensor(given.name));
    if (taken.kind == Port::Number) to.bind(taken.name, from.read(given));
  };
  for (size_t position = first_operand; const Port& input : ports_of(array(body["inputs"])))
    pass(*this, first_of(ports_of(argument_at(node, position++))), inner, input);
  inner.read_nodes(instruction_ + count_instructions(node, body_position));

  const std::vector<Port> results = ports_of(array(body["outputs"]));
  const std::vector<Port> ports = ports_of(array(node["outputs"]));
  for (size_t k = 0; k < std::min(ports.size(), results.size()); ++k)
    pass(inner, results[k], *this, ports[k]);
}

}  // namespace taper::pt2
