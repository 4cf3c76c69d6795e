// Operators that take graphs: control flow, and the regions that `with` blocks leave.
#include <algorithm>
#include <array>

#include "base/check.h"
#include "graph/control.h"
#include "import/pt2/graph_reader.h"

namespace taper::pt2 {
namespace {

using aten::Argument;
using simdjson::dom::array;

// With their arguments.
/// (flag, body, operands...)
constexpr std::string_view kGradRegion = "higher_order.wrap_with_set_grad_enabled";
/// (device, dtype, enabled, cache flag, body, operands...)
constexpr std::string_view kAutocastRegion = "higher_order.wrap_with_autocast";
/// (predicate, body if true, body if false, [operands])
constexpr std::string_view kCond = "higher_order.cond";
/// (condition, body, [carried], [operands])
constexpr std::string_view kWhile = "higher_order.while_loop";
/// (body, [carried], [sequences], [operands])
constexpr std::string_view kScan = "higher_order.scan";
/// (body, [sequences], [operands])
constexpr std::string_view kMap = "higher_order.map_impl";
constexpr std::string_view kAssociativeScan = "higher_order.associative_scan";

Json argument_at(Json node, size_t position) { return node["inputs"].at(position)["arg"]; }

}  // namespace

bool GraphReader::is_higher_order(std::string_view target) {
  constexpr std::array kAll = {kGradRegion, kAutocastRegion, kCond, kWhile, kScan,
                               kMap,        kAssociativeScan};
  return std::ranges::count(kAll, target) > 0;
}

void GraphReader::read_higher_order(Json node) {
  const std::string_view target = target_of(node);
  if (target == kGradRegion) return inline_region(node, 1, autocasts_);
  if (target == kAutocastRegion) return inline_region(node, 4, argument_at(node, 2)["as_bool"]);

  Values results;
  if (target == kCond) {
    const std::vector<Argument> operands = operands_at(node, 3);
    results = branch(
        first_of(as_values(operands_at(node, 0))), [&] { return call_body(node, 1, {}, operands); },
        [&] { return call_body(node, 2, {}, operands); });
  } else if (target == kAssociativeScan) {
    results = read_associative_scan(node);
  } else {
    results = target == kWhile ? read_while(node) : read_scan(node, target == kScan);
  }
  const std::vector<Port> ports = ports_of(array(node["outputs"]));
  require(ports.size() <= results.size(), "it has {} results, where the file records {}",
          results.size(), ports.size());
  for (size_t k = 0; k < ports.size(); ++k) define(ports[k], results[k]);
}

/// A region shares the memory of the graph around it.
void GraphReader::inline_region(Json node, size_t body_position, bool autocasts) {
  const Json body = argument_at(node, body_position)["as_graph"]["graph"];
  GraphReader inner(body, context_, autocasts);
  const auto pass = [](const GraphReader& from, const Port& given, GraphReader& to,
                       const Port& taken) {
    if (taken.kind == Port::Tensor) to.bind(taken.name, from.tensor(given.name));
    if (taken.kind == Port::Number) to.bind(taken.name, from.read(given));
  };
  for (size_t position = body_position; const Port& input : ports_of(array(body["inputs"])))
    pass(*this, first_of(ports_of(argument_at(node, ++position))), inner, input);
  inner.read_nodes(instruction_ + count_instructions(node, body_position));

  const std::vector<Port> results = ports_of(array(body["outputs"]));
  const std::vector<Port> ports = ports_of(array(node["outputs"]));
  for (size_t k = 0; k < std::min(ports.size(), results.size()); ++k)
    pass(inner, results[k], *this, ports[k]);
}

std::vector<Argument> GraphReader::operands_at(Json node, size_t position) const {
  std::vector<Argument> operands;
  for (const Port& port : ports_of(argument_at(node, position))) {
    const Argument operand = read(port);
    const auto* list = operand.as<std::vector<Argument>>();
    for (const Argument& item : list != nullptr ? *list : std::vector{operand})
      operands.push_back(item);
  }
  return operands;
}

Values GraphReader::as_values(const std::vector<Argument>& arguments) const {
  Values values;
  values.reserve(arguments.size());
  for (const Argument& argument : arguments)
    values.push_back(aten::held_value(context_.builder, argument));
  return values;
}

Values GraphReader::call_body(Json node, size_t position, const Values& leading,
                              const std::vector<Argument>& trailing) const {
  const Json body = argument_at(node, position)["as_graph"]["graph"];
  const Origins origins = context_.builder.origins();
  GraphReader inner(body, context_, autocasts_);
  const std::vector<Port> inputs = ports_of(array(body["inputs"]));
  require(inputs.size() == leading.size() + trailing.size(), "a body takes {} arguments, not {}",
          inputs.size(), leading.size() + trailing.size());
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (k < leading.size()) {
      inner.define(inputs[k], leading[k]);
    } else if (inputs[k].kind == Port::Tensor) {
      inner.define(inputs[k].name, as_values({trailing[k - leading.size()]})[0]);
    } else {
      inner.bind(inputs[k].name, trailing[k - leading.size()]);
    }
    if (inputs[k].kind == Port::Tensor) context_.memory.pin(inner.tensor(inputs[k].name));
  }
  inner.read_nodes(instruction_ + count_instructions(node, position));
  context_.builder.set_origins(origins);

  for (const Port& input : inputs) {
    if (input.kind == Port::Tensor && context_.memory.is_written(inner.tensor(input.name))) {
      throw Error(ErrorKind::Unsupported, "its body changes an argument in place", "",
                  "return the new value from the body, and assign it outside");
    }
  }
  std::vector<Argument> results;
  for (const Port& port : ports_of(array(body["outputs"]))) {
    // None keeps its place among the results, and nothing reads it.
    const Argument result = inner.read(port);
    results.push_back(result.is_none() ? Argument{false} : result);
  }
  return as_values(results);
}

Values GraphReader::read_while(Json node) const {
  const std::vector<Argument> operands = operands_at(node, 3);
  const auto iteration = [&](const Values& carried) {
    return Iteration{first_of(call_body(node, 0, carried, operands)), carried};
  };
  return loop(iteration(as_values(operands_at(node, 2))), [&](const Values& carried) {
    return iteration(call_body(node, 1, carried, operands));
  });
}

Values GraphReader::read_scan(Json node, bool has_carries) const {
  const Values initial = has_carries ? as_values(operands_at(node, 1)) : Values();
  const Values sequences = as_values(operands_at(node, has_carries ? 2 : 1));
  const std::vector<Argument> operands = operands_at(node, has_carries ? 3 : 2);
  require(!sequences.empty(), "it has no sequence");
  ScanStep all = scan(initial, sequences, [&](Values inputs, const Values& rows) {
    inputs.insert(inputs.end(), rows.begin(), rows.end());
    const Values results = call_body(node, 0, inputs, operands);
    require(results.size() >= initial.size(), "its body gives too few results");
    const auto middle = results.begin() + std::ssize(initial);
    return ScanStep{{results.begin(), middle}, {middle, results.end()}};
  });
  all.carried.insert(all.carried.end(), all.outputs.begin(), all.outputs.end());
  return all.carried;
}

Values GraphReader::read_associative_scan(Json node) const {
  Values sequences = as_values(operands_at(node, 1));
  const std::vector<Argument> operands = operands_at(node, 2);
  require(!sequences.empty(), "it has no sequence");
  Values firsts;
  for (Value& sequence : sequences) {
    firsts.push_back(squeeze(slice(sequence, 0, 0, 1), {0}));
    sequence = slice(sequence, 0, 1, sequence.size(0) - 1);
  }
  Values results =
      scan(firsts, sequences, [&](Values inputs, const Values& rows) {
        inputs.insert(inputs.end(), rows.begin(), rows.end());
        const Values combined = call_body(node, 0, inputs, operands);
        require(combined.size() == rows.size(), "its body gives {} results", combined.size());
        return ScanStep{combined, combined};
      }).outputs;
  for (size_t k = 0; k < results.size(); ++k)
    results[k] = concat({unsqueeze(firsts[k], 0), results[k]}, 0);
  return results;
}

}  // namespace taper::pt2
