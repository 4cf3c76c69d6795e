// `torch.vmap`. Export leaves its function inline, as it acts on one example, between markers.
#include <algorithm>

#include "base/check.h"
#include "import/pt2/batching.h"
#include "import/pt2/graph_reader.h"

namespace taper::pt2 {
namespace {

using aten::Argument;
using simdjson::dom::array;

// In their order, with their arguments.
/// (batch size, randomness)
constexpr std::string_view kEnterVmap = "torch._functorch.predispatch._vmap_increment_nesting";
/// (batch, axis, level), for each input that is mapped over.
constexpr std::string_view kTakeExample = "torch._functorch.predispatch._add_batch_dim";
/// (result for one example, level, batch size, axis), for each output.
constexpr std::string_view kStackExamples = "torch._functorch.predispatch._remove_batch_dim";
constexpr std::string_view kLeaveVmap = "torch._functorch.predispatch._vmap_decrement_nesting";

Error beyond_vmap(std::string message) {
  return {ErrorKind::Unsupported, std::move(message), "",
          "save the program after run_decompositions({})"};
}

/// The nodes of one `vmap`, with those of any inside it.
struct VmapNodes {
  std::span<const Json> all;
  /// The positions of its own markers for inputs and outputs.
  std::vector<size_t> markers;

  explicit VmapNodes(std::span<const Json> nodes) {
    int64_t depth = 0;
    for (size_t k = 0; k < nodes.size() && target_of(nodes[0]) == kEnterVmap; ++k) {
      const std::string_view target = target_of(nodes[k]);
      depth += (target == kEnterVmap ? 1 : 0) - (target == kLeaveVmap ? 1 : 0);
      if (depth == 1 && (target == kTakeExample || target == kStackExamples)) markers.push_back(k);
      if (depth == 0) {
        all = nodes.first(k + 1);
        return;
      }
    }
    throw beyond_vmap("a vmap does not start and end in one graph");
  }
};

}  // namespace

bool is_vmap_marker(std::string_view target) {
  return target == kEnterVmap || target == kTakeExample || target == kStackExamples ||
         target == kLeaveVmap;
}

size_t GraphReader::read_vmap(std::span<const Json> nodes) {
  const VmapNodes region(nodes);
  Builder& builder = context_.builder;
  MemoryModel& memory = context_.memory;
  const Origins origins = builder.origins();
  const Size count = unpack(builder, argument(argument_at(nodes[0], 0)), aten::As<Size>{});
  const bool draws_apart = text_of(argument_at(nodes[0], 1)["as_string"]) == "different";
  const auto port_at = [](Json node) { return first_of(ports_of(argument_at(node, 0))); };
  const auto result_of = [](Json node) { return first_of(ports_of(array(node["outputs"]))); };

  // What the function takes from this graph: examples, and other tensors whole.
  struct Given {
    std::string_view name;
    Alias tensor;
    Value value;
  };
  std::vector<Given> batches;
  std::vector<TensorType> example_types;
  std::vector<Json> outputs;
  for (const size_t k : region.markers) {
    if (target_of(nodes[k]) == kStackExamples) {
      outputs.push_back(nodes[k]);
      continue;
    }
    const Alias& batch = tensor(port_at(nodes[k]).name);
    const Value value = move_axis(memory.read(batch), argument_at(nodes[k], 1)["as_int"], 0);
    require(value.rank() > 0, "it maps over a tensor that has no dimension");
    Shape shape = value.shape();
    shape[0] = count;
    batches.push_back({result_of(nodes[k]).name, batch, reshape(value, shape)});
    example_types.push_back({value.dtype(), {shape.begin() + 1, shape.end()}});
  }
  GraphReader inner(graph_, context_, autocasts_);
  inner.unavailable_ = unavailable_;
  inner.subclasses_ = subclasses_;
  inner.numbers_ = numbers_;
  std::map<std::string_view, Given> captured;
  for (const Json node : region.all) {
    for (const Json input : array(node["inputs"])) {
      const Tagged given(input["arg"]);
      for (const Port& port : given.tag == "as_optional_tensors" ? ports_of(array(given.value))
                                                                 : ports_of(Json(input["arg"]))) {
        if (port.kind == Port::Tensor && tensors_.contains(port.name)) {
          const Alias& whole = tensor(port.name);
          captured.try_emplace(port.name, Given{port.name, whole, memory.read(whole)});
        }
      }
    }
  }
  std::vector<Given> inputs = batches;
  for (const auto& [name, given] : captured) inputs.push_back(given);

  const Builder::Traced traced = builder.trace(example_types, [&](const Values& examples) {
    for (size_t k = 0; k < inputs.size(); ++k)
      memory.pin(inner.define(inputs[k].name, k < examples.size() ? examples[k] : inputs[k].value));
    inner.instruction_ = instruction_ + 1;
    size_t next = 1;
    for (const size_t marker : region.markers) {
      inner.read_sequence(nodes.subspan(next, marker - next));
      ++inner.instruction_;
      next = marker + 1;
    }
    inner.read_sequence(nodes.subspan(next, region.all.size() - 1 - next));
    Values results;
    for (const Json output : outputs) results.push_back(value_of(inner.read(port_at(output))));
    return results;
  });
  for (const Given& input : inputs) {
    if (memory.is_written(inner.tensor(input.name)))
      throw beyond_vmap(fmt::format("a vmap changes '{}' in place", memory.name_of(input.tensor)));
  }

  Values values;
  for (const Given& batch : batches) values.push_back(batch.value);
  const Values results = inline_batched(builder, traced, values, count, draws_apart);
  builder.set_origins(origins);
  // Export may reuse a size that it first computed inside.
  for (const auto& [name, number] : inner.numbers_) {
    if (number.as<aten::Number>() == nullptr) numbers_.try_emplace(name, number);
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Port result = result_of(outputs[k]);
    const int64_t axis =
        wrap_axis(argument_at(outputs[k], 3)["as_int"], meta(result.name).layout.rank());
    define(result, move_axis(results[k], 0, axis));
    for (const Given& input : inputs) {
      if (memory.may_share(inner.tensor(port_at(outputs[k]).name), inner.tensor(input.name)))
        memory.may_be(tensor(result.name), input.tensor);
    }
  }
  for (const auto& [name, alias] : inner.tensors_) {
    if (!tensors_.contains(name))
      unavailable_.emplace(name, beyond_vmap(fmt::format("'{}' is used outside its vmap", name)));
  }
  return region.all.size();
}

}  // namespace taper::pt2
