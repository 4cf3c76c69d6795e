#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "formats/pte_dataflow.h"
#include "listing/pte/method_context.h"

namespace taper::listing {

/// Which nodes gave a method's values, as its instructions are listed in order, and how long each
/// planned tensor lives. formats/pte_dataflow.h has the rules.
class Dataflow {
 public:
  explicit Dataflow(const MethodContext& context);

  Result type_of(pte::ValueId id) const;

  /// The first read of a constant or a state adds its node, called `name` if it has no other.
  Operand read(pte::ValueId id, const std::string& name);
  /// If a jump may skip the write, what the value held before can still be read.
  void write(pte::ValueId id, const std::vector<Edge>& sources, bool may_be_skipped = false);
  /// A write in place, which follows a read. It changes what the value is a view of too.
  void update(pte::ValueId id, Edge source);
  /// A write that only gives a state its initial value, so that readers still refer to the state.
  void initialize(pte::ValueId id, Index writer);
  /// A write that moves no bytes: reading `id` keeps those of `base` alive instead.
  void alias(pte::ValueId id, pte::ValueId base, Edge source, bool may_be_skipped = false);

  /// Whether it is stored, or an instruction has written it.
  bool has_value(pte::ValueId id) const;
  /// The tensor of the same type and element count that was last written at its address, or -1.
  pte::ValueId possible_base(pte::ValueId id) const;
  bool was_read(pte::ValueId id) const { return held_[id].was_read; }

  /// The tensors that were read or written since the last such call live until the latest node.
  void end_instruction();
  /// What is made before the node `first` and used from there on lives until the latest node.
  void end_loop(Index first);
  std::vector<Arena> arenas() const;

 private:
  struct Held {
    std::vector<Edge> sources;
    std::set<size_t> buffers;
    bool was_read = false;
  };

  struct Buffer {
    int64_t arena;
    Allocation allocation;
    bool is_state;
  };

  const pte::TensorValue* tensor_at(pte::ValueId id) const {
    return pte::tensor_at(context_.plan, id);
  }
  /// The value whose write a read of `id` sees.
  pte::ValueId base_of(pte::ValueId id) const;
  Operand read_tensor(pte::ValueId id, const std::string& name);
  void add_stored(pte::ValueId id, const std::string& name);
  void place(pte::ValueId id, Edge value, bool is_state);
  /// If the value lies in a state, the node is one of its writers.
  void note_writer(pte::ValueId id, Index writer);

  MethodContext context_;
  std::vector<Held> held_;
  pte::LatestWrites<pte::ValueId> latest_;
  /// By their data, key in a `.ptd`, name and type.
  std::map<std::tuple<int64_t, std::string, std::string, std::string>, Edge> constants_;
  std::vector<Buffer> buffers_;
  std::set<size_t> in_use_;
};

}  // namespace taper::listing
