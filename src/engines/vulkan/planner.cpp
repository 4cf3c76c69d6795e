#include "engines/vulkan/planner.h"

#include <cmath>
#include <utility>

#include "base/check.h"
#include "base/elements.h"
#include "engines/vulkan/formula.h"
#include "engines/vulkan/storage.h"
#include "graph/evaluate.h"

namespace taper::vulkan {
namespace {

/// Copies move words, so that they need no int64.
Place as_words(Place place) {
  const int64_t words = stored_size(place.dtype) / kWordBytes;
  for (int64_t& stride : place.layout.strides) stride *= words;
  place.layout.offset *= words;
  place.layout.shape.push_back(words);
  place.layout.strides.push_back(1);
  return {place.buffer, DType::Int32, std::move(place.layout)};
}

Launch copying(const Place& to, const Place& from) {
  Launch launch{"copy " + to_string(to.shape()),
                {"elementwise"},
                to.layout.rank() + 1,
                as_words(to),
                {as_words(from)}};
  Formula::copy().apply_to(launch);
  return launch;
}

/// The node's value with its axes in `order`.
Tensor stored_constant(const Graph& graph, NodeId id, const Dims& shape, const Dims& order) {
  const Tensor whole = evaluate_constant(graph, id);
  return to_stored(view_of(whole, Layout{shape, whole.strides()}.permute(order)));
}

Tensor to_halves(const Tensor& floats) {
  const std::span values(static_cast<const float*>(floats.data()), floats.element_count());
  const auto overflows = [](float x) { return std::abs(x) > kLargestHalf && std::isfinite(x); };
  if (const auto large = std::ranges::find_if(values, overflows); large != values.end()) {
    throw Error(ErrorKind::Unsupported,
                fmt::format("the weight {} does not fit in float16", *large), "",
                "run this model in fp32");
  }
  Tensor halves(DType::Float16, floats.shape());
  store_elements<float>(values, DType::Float16, halves.mutable_data(), 0);
  return halves;
}

/// The tensor is read once, for its upload, and then the system can have the node's sources back.
Tensor releasing_sources(const Tensor& tensor, const Graph& graph, NodeId id) {
  return {tensor, std::shared_ptr<const void>(tensor.data(), [tensor, &graph, id](const void*) {
            release_sources(graph, id);
          })};
}

ConstantKey key_in(std::string_view format, const Graph& graph, NodeId id, const Dims& shape,
                   const Dims& order) {
  ConstantKey key = constant_key(graph, id);
  key.text += fmt::format("{}{}{}", format, to_string(shape), to_string(order));
  return key;
}

}  // namespace

Planner::Planner(const Graph& graph, std::vector<bool> in_place, const Traits& traits,
                 const PlanOptions& options)
    : Placement(graph, std::move(in_place)),
      traits_(traits),
      carried_(options.carried),
      is_revocable_(options.is_revocable),
      precision_(options.precision),
      may_undo_(options.is_revocable) {
  std::vector<bool> is_read(graph.size());
  for (const Node& node : graph.nodes) {
    if (node.is_constant) continue;
    may_undo_ = may_undo_ || can_fail(node);
    for (const NodeId operand : node.operands) is_read[operand] = true;
  }
  for (int64_t k = 0; k < std::ssize(graph.inputs); ++k) {
    const NodeId id = graph.inputs[k];
    if (k >= std::ssize(graph.inputs) - carried_) {
      define(id, add_transfer(plan_.carried, Buffer::Carried, k, id));
      continue;
    }
    const Place uploaded = add_transfer(plan_.inputs, Buffer::Upload, k, id);
    define(id, uploaded);
    // Kernels read an element many times, and it should cross the bus once.
    if (is_read[id] && !traits.maps_device_memory)
      copy(result(id, identity_order(uploaded.layout.rank())), uploaded);
  }
}

Place Planner::add_buffer(Buffer buffer, DType dtype, Layout layout) {
  plan_.buffers.push_back(buffer);
  return {plan_.buffers.size() - 1, dtype, std::move(layout)};
}

Place Planner::add_transfer(std::vector<Transfer>& transfers, Buffer::Kind kind, int64_t index,
                            NodeId id) {
  const DType dtype = graph()[id].type.dtype;
  const int64_t count = product(shape(id));
  transfers.push_back({index, dtype, count, plan_.buffers.size()});
  return add_buffer({kind, count * stored_size(dtype)}, dtype, Layout::contiguous(shape(id)));
}

Place Planner::allocate(DType dtype, const SmallDims& shape, const SmallDims& order) {
  return add_buffer({Buffer::Scratch, product(shape) * stored_size(dtype)}, dtype,
                    Layout::dense(shape, order));
}

Place Planner::add_constant(Constant constant, DType dtype, Layout layout) {
  const Buffer buffer{Buffer::Constant, constant.bytes, std::ssize(plan_.constants)};
  plan_.constants.push_back(std::move(constant));
  return add_buffer(buffer, dtype, std::move(layout));
}

/// What a constant merely repeats is stored once.
Place Planner::load_constant(NodeId id) {
  const Node& node = graph()[id];
  if (node.op.is<prim::Expand>()) {
    const Place source = place(node.operands[0]);
    return source.with(source.layout.expand(shape(id)));
  }
  Dims distinct = shape(id);
  if (const auto* stored = node.op.as<prim::Constant>()) {
    for (size_t axis = 0; axis < distinct.size(); ++axis) {
      if (stored->tensor.strides()[axis] == 0)
        distinct[axis] = std::min<int64_t>(distinct[axis], 1);
    }
  }
  const Place compact = add_dense_constant(id, distinct, identity_order(node.type.rank()), false);
  return compact.with(compact.layout.expand(shape(id)));
}

Place Planner::load_dense_constant(NodeId id, const SmallDims& order) {
  return add_dense_constant(id, shape(id), order, false);
}

Place Planner::halved(NodeId id, const Dims& order) {
  return add_dense_constant(id, shape(id), order, true);
}

Place Planner::add_dense_constant(NodeId id, const Dims& shape, const Dims& order, bool as_halves) {
  const DType dtype = graph()[id].type.dtype;
  const auto produce = [=, &whole = graph(), work = work_] {
    try {
      const Tensor stored = stored_constant(whole, id, shape, order);
      return releasing_sources(as_halves ? to_halves(stored) : stored, whole, id);
    } catch (const Error& error) {
      throw located(error, work->origins);
    }
  };
  const int64_t bytes =
      product(shape) * (as_halves ? element_size(DType::Float16) : stored_size(dtype));
  return add_constant(
      {key_in(as_halves ? "halves" : "words", graph(), id, shape, order), bytes, produce}, dtype,
      Layout::dense(shape, order));
}

Place Planner::packed(NodeId id, const Dims& shape, const std::function<Tensor()>& pack) {
  const auto produce = [=, &whole = graph()] { return releasing_sources(pack(), whole, id); };
  return add_constant(
      {key_in("packed", graph(), id, shape, {}), product(shape) * kWordBytes, produce},
      DType::Int32, Layout::contiguous(shape));
}

Place Planner::table(const Tensor& tensor) {
  const Layout layout = Layout::contiguous(tensor.shape());
  return add_constant({{}, tensor.byte_count(), [tensor] { return tensor; }}, tensor.dtype(),
                      layout);
}

Place Planner::reshaped(NodeId id, const Dims& shape) {
  if (const Place source = place(id); source.layout.reshape(shape))
    return source.with(*source.layout.reshape(shape));
  const Place source = contiguous(id);
  return source.with({shape, contiguous_strides(shape), source.layout.offset});
}

Place Planner::snapshot(NodeId id) {
  return derived(id, "snapshot", [&] {
    Place saved =
        allocate(graph()[id].type.dtype, shape(id), identity_order(graph()[id].type.rank()));
    copy(saved, place(id));
    return saved;
  });
}

Place Planner::derived(NodeId id, std::string name, const std::function<Place()>& make) {
  const auto [entry, is_new] = derived_.try_emplace({id, std::move(name)});
  if (is_new) entry->second = make();
  return entry->second;
}

Dispatch Planner::finished(Launch launch) const {
  auto info = std::make_shared<KernelInfo>(KernelInfo{std::move(launch.name), kEngineName, work_});
  Dispatch dispatch = to_dispatch(std::move(launch), plan_.buffers);
  dispatch.info = std::move(info);
  dispatch.sequence = std::ssize(plan_.dispatches) + std::ssize(plan_.undo);
  for (const size_t buffer : dispatch.buffers) {
    if (plan_.buffers[buffer].bytes <= traits_.largest_buffer) continue;
    throw Error(
        ErrorKind::Unsupported,
        fmt::format("'{}' needs a buffer of {} bytes, and this device allows {}",
                    dispatch.info->name, plan_.buffers[buffer].bytes, traits_.largest_buffer),
        location_of(work_->origins), "run this model on the CPU");
  }
  return dispatch;
}

void Planner::copy(const Place& to, const Place& from) {
  if (to.layout.element_count() > 0) add(copying(to, from));
}

bool Planner::needs_undo(const Place& place) const {
  return may_undo_ && plan_.buffers[place.buffer].kind == Buffer::Carried;
}

void Planner::overwrite(const Place& to, const Place& from) {
  if (needs_undo(to) && to.layout.element_count() > 0) {
    const Place saved = allocate(to.dtype, to.shape(), to.layout.order());
    copy(saved, to);
    add_undo(copying(to, saved));
  }
  copy(to, from);
}

/// An input that is only passed on, or a constant, never visits the device.
bool Planner::hand_over(int64_t output) {
  const NodeId id = graph().outputs[output];
  const int64_t bytes = byte_count(graph()[id].type);
  if (bytes == 0) return true;
  const auto* input = graph()[id].op.as<prim::Input>();
  if (graph()[id].is_constant) {
    plan_.handovers.push_back({output, taper::contiguous(evaluate_constant(graph(), id)), bytes});
    return true;
  }
  if (input == nullptr || input->index >= std::ssize(graph().inputs) - carried_) return false;
  plan_.handovers.push_back({output, input->index, bytes});
  return true;
}

/// A result that one dispatch writes in the right order, and none reads, goes straight to the host.
void Planner::download_output(int64_t output) {
  const NodeId id = graph().outputs[output];
  begin_group(work_of_copy(graph()[id]));
  const Place source = place(id);
  int64_t uses = 0;
  for (const Dispatch& dispatch : plan_.dispatches)
    uses += std::ranges::count(dispatch.buffers, source.buffer);
  const Place target = add_transfer(plan_.outputs, Buffer::Download, output, id);
  Buffer& buffer = plan_.buffers[source.buffer];
  if (buffer.kind == Buffer::Scratch && uses == 1 && source.layout.is_contiguous() &&
      buffer.bytes == plan_.buffers[target.buffer].bytes) {
    buffer.kind = Buffer::Download;
    plan_.outputs.back().buffer = source.buffer;
  } else {
    copy(target, source);
  }
}

/// One carried tensor's new value may be another's old one, so all are read before any is written.
void Planner::update_carried() {
  std::vector<std::pair<NodeId, Place>> sources;
  for (int64_t k = carried_; k > 0; --k) {
    const NodeId id = graph().outputs.end()[-k];
    if (!is_revocable_ && hand_over(std::ssize(graph().outputs) - k)) continue;
    begin_group(work_of_copy(graph()[id]));
    const NodeId target = graph().inputs.end()[-k];
    const Place source = place(id);
    if (source.buffer == place(target).buffer && source.layout.is_contiguous()) continue;
    sources.emplace_back(
        target, plan_.buffers[source.buffer].kind == Buffer::Carried ? snapshot(id) : source);
  }
  for (const auto& [target, source] : sources) overwrite(place(target), source);
}

Plan Planner::finish() && {
  for (int64_t k = 0; k < std::ssize(graph().outputs) - carried_; ++k) {
    if (!hand_over(k)) download_output(k);
  }
  update_carried();
  arrange(plan_, traits_);
  return std::move(plan_);
}

}  // namespace taper::vulkan
