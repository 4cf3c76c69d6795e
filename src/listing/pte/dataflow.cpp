#include "listing/pte/dataflow.h"

#include <algorithm>

#include "base/integers.h"
#include "base/layout.h"
#include "base/overloaded.h"

namespace taper::listing {

using pte::TensorValue;
using pte::ValueId;

namespace {

/// Of the writes that a jump may skip, only the latest are kept.
void add_source(std::vector<Edge>& sources, Edge source) {
  constexpr size_t kMostSources = 64;
  if (std::ranges::count(sources, source) > 0) return;
  if (sources.size() == kMostSources) sources.erase(sources.begin());
  sources.push_back(source);
}

}  // namespace

Dataflow::Dataflow(const MethodContext& context)
    : context_(context), held_(context.plan.values.size()), latest_(context.plan) {}

Result Dataflow::type_of(ValueId id) const {
  const Overloaded types{
      [](const auto& /*list*/) { return Result{"list"}; },
      [](std::monostate) { return Result{"None"}; },
      [](int64_t) { return Result{"int"}; },
      [](bool) { return Result{"bool"}; },
      [](double) { return Result{"float"}; },
      [](const std::string& /*text*/) { return Result{"str"}; },
      [&](const TensorValue& tensor) {
        std::string shape = context_.noted(id).shape;
        if (shape.empty() && tensor.is_dynamic) shape = upper_bounds(tensor.sizes);
        return tensor_result(element_type(tensor.dtype_code), tensor.sizes, shape);
      },
  };
  return std::visit(types, context_.plan.values[id]);
}

Operand Dataflow::read(ValueId id, const std::string& name) {
  if (id < 0) return none();
  if (tensor_at(id) != nullptr) return read_tensor(id, name);
  if (!held_[id].sources.empty()) return context_.graph.refer_to(held_[id].sources);
  const auto read_member = [&](ValueId item) {
    require(item < 0 || !(std::holds_alternative<pte::IntList>(context_.plan.values[item]) ||
                          std::holds_alternative<pte::TensorList>(context_.plan.values[item])),
            "a list holds a list");
    return read(item, name);
  };
  const Overloaded readers{
      [](const auto& plain) { return literal(plain); },
      [](std::monostate) { return none(); },
      [](const TensorValue& /*tensor*/) { return none(); },
      [&](const pte::IntList& list) { return list_of(list.items, read_member); },
      [&](const pte::TensorList& list) { return list_of(list.items, read_member); },
  };
  return std::visit(readers, context_.plan.values[id]);
}

ValueId Dataflow::base_of(ValueId id) const {
  const ValueId* base = held_[id].sources.empty() ? latest_.find(id) : nullptr;
  return base != nullptr ? *base : id;
}

Operand Dataflow::read_tensor(ValueId id, const std::string& name) {
  const ValueId base = base_of(id);
  Held& held = held_[base];
  if (held.sources.empty()) {
    if (product(tensor_at(id)->sizes) == 0) return absent_tensor(type_of(id));
    add_stored(id, name);
  }
  held.was_read = true;
  in_use_.insert(held.buffers.begin(), held.buffers.end());
  Operand operand = context_.graph.refer_to(held.sources);
  if (tensor_at(base)->sizes != tensor_at(id)->sizes) operand.text += " as " + type_of(id).type;
  return operand;
}

void Dataflow::add_stored(ValueId id, const std::string& name) {
  const TensorValue& tensor = *tensor_at(id);
  const bool is_constant = !tensor.allocation && (tensor.data != 0 || tensor.is_external);
  Result result = type_of(id);
  const Edge edge{context_.graph.size()};
  std::string own_name = context_.noted(id).name;
  if (own_name.empty()) own_name = tensor.name;
  if (is_constant) {
    const auto [known, is_new] =
        constants_.try_emplace({tensor.data, tensor.name, own_name, result.type}, edge);
    held_[id].sources = {known->second};
    if (!is_new) return;
  }
  const Bytes* stored = pte::find_stored_bytes(context_.program, context_.external, tensor);
  const Bytes bytes = stored != nullptr ? stored->slice(0, result.bytes) : Bytes();
  if (bytes.size() > 0 && element_type(tensor.dtype_code).is_readable)
    result.data = pte::view_data(tensor, bytes);
  Node node{.kind = is_constant ? Node::Constant : Node::State,
            .name = is_constant ? name : fmt::format("state{}", id),
            .results = {std::move(result)},
            .metadata = {{"value", std::to_string(id)}}};
  if (!own_name.empty()) node.name = own_name;
  if (tensor.is_external) node.metadata.push_back({"stored", "in a .ptd"});
  context_.graph.add(std::move(node));
  context_.ledger.claim(bytes, is_constant ? "constants" : "initial state",
                        context_.qualified(context_.graph[edge.node].name));
  held_[id].sources = {edge};
  place(id, edge, true);
}

void Dataflow::place(ValueId id, Edge value, bool is_state) {
  const std::optional<pte::Allocation> address = pte::address_of(context_.plan, id);
  if (!address) return;
  const auto [arena, offset] = *address;
  const int64_t bytes = type_of(id).bytes;
  const Dims& sizes = context_.plan.arena_bytes;
  require(arena > 0 && arena < std::ssize(sizes) && offset >= 0 &&
              checked_add(offset, bytes) <= sizes[arena],
          "value {} lies outside its arena", id);
  Held& held = held_[id];
  if (const std::optional<ValueId> before = latest_.exchange(id, id)) {
    for (const size_t buffer : held_[*before].buffers) {
      if (buffers_[buffer].is_state) held.buffers.insert(buffer);
    }
  }
  if (held.buffers.empty()) {
    held.buffers.insert(buffers_.size());
    buffers_.push_back({arena, {value, value.node, offset, bytes}, is_state});
  }
  in_use_.insert(held.buffers.begin(), held.buffers.end());
}

void Dataflow::write(ValueId id, const std::vector<Edge>& sources, bool may_be_skipped) {
  if (sources.empty()) return;
  const TensorValue* tensor = tensor_at(id);
  if (tensor != nullptr && pte::is_marked_as_state(context_.program, *tensor) &&
      product(tensor->sizes) > 0 && held_[base_of(id)].sources.empty())
    add_stored(id, "");
  Held& held = held_[id];
  if (!may_be_skipped) held.sources.clear();
  for (const Edge source : sources) add_source(held.sources, source);
  held.was_read = false;
  place(id, sources[0], false);
  note_writer(id, sources.back().node);
}

void Dataflow::update(ValueId id, Edge source) {
  note_writer(base_of(id), source.node);
  held_[base_of(id)].sources = {source};
}

void Dataflow::initialize(ValueId id, Index writer) {
  if (tensor_at(id) == nullptr) return;
  read_tensor(id, "constant");
  note_writer(base_of(id), writer);
}

void Dataflow::note_writer(ValueId id, Index writer) {
  for (const size_t buffer : held_[id].buffers) {
    const Index state = buffers_[buffer].allocation.value.node;
    std::vector<Index>& written = context_.graph[writer].writes;
    if (buffers_[buffer].is_state && state != writer && std::ranges::count(written, state) == 0)
      written.push_back(state);
  }
}

void Dataflow::alias(ValueId id, ValueId base, Edge source, bool may_be_skipped) {
  const std::set<size_t> buffers = held_[base_of(base)].buffers;
  if (!may_be_skipped) held_[id] = {};
  add_source(held_[id].sources, source);
  held_[id].buffers.insert(buffers.begin(), buffers.end());
}

bool Dataflow::has_value(ValueId id) const {
  const TensorValue* tensor = tensor_at(id);
  return !held_[id].sources.empty() ||
         (tensor != nullptr && (tensor->data != 0 || tensor->is_external ||
                                pte::is_marked_as_state(context_.program, *tensor)));
}

ValueId Dataflow::possible_base(ValueId id) const {
  const ValueId base = base_of(id);
  return base != id && tensor_at(base)->dtype_code == tensor_at(id)->dtype_code &&
                 product(tensor_at(base)->sizes) == product(tensor_at(id)->sizes)
             ? base
             : -1;
}

void Dataflow::end_instruction() {
  for (const size_t buffer : in_use_)
    buffers_[buffer].allocation.last_use = context_.graph.size() - 1;
  in_use_.clear();
}

void Dataflow::end_loop(Index first) {
  for (Buffer& buffer : buffers_) {
    if (buffer.allocation.value.node < first && buffer.allocation.last_use >= first)
      buffer.allocation.last_use = context_.graph.size() - 1;
  }
}

std::vector<Arena> Dataflow::arenas() const {
  std::vector<Arena> all;
  for (int64_t k = 1; k < std::ssize(context_.plan.arena_bytes); ++k)
    all.push_back({fmt::format("arena {}", k), context_.plan.arena_bytes[k], {}});
  for (const Buffer& buffer : buffers_) {
    Allocation& added = all[buffer.arena - 1].allocations.emplace_back(buffer.allocation);
    if (buffer.is_state) added.last_use = context_.graph.size() - 1;
  }
  return all;
}

}  // namespace taper::listing
