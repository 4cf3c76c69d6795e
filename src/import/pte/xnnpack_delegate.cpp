#include "import/pte/xnnpack_delegate.h"

#include "base/check.h"
#include "base/layout.h"
#include "graph/ops.h"
#include "import/pte/xnnpack_values.h"

namespace taper {
namespace {

using xnn::Imported;

/// The payload sees an argument's axes in the order of its memory.
class Inliner {
 public:
  Inliner(const xnn::Payload& payload, const ValueSources& noted, Builder& builder)
      : payload_(payload), noted_(noted), builder_(builder) {}

  void take_input(xnn::ValueId id, Value tensor, const Dims& dim_order) {
    const xnn::TensorValue& value = payload_.values.at(id);
    require(tensor.dtype() == dtype_of(value), "XNNPACK is given {}, and expects {}",
            to_string(tensor.node().type), to_string(dtype_of(value)));
    const Imported given = Imported{tensor}.transposed(dim_order);
    written_.insert_or_assign(id, value.dynamic_axes > 0 ? encode(given, value) : given);
  }

  void execute(const xnn::Node& node) {
    std::vector<Imported> inputs;
    inputs.reserve(node.inputs.size());
    for (const xnn::ValueId id : node.inputs) inputs.push_back(floats_of(id));
    std::vector<Imported> results = xnn::apply(node, std::move(inputs));
    results[0] = encode(results[0], payload_.values.at(node.outputs[0]));
    for (size_t k = 0; k < results.size(); ++k)
      written_.insert_or_assign(node.outputs[k], results[k]);
  }

  Value give_output(xnn::ValueId id, const Dims& dim_order) const {
    // A payload has no constants of rank 0, so such a result may have gained an axis.
    if (dim_order.empty()) return reshape(read(id).value, {});
    return read(id).transposed(inverse_permutation(dim_order)).stored();
  }

  const std::map<xnn::ValueId, Imported>& written() const { return written_; }

 private:
  Imported read(xnn::ValueId id) const {
    const auto found = written_.find(id);
    require(found != written_.end(),
            "value {} of the XNNPACK delegate is read before anything writes it", id);
    return found->second;
  }

  Imported floats_of(xnn::ValueId id) const {
    const xnn::TensorValue& value = payload_.values.at(id);
    if (!value.constant) return decode(read(id), value);
    return {import_constant(value, source_of(noted_, id).name, builder_)};
  }

  const xnn::Payload& payload_;
  const ValueSources& noted_;
  Builder& builder_;
  std::map<xnn::ValueId, Imported> written_;
};

}  // namespace

void require_arguments(const xnn::Payload& payload, const pte::Instruction& call) {
  const int64_t count = std::ssize(call.arguments);
  const int64_t first_output = count - std::ssize(payload.outputs);
  // An input that nothing reads has no value.
  require(!payload.outputs.empty() && payload.outputs.begin()->first == first_output &&
              payload.outputs.rbegin()->first == count - 1 &&
              (payload.inputs.empty() || payload.inputs.rbegin()->first < first_output),
          "its {} inputs and {} outputs do not match the {} arguments of its call",
          payload.inputs.size(), payload.outputs.size(), count);
}

std::map<xnn::ValueId, Dims> largest_sizes(const xnn::Payload& payload, const pte::Plan& plan,
                                           const pte::Instruction& call) {
  Builder builder;
  const ValueSources unnamed;
  Inliner inliner(payload, unnamed, builder);
  for (const auto& [position, id] : payload.inputs) {
    const pte::TensorValue* given = pte::tensor_at(plan, call.arguments[position]);
    require(given != nullptr, "XNNPACK takes only tensors");
    const Value input =
        builder.input({pte::dtype_from_code(given->dtype_code), to_shape(given->sizes)});
    inliner.take_input(id, input, given->dim_order);
  }
  for (const xnn::Node& node : payload.nodes) inliner.execute(node);
  std::map<xnn::ValueId, Dims> sizes;
  for (const auto& [id, tensor] : inliner.written())
    sizes[id] = fixed_dims(tensor.stored().shape());
  return sizes;
}

void call_xnnpack(const xnn::Payload& payload, const pte::Instruction& call,
                  const OriginsOfNode& origins_of, const ValueSources& noted, Builder& builder,
                  Slots& slots) {
  Inliner inliner(payload, noted, builder);
  for (const auto& [position, id] : payload.inputs) {
    const pte::ValueId slot = call.arguments[position];
    inliner.take_input(id, slots.read_tensor(slot), slots.declared(slot).dim_order);
  }
  const Origins outer = builder.origins();
  for (const xnn::Node& node : payload.nodes) {
    builder.set_origins(origins_of(xnn::name_of(node.kind), node.debug_handle));
    try {
      inliner.execute(node);
    } catch (const VaryingSize&) {
      throw;
    } catch (const Error& error) {
      throw located(error, builder.origins());
    }
  }
  builder.set_origins(outer);
  for (const auto& [position, id] : payload.outputs) {
    const pte::ValueId slot = call.arguments[position];
    slots.write(slot, inliner.give_output(id, slots.declared(slot).dim_order));
  }
}

}  // namespace taper
