#include "engines/cpu/steps/chain.h"

#include <atomic>
#include <utility>

#include "base/elements.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/quantized_nodes.h"
#include "engines/cpu/steps/steps.h"
#include "graph/scalar_math.h"

namespace taper::cpu {

struct Instruction {
  Primitive op;
  SmallDims operands;  ///< The numbers of registers.
  DType computed_in;   ///< The register type of its last operand.
  DType dtype;
  std::optional<Quantizer> quantizer = {};  ///< Of a `Quantize`, which comes last.
  size_t slot = 0;                          ///< The block of scratch memory that it writes.
};

namespace {

/// Elements in a block: enough to hide the cost of interpreting an instruction.
constexpr int64_t kBlock = 1024;

/// What a register holds for a value of this dtype. Floats serve for bools and 16-bit floats too.
DType register_type(DType dtype) {
  if (dtype == DType::Float64) return dtype;
  return is_integer(dtype) ? DType::Int64 : DType::Float32;
}

void with_register_type(DType type, const auto& action) {
  if (type == DType::Float32) return action(float{});
  type == DType::Int64 ? action(int64_t{}) : action(double{});
}

void widen_into(DType type, void* to, DType dtype, const void* from, size_t count) {
  with_register_type(
      type, [&]<typename T>(T) { widen_run(dtype, from, std::span(static_cast<T*>(to), count)); });
}

using Registers = std::array<const void*, 3>;

void compute_floats(const Primitive& op, const Registers& operands, std::span<float> out) {
  const auto in = [&](size_t k) { return static_cast<const float*>(operands[k]); };
  if (const auto* unary = op.as<prim::Unary>()) return unary_floats(unary->kind, in(0), out);
  if (const auto* binary = op.as<prim::Binary>())
    return binary_floats(binary->kind, in(0), in(1), out);
  if (const auto* clamp = op.as<prim::Clamp>())
    return clamp_floats(in(0), static_cast<float>(clamp->low), static_cast<float>(clamp->high),
                        out);
  select_floats(in(0), in(1), in(2), out);
}

void compute_doubles(const Primitive& op, const Registers& operands, std::span<double> out) {
  const auto in = [&](size_t k) { return static_cast<const double*>(operands[k]); };
  if (const auto* unary = op.as<prim::Unary>()) return unary_doubles(unary->kind, in(0), out);
  if (const auto* clamp = op.as<prim::Clamp>()) {
    for (size_t k = 0; k < out.size(); ++k)
      out[k] = std::min(std::max(in(0)[k], clamp->low), clamp->high);
    return;
  }
  std::ignore =
      apply_binary(op.as<prim::Binary>()->kind, in(0), in(1), out);  // Only integers can fail.
}

/// Returns false if an integer was divided by zero.
bool execute(const Instruction& instruction, const Registers& operands, void* out, size_t count) {
  const Primitive& op = instruction.op;
  const auto integers = [&](size_t k) { return static_cast<const int64_t*>(operands[k]); };
  if (instruction.computed_in == DType::Float32) {
    compute_floats(op, operands, {static_cast<float*>(out), count});
  } else if (op.is<prim::Select>()) {
    select_words(static_cast<const float*>(operands[0]), operands[1], operands[2], out, count);
  } else if (instruction.computed_in == DType::Float64) {
    compute_doubles(op, operands, {static_cast<double*>(out), count});
  } else if (const auto* unary = op.as<prim::Unary>()) {
    unary_integers(unary->kind, instruction.dtype, integers(0),
                   {static_cast<int64_t*>(out), count});
  } else {
    return binary_integers(op.as<prim::Binary>()->kind, integers(0), integers(1),
                           {static_cast<int64_t*>(out), count});
  }
  return true;
}

/// The values that a node's instruction reads. Alone, a `Dequantize` is a copy of itself as a leaf.
std::vector<NodeId> operands_of(const Graph& graph, NodeId id) {
  if (graph[id].op.is<prim::Dequantize>()) return {id};
  if (graph[id].op.is<prim::Quantize>()) return {graph[id].operands[0]};
  return graph[id].operands;
}

}  // namespace

/// What a group computes, at any sizes.
struct Chain::Code {
  struct Operand {
    NodeId stored;  ///< For a gathered one, the `Gather`.
    bool is_gathered;
    std::optional<QuantParams> quantization;  ///< If it is read as uint8.
    DType held_as;
  };

  std::vector<Operand> leaves;
  std::vector<Instruction> instructions;
  int64_t slots = 0;
  std::string name;

  Code(const Graph& graph, const Group& group, NodeId result, DType dtype) {
    std::vector<NodeId> registers;
    const auto add_leaf = [&](NodeId id) {
      if (std::ranges::count(registers, id) > 0) return;
      registers.push_back(id);
      const std::optional<QuantParams> params = uint8_params(graph, id);
      const bool is_gathered = std::ranges::count(group.gathers, id) > 0;
      const bool is_behind = params || (is_gathered && graph[id].op.is_view());
      leaves.push_back({is_behind ? graph[id].operands[0] : id, is_gathered, params,
                        register_type(graph[id].type.dtype)});
      if (is_gathered) name += "gather ";
    };
    if (group.nodes.empty()) add_leaf(result);
    for (const NodeId id : group.nodes) {
      for (const NodeId operand : operands_of(graph, id)) {
        if (operand == id || !std::ranges::binary_search(group.nodes, operand)) add_leaf(operand);
      }
    }

    for (const NodeId id : group.nodes) {
      const Node& node = graph[id];
      const std::vector<NodeId> operands = operands_of(graph, id);
      Instruction instruction{node.op.is<prim::Dequantize>() ? prim::Cast{DType::Float32} : node.op,
                              {},
                              register_type(graph[operands.back()].type.dtype),
                              node.type.dtype,
                              uint8_quantizer(graph, id)};
      for (const NodeId operand : operands)
        instruction.operands.push_back(std::ranges::find(registers, operand) - registers.begin());
      instructions.push_back(std::move(instruction));
      registers.push_back(id);
      name += fmt::format("{} ", node.op.name());
    }
    if (const DType last = graph[result].type.dtype; group.nodes.empty() || dtype != last)
      instructions.push_back(
          {prim::Cast{dtype}, {std::ssize(registers) - 1}, register_type(last), dtype});
    load_pixels_as_floats();
    assign_slots();
  }

  /// Each leaf keeps a slot. Instructions reuse those of values that are dead, so that fewer blocks
  /// compete for the cache.
  void assign_slots() {
    std::vector<size_t> last_reads(leaves.size() + instructions.size());
    for (size_t k = instructions.size(); k-- > 0;) {
      // A cast may pass its operand on as it is.
      const size_t until =
          instructions[k].op.is<prim::Cast>() ? std::max(k, last_reads[leaves.size() + k]) : k;
      for (const int64_t operand : instructions[k].operands)
        last_reads[operand] = std::max(last_reads[operand], until);
    }
    std::vector<size_t> busy_until;
    for (size_t k = 0; k < instructions.size(); ++k) {
      const size_t free =
          std::ranges::find_if(busy_until, [k](size_t until) { return until < k; }) -
          busy_until.begin();
      busy_until.resize(std::max(busy_until.size(), free + 1));
      busy_until[free] = last_reads[leaves.size() + k];
      instructions[k].slot = leaves.size() + free;
    }
    slots = std::ssize(leaves) + std::ssize(busy_until);
  }

  /// An integer that is only cast to float32, as an image is, need not pass through int64.
  void load_pixels_as_floats() {
    for (int64_t k = 0; k < std::ssize(leaves); ++k) {
      const auto reads = [&](const Instruction& each) {
        return std::ranges::count(each.operands, k) > 0;
      };
      const auto needs_integers = [&](const Instruction& each) {
        return reads(each) && each.op != prim::Cast{DType::Float32};
      };
      if (leaves[k].held_as != DType::Int64 || std::ranges::any_of(instructions, needs_integers))
        continue;
      leaves[k].held_as = DType::Float32;
      for (Instruction& each : instructions)
        each.computed_in = reads(each) ? DType::Float32 : each.computed_in;
    }
  }

  static const Code& of(Planner& planner, const Group& group, NodeId result, DType dtype) {
    const Format format{"code", {static_cast<int64_t>(dtype), std::ssize(group.nodes)}};
    return planner.cached(result, format,
                          [&] { return Code(planner.graph(), group, result, dtype); });
  }
};

Chain::Chain(Planner& planner, const Group& group, NodeId result, DType dtype,
             const SmallDims& order)
    : Chain(planner, Code::of(planner, group, result, dtype),
            Layout::dense(planner.shape(result), order)) {}

Chain::Chain(Planner& planner, const Code& code, const Layout& result)
    : code_(&code),
      leaves_(place_leaves(planner, code, result)),
      nest_(layouts(result)),
      scratch_(planner.allocate(DType::Int64, {planner.machine().threads, code.slots + 1, kBlock},
                                {0, 1, 2})) {}

const std::string& Chain::name() const { return code_->name; }
int64_t Chain::instructions() const { return std::ssize(code_->instructions); }

SmallDims Chain::best_order(Planner& planner, const Group& group, NodeId result) {
  const TensorType& type = planner.graph()[result].type;
  if (!group.gathers.empty()) return row_major_order(type.rank());
  SmallDims operands;
  for (const Code::Operand& leaf : Code::of(planner, group, result, type.dtype).leaves)
    operands.push_back(leaf.stored);
  return planner.dominant_order(operands);
}

std::vector<Chain::Leaf> Chain::place_leaves(Planner& planner, const Code& code,
                                             const Layout& result) {
  // A block would read each element of a transposed leaf from a cache line of its own.
  const auto is_transposed = [&](const Layout& leaf) {
    constexpr int64_t kLongRow = 64;
    for (int64_t axis = 0; axis < result.rank(); ++axis) {
      if (result.strides[axis] == 1 && leaf.shape[axis] > kLongRow && leaf.strides[axis] > 4)
        return leaf.shape == result.shape && std::ranges::count(leaf.strides, 0) == 0 &&
               std::ranges::count(leaf.strides, 1) > 0;
    }
    return false;
  };
  std::vector<Leaf> leaves;
  leaves.reserve(code.leaves.size());
  for (const Code::Operand& leaf : code.leaves) {
    if (leaf.is_gathered) {
      require(result.is_dense(row_major_order(result.rank())),
              "gathered rows come in row-major order");
      leaves.push_back({{0, planner.graph()[leaf.stored].type.dtype, result},
                        std::make_shared<GatheredRows>(planner, leaf.stored)});
      continue;
    }
    Place& place = leaves.emplace_back(Leaf{planner.place(leaf.stored), nullptr}).place;
    if (is_transposed(place.layout)) place = planner.dense(leaf.stored, result.order());
  }
  return leaves;
}

std::vector<Layout> Chain::layouts(const Layout& result) const {
  std::vector<Layout> all;
  all.reserve(leaves_.size() + 1);
  all.push_back(result);
  for (const Leaf& leaf : leaves_) all.push_back(leaf.place.layout.expand(result.shape));
  return all;
}

Chain::Run::Run(const Chain& chain, const Frame& frame, int thread)
    : chain_(chain),
      frame_(frame),
      memory_(static_cast<int64_t*>(frame.base(chain.scratch_)) +
              (thread * chain.scratch_.strides()[0])) {
  std::fill_n(loaded_.begin(), chain.leaves_.size(), Loaded{});
}

void* Chain::Run::storage(size_t index) const { return memory_ + (index * kBlock); }
void* Chain::Run::spare() const { return storage(chain_.scratch_.shape()[1] - 1); }

Chain::Run::Block Chain::Run::block_at(Interval elements) const {
  const std::vector<LoopNest::Loop>& loops = chain_.nest_.loops();
  const int64_t rows = loops.end()[-2].count;
  const int64_t columns = loops.back().count;
  const int64_t room = std::min(kBlock, elements.size());
  if (rows == 1) return {elements.begin, {0, 0, elements.begin}, {1, 1, room}};
  const int64_t line = elements.begin / columns;
  const std::array start = {line / rows, line % rows, elements.begin % columns};
  if (start[2] > 0 || room < columns)
    return {elements.begin, start, {1, 1, std::min(room, columns - start[2])}};
  if (start[1] > 0 || room < rows * columns || loops.size() == 2)
    return {elements.begin, start, {1, std::min(room / columns, rows - start[1]), columns}};
  const int64_t planes = loops.end()[-3].count;
  return {elements.begin,
          start,
          {std::min(room / (rows * columns), planes - (start[0] % planes)), rows, columns}};
}

void Chain::Run::widen_leaf(size_t index, const void* stored, size_t count) {
  const Code::Operand& leaf = chain_.code_->leaves[index];
  if (leaf.quantization) {
    dequantize_uint8(static_cast<const uint8_t*>(stored), *leaf.quantization,
                     {static_cast<float*>(storage(index)), count});
  } else if (stored != storage(index)) {
    widen_into(leaf.held_as, storage(index), chain_.leaves_[index].place.dtype, stored, count);
  }
}

void Chain::Run::load_leaf(size_t index, const Block& block) {
  const Leaf& leaf = chain_.leaves_[index];
  const bool is_native = leaf.place.dtype == chain_.code_->leaves[index].held_as;
  void* const staged = is_native ? storage(index) : spare();
  values_[index] = storage(index);
  if (leaf.gathered) {
    leaf.gathered->copy(frame_, {block.first, block.first + block.size()}, staged);
    return widen_leaf(index, staged, block.size());
  }

  const std::vector<LoopNest::Loop>& loops = chain_.nest_.loops();
  const int64_t layout = static_cast<int64_t>(index) + 1;
  const std::array strides = {block.shape[0] > 1 ? loops.end()[-3].strides[layout] : 0,
                              loops.end()[-2].strides[layout], loops.back().strides[layout]};
  Loaded wanted{chain_.nest_.offset(layout, block.start[0], block.start[1], block.start[2]),
                block.shape};
  std::array<int64_t, 3>& shape = wanted.shape;
  const bool is_one_run = (shape[1] == 1 || strides[1] == strides[2] * shape[2]) &&
                          (shape[0] == 1 || strides[0] == strides[2] * shape[1] * shape[2]);
  if (is_one_run) shape = {1, 1, block.size()};
  const int64_t size = element_size(leaf.place.dtype);
  const std::byte* first =
      static_cast<const std::byte*>(frame_.base(leaf.place)) + (wanted.offset * size);
  const bool is_adjacent = is_one_run && strides[2] == 1;
  if (is_adjacent && is_native) {
    values_[index] = first;
    return;
  }
  Loaded& held = loaded_[index];
  if (held.offset == wanted.offset &&
      (held.shape == shape ||
       (is_one_run && held.shape[0] * held.shape[1] == 1 && held.shape[2] >= shape[2])))
    return;
  held = wanted;
  if (is_adjacent) return widen_leaf(index, first, block.size());

  // Each copy takes the columns, and the longer of the other two axes.
  const std::array targets = {shape[1] * shape[2], shape[2]};
  const size_t outer = shape[0] <= shape[1] ? 0 : 1;
  const size_t inner = 1 - outer;
  for (int64_t k = 0; k < shape[outer]; ++k) {
    copy_block_simd({static_cast<std::byte*>(staged) + (k * targets[outer] * size),
                     {targets[inner], 1},
                     first + (k * strides[outer] * size),
                     {strides[inner], strides[2]},
                     {shape[inner], shape[2]},
                     size});
  }
  widen_leaf(index, staged, block.size());
}

bool Chain::Run::run_block(const Block& block, void* output) {
  size_t index = 0;
  for (; index < chain_.leaves_.size(); ++index) load_leaf(index, block);
  const size_t count = block.size();
  bool is_defined = true;
  for (const Instruction& instruction : chain_.code_->instructions) {
    Registers operands{};
    std::ranges::transform(instruction.operands, operands.begin(),
                           [&](int64_t k) { return values_[k]; });
    if (instruction.quantizer) {
      quantize_floats(static_cast<const float*>(operands[0]), *instruction.quantizer,
                      {static_cast<uint8_t*>(output), count});
      break;
    }
    const bool is_last = &instruction == &chain_.code_->instructions.back();
    const bool is_cast = instruction.op.is<prim::Cast>();
    const DType dtype = instruction.dtype;
    // Whether the result is a valid register, with no rounding or wrapping to do.
    const bool is_exact =
        dtype == instruction.computed_in ||
        (dtype == DType::Bool && !is_last && !is_cast && instruction.computed_in == DType::Float32);
    void* const target = is_last && is_exact ? output : storage(instruction.slot);
    const void* result = operands[0];
    if (!is_cast) {
      is_defined &= execute(instruction, operands, target, count);
      result = target;
    }
    if (!is_exact || (is_last && is_cast)) {
      const bool is_direct = is_cast && dtype == register_type(dtype);
      void* const stored = is_last ? output : is_direct ? target : spare();
      with_register_type(instruction.computed_in, [&]<typename T>(T) {
        narrow_run(std::span(static_cast<const T*>(result), count), dtype, stored);
      });
      if (stored == spare()) widen_into(register_type(dtype), target, dtype, stored, count);
      result = target;
    }
    values_[index++] = result;
  }
  return is_defined;
}

bool Chain::Run::compute(Interval elements, void* output) {
  const int64_t size = element_size(chain_.code_->instructions.back().dtype);
  bool is_defined = true;
  for (int64_t at = elements.begin; at < elements.end;) {
    const Block block = block_at({at, elements.end});
    is_defined &=
        run_block(block, static_cast<std::byte*>(output) + ((at - elements.begin) * size));
    at += block.size();
  }
  return is_defined;
}

void add_chain(Planner& planner, Chain chain, const Place& output) {
  const std::string name = planner.label("{}{}", chain.name(), output.shape());
  planner.add_step(name, [chain = std::move(chain), to = Address::of(output),
                          count = output.layout.element_count(),
                          size = element_size(output.dtype)](const Frame& frame) {
    std::atomic<bool> divided_by_zero = false;
    frame.for_each_range(
        ceil_div(count, kBlock), kBlock * chain.instructions(), [&](Interval blocks, int thread) {
          const Interval elements{blocks.begin * kBlock, std::min(blocks.end * kBlock, count)};
          if (!Chain::Run(chain, frame, thread)
                   .compute(elements, frame.bytes(to) + (elements.begin * size)))
            divided_by_zero = true;
        });
    if (divided_by_zero) fail_on_division_by_zero();
  });
}

void plan_elementwise(Planner& planner, const Group& group) {
  const NodeId id = group.result();
  const SmallDims order = Chain::best_order(planner, group, id);
  Chain chain(planner, group, id, planner.graph()[id].type.dtype, order);
  add_chain(planner, std::move(chain), planner.result(id, order));
}

}  // namespace taper::cpu
