// A tree of elementwise nodes, interpreted over blocks that stay in the first-level cache.
#include <atomic>
#include <utility>

#include "base/elements.h"
#include "base/loop_nest.h"
#include "engines/cpu/quantized_nodes.h"
#include "engines/cpu/steps/steps.h"
#include "graph/scalar_math.h"

namespace taper::cpu {
namespace {

/// Elements in a block: enough to hide the cost of interpreting an instruction.
constexpr int64_t kBlock = 1024;
/// Each node has a register, and so have up to three operands. One is spare.
constexpr size_t kMaxRegisters = (4 * kMaxChain) + 1;

/// Registers hold floats, which serve for bools and 16-bit floats too, or else int64.
bool in_floats(DType dtype) { return !is_integer(dtype); }

void with_register_type(DType dtype, const auto& action) {
  in_floats(dtype) ? action(float{}) : action(int64_t{});
}

struct Instruction {
  Primitive op;
  SmallDims operands;  ///< Registers.
  DType computed_in;   ///< The dtype of its last operand.
  DType dtype;
  std::optional<Quantizer> quantizer = {};  ///< Of a `Quantize`, which comes last.
};

/// What a group computes, at any sizes.
struct Code {
  std::vector<NodeId> operands;
  std::vector<std::optional<QuantParams>> quantizations;  ///< Of those that are read as uint8.
  std::vector<Instruction> instructions;
  std::string name;
};

struct Block {
  int64_t plane;
  Interval rows;
  Interval columns;

  size_t size() const { return rows.size() * columns.size(); }
};

/// Registers are the operands from outside, then one for each instruction, then a spare.
class Chain {
 public:
  Chain(Planner& planner, std::vector<Place> leaves, const Code& code, const Place& output)
      : leaves_(std::move(leaves)),
        quantizations_(code.quantizations),
        code_(code.instructions),
        output_(output),
        nest_(layouts()),
        block_columns_(std::min(nest_.columns().count, kBlock)),
        block_rows_(kBlock / block_columns_),
        registers_(leaves_.size() + code_.size() + 1),
        scratch_(planner.allocate(
            DType::Int64, {planner.machine().threads, static_cast<int64_t>(registers_), kBlock},
            {0, 1, 2})) {}

  void operator()(const Frame& frame) const {
    const int64_t across = ceil_div(nest_.columns().count, block_columns_);
    const int64_t down = ceil_div(nest_.rows().count, block_rows_);
    std::atomic<bool> divided_by_zero = false;
    const int64_t work =
        std::min(block_rows_, nest_.rows().count) * block_columns_ * std::ssize(code_);
    frame.for_each_range(nest_.planes() * down * across, work, [&](Interval blocks, int thread) {
      State state{static_cast<int64_t*>(frame.base(scratch_)) + (thread * scratch_.strides()[0])};
      for (int64_t k = blocks.begin; k < blocks.end; ++k) {
        const int64_t row = k / across % down * block_rows_;
        const int64_t column = k % across * block_columns_;
        const Block block{k / across / down,
                          {row, std::min(row + block_rows_, nest_.rows().count)},
                          {column, std::min(column + block_columns_, nest_.columns().count)}};
        if (!run_block(frame, block, state)) divided_by_zero = true;
      }
    });
    if (divided_by_zero) fail_on_division_by_zero();
  }

 private:
  /// What an operand's register was last filled from. A broadcast one seldom needs filling again.
  struct Loaded {
    int64_t offset = 0;
    int64_t rows = 0;
    int64_t columns = 0;

    bool operator==(const Loaded&) const = default;
  };

  struct State {
    int64_t* memory;
    std::array<const void*, kMaxRegisters> values = {};
    std::array<Loaded, kMaxRegisters> loaded = {};

    void* storage(size_t index) const { return memory + (index * kBlock); }
  };

  std::vector<Layout> layouts() const {
    std::vector<Layout> all;
    all.reserve(leaves_.size() + 1);
    all.push_back(output_.layout);
    for (const Place& leaf : leaves_) all.push_back(leaf.layout.expand(output_.shape()));
    return all;
  }

  void load_leaf(const Frame& frame, size_t index, const Block& block, State& state) const {
    const Place& leaf = leaves_[index];
    const std::optional<QuantParams>& params = quantizations_[index];
    const int64_t row_stride = nest_.rows().strides[index + 1];
    const int64_t stride = nest_.columns().strides[index + 1];
    const Loaded wanted{nest_.offset(static_cast<int64_t>(index) + 1, block.plane, block.rows.begin,
                                     block.columns.begin),
                        block.rows.size(), block.columns.size()};
    const bool is_one_run = wanted.rows == 1 || row_stride == stride * wanted.columns;
    if (leaf.dtype == DType::Float32 && stride == 1 && is_one_run) {
      state.values[index] = static_cast<const float*>(frame.base(leaf)) + wanted.offset;
      return;
    }
    state.values[index] = state.storage(index);
    if (std::exchange(state.loaded[index], wanted) == wanted) return;
    const size_t length = is_one_run ? block.size() : wanted.columns;
    for (int64_t row = 0; row < (is_one_run ? 1 : wanted.rows); ++row) {
      const int64_t offset = wanted.offset + (row * row_stride);
      if (params) {
        load_dequantized(static_cast<const uint8_t*>(frame.base(leaf)) + offset, stride, *params,
                         {static_cast<float*>(state.storage(index)) + (row * length), length});
        continue;
      }
      with_register_type(leaf.dtype, [&]<typename T>(T) {
        load_elements<T>(leaf.dtype, frame.base(leaf), offset, stride,
                         {static_cast<T*>(state.storage(index)) + (row * length), length});
      });
    }
  }

  static void load_dequantized(const uint8_t* bytes, int64_t stride, QuantParams params,
                               std::span<float> out) {
    if (stride == 1) return dequantize_uint8(bytes, params, out);
    for (int64_t k = 0; k < std::ssize(out); ++k)
      out[k] = (static_cast<float>(bytes[k * stride]) - params.zero_point) * params.scale;
  }

  static void compute_floats(const Instruction& instruction, const State& state,
                             std::span<float> out) {
    const auto in = [&](size_t k) {
      return static_cast<const float*>(state.values[instruction.operands[k]]);
    };
    if (const auto* op = instruction.op.as<prim::Unary>())
      return unary_floats(op->kind, in(0), out);
    if (const auto* op = instruction.op.as<prim::Binary>())
      return binary_floats(op->kind, in(0), in(1), out);
    if (const auto* op = instruction.op.as<prim::Clamp>())
      return clamp_floats(in(0), static_cast<float>(op->low), static_cast<float>(op->high), out);
    select_floats(in(0), in(1), in(2), out);
  }

  static bool compute_integers(const Instruction& instruction, const State& state,
                               std::span<int64_t> out) {
    const auto in = [&](size_t k) {
      return static_cast<const int64_t*>(state.values[instruction.operands[k]]);
    };
    if (const auto* op = instruction.op.as<prim::Binary>())
      return apply_binary(op->kind, in(0), in(1), out);
    if (const auto* op = instruction.op.as<prim::Unary>()) {
      apply_unary(op->kind, instruction.dtype, in(0), out);
    } else {
      const auto* condition = static_cast<const float*>(state.values[instruction.operands[0]]);
      for (size_t k = 0; k < out.size(); ++k) out[k] = condition[k] != 0 ? in(1)[k] : in(2)[k];
    }
    return true;
  }

  /// Returns false if an integer was divided by zero.
  bool run_block(const Frame& frame, const Block& block, State& state) const {
    for (size_t k = 0; k < leaves_.size(); ++k) load_leaf(frame, k, block, state);
    const size_t count = block.size();
    void* output = static_cast<std::byte*>(frame.base(output_)) +
                   (nest_.offset(0, block.plane, block.rows.begin, block.columns.begin) *
                    element_size(output_.dtype));
    bool defined = true;
    for (size_t index = leaves_.size(); const Instruction& instruction : code_) {
      if (instruction.quantizer) {
        quantize_floats(static_cast<const float*>(state.values[instruction.operands[0]]),
                        *instruction.quantizer, {static_cast<uint8_t*>(output), count});
        break;
      }
      const bool is_last = &instruction == &code_.back();
      const DType dtype = instruction.dtype;
      // Whether the arithmetic leaves a valid register, with no rounding or wrapping to do.
      const bool is_exact =
          !instruction.op.is<prim::Cast>() &&
          (dtype == DType::Float32 || dtype == DType::Int64 ||
           (dtype == DType::Bool && !is_last && in_floats(instruction.computed_in)));
      void* target = is_last && is_exact ? output : state.storage(index);
      const void* result = target;
      if (instruction.op.is<prim::Cast>()) {
        result = state.values[instruction.operands[0]];
      } else if (in_floats(instruction.computed_in)) {
        compute_floats(instruction, state, {static_cast<float*>(target), count});
      } else {
        defined &= compute_integers(instruction, state, {static_cast<int64_t*>(target), count});
      }
      if (!is_exact) {
        void* stored = is_last ? output : state.storage(registers_ - 1);
        with_register_type(instruction.computed_in, [&]<typename T>(T) {
          store_elements<T>({static_cast<const T*>(result), count}, dtype, stored, 0);
        });
        if (!is_last)
          with_register_type(dtype, [&]<typename T>(T) {
            load_elements<T>(dtype, stored, 0, 1, {static_cast<T*>(target), count});
          });
      }
      state.values[index++] = target;
    }
    return defined;
  }

  std::vector<Place> leaves_;
  std::span<const std::optional<QuantParams>> quantizations_;
  std::span<const Instruction> code_;
  Place output_;
  LoopNest nest_;
  int64_t block_columns_;
  int64_t block_rows_;
  size_t registers_;
  Place scratch_;
};

/// The values that a node's instruction reads. Alone, a `Dequantize` is a copy of itself as a leaf.
std::vector<NodeId> operands_of(const Graph& graph, NodeId id) {
  if (graph[id].op.is<prim::Dequantize>()) return {id};
  if (graph[id].op.is<prim::Quantize>()) return {graph[id].operands[0]};
  return graph[id].operands;
}

Code compile_group(const Graph& graph, const Group& group) {
  Code code;
  std::vector<NodeId> registers;
  for (const NodeId id : group.nodes) {
    for (const NodeId operand : operands_of(graph, id)) {
      if ((operand != id && std::ranges::binary_search(group.nodes, operand)) ||
          std::ranges::find(registers, operand) != registers.end())
        continue;
      const std::optional<QuantParams> params = uint8_params(graph, operand);
      registers.push_back(operand);
      code.operands.push_back(params ? graph[operand].operands[0] : operand);
      code.quantizations.push_back(params);
    }
  }
  for (const NodeId id : group.nodes) {
    const Node& node = graph[id];
    const std::vector<NodeId> operands = operands_of(graph, id);
    Instruction instruction{node.op.is<prim::Dequantize>() ? prim::Cast{DType::Float32} : node.op,
                            {},
                            graph[operands.back()].type.dtype,
                            node.type.dtype,
                            uint8_quantizer(graph, id)};
    for (const NodeId operand : operands)
      instruction.operands.push_back(std::ranges::find(registers, operand) - registers.begin());
    code.instructions.push_back(std::move(instruction));
    registers.push_back(id);
    code.name += fmt::format("{} ", node.op.name());
  }
  return code;
}

}  // namespace

void plan_elementwise(Planner& planner, const Group& group) {
  const Code& code = planner.cached(group.result(), {"code"},
                                    [&] { return compile_group(planner.graph(), group); });
  std::vector<Place> leaves;
  leaves.reserve(code.operands.size());
  for (const NodeId id : code.operands) leaves.push_back(planner.place(id));
  const Place output = planner.result(group.result(), planner.dominant_order(code.operands));
  planner.add_step(planner.label("{}{}", code.name, output.shape()),
                   Chain(planner, std::move(leaves), code, output));
}

}  // namespace taper::cpu
