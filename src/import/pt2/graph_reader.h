#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>

#include "aten/operator.h"
#include "import/pt2/memory_model.h"
#include "import/pt2/pickle.h"
#include "import/pt2/symbols.h"

namespace taper::pt2 {

/// Whether the target is what `run_decompositions()` wraps around a custom operator that writes to
/// its arguments.
bool is_functionalized(std::string_view target);
/// Whether the target only calls the operator that `wrapped_target_of` names.
bool is_wrapper(std::string_view target);
/// Ignored operators check or compute types that the graph already fixes, mark places for a
/// profiler, or print.
bool is_ignored(std::string_view target);
/// Whether the target is one of the calls that `torch.vmap` leaves around its function.
bool is_vmap_marker(std::string_view target);

/// Finds each operator's rule once.
class Operators {
 public:
  /// `schemas` are those of custom operators, by target, as far as the archive has them.
  explicit Operators(Members schemas) : schemas_(std::move(schemas)) {}

  /// Null if there is no rule.
  const aten::Operator* find(std::string_view target);
  /// Whether the node calls an operator that has no rule, and is left to the application.
  bool is_custom(Json node);
  std::optional<Json> schema_of(std::string_view target) const;

  /// `tensor.as_strided(shape, strides, offset)`, which counts in the tensor's whole storage.
  Alias strided_view(MemoryModel& memory, const Alias& tensor, const Shape& shape,
                     const Shape& strides, const Size& offset);

  /// Lists every operator of the graph and its subgraphs that cannot be read, in one error.
  void require_all(Json graph);

 private:
  /// Adds to `replaceable` those of which `run_decompositions()` makes operators that have rules.
  void collect_missing(Json graph, aten::MissingOperators& missing,
                       std::set<std::string_view>& replaceable);
  bool decomposes_into_known(std::string_view target);

  Members schemas_;
  std::map<std::string_view, std::optional<aten::Operator>> known_;
};

/// What a graph shares with its subgraphs.
struct ReaderContext {
  Builder& builder;
  MemoryModel& memory;
  SymbolTable& symbols;
  Operators& operators;
  const StoredTensors& stored;
};

/// Builds the nodes of one exported graph, which has its own scope of names.
class GraphReader {
 public:
  /// In an `autocasts` region, operators convert their float arguments implicitly.
  GraphReader(Json graph, const ReaderContext& context, bool autocasts = false);

  Json recorded_type(std::string_view name) const;
  TensorMeta meta(std::string_view name) const {
    return context_.symbols.meta(recorded_type(name));
  }

  void bind(std::string_view name, Alias tensor) {
    tensors_.insert_or_assign(name, std::move(tensor));
  }
  void bind(std::string_view name, aten::Argument number) {
    numbers_.insert_or_assign(name, std::move(number));
  }
  /// For a weight that has no value: one of a dtype that taper lacks, which must go unused, or a
  /// tensor subclass, of which only the tensors inside can be used.
  void bind_unreadable(std::string_view name, std::string qualified_name);
  /// Gives the tensor a storage of its own.
  const Alias& define(std::string_view name, Value value);
  const Alias& tensor(std::string_view name) const;
  aten::Argument argument(Json stored) const;

  /// The inputs must be bound. `first` is the number of the first node, as origins give it.
  void read_nodes(int64_t first = 0);

  static bool is_higher_order(std::string_view target);

 private:
  /// One tensor or number that a node or a graph gives or takes.
  struct Port {
    enum Kind : uint8_t { Tensor, Number, Unnamed } kind;
    std::string_view name;
    Json stored;  ///< The argument, unless it is a tensor.
  };

  static std::vector<Port> ports_of(Json argument);
  static std::vector<Port> ports_of(simdjson::dom::array arguments);
  aten::Argument read(const Port& port) const;
  /// A number comes as a rank-0 tensor.
  void define(const Port& port, Value value);

  /// The nodes follow each other in the graph, from the number `instruction_` on.
  void read_sequence(std::span<const Json> nodes);
  void read_node(Json node);
  void read_inner_tensor(Json node);
  /// What the graph holds for a tensor, or a number as a rank-0 tensor.
  Value value_of(const aten::Argument& argument) const;
  /// Null if all the numbers that a node takes have values.
  const Error* missing_number(Json node) const;

  // calls.cpp
  struct Call;
  /// By name. The arguments that have none stand for the operator's, in order, from `first` on.
  static Members arguments_of(Json node, const aten::Operator& op, size_t first = 0);
  /// `replaced` gives tensors for some arguments, in place of those given.
  void read_call(const Members& given, const aten::Operator& op, std::vector<Port> ports,
                 const std::map<std::string_view, Port>& replaced = {});
  void read_layout_query(Json node);
  void address_storage(Call& call) const;
  void store_result(const Call& call, size_t index, const Port& port, Value result);
  bool returns_view(const Call& call, std::string_view result_name, Value result) const;
  void link_if_sizes_decide(const Call& call, std::string_view copy_name);

  // custom_calls.cpp
  void read_custom_call(Json node);
  /// The dynamic sizes among a node's arguments, for `SymbolTable::evaluate`.
  Bindings sizes_given_to(Json node) const;
  TensorType custom_result_type(const Port& result, const Bindings& given) const;

  // wrapped_calls.cpp
  void read_wrapped_call(Json node);
  void read_functionalized(Json node);
  void read_functionalized_views(Json node);
  void read_with_effects(Json node);
  void read_out_dtype(Json node);

  // vmap.cpp
  /// Reads the `vmap` that the nodes start with, and returns how many nodes it has.
  size_t read_vmap(std::span<const Json> nodes);

  // control_flow.cpp
  class ControlFlow;
  static bool is_control_flow(std::string_view target);
  void read_control_flow(Json node);

  // higher_order.cpp
  void read_higher_order(Json node);
  void inline_region(Json node, size_t body_position, size_t first_operand, bool autocasts);

  Json graph_;
  ReaderContext context_;
  bool autocasts_;
  int64_t instruction_ = 0;  ///< The number of the node that is being read.
  Members types_;
  Members integers_;
  std::unordered_map<std::string_view, Alias> tensors_;
  std::unordered_map<std::string_view, aten::Argument> numbers_;
  std::unordered_map<std::string_view, std::string> subclasses_;
  /// Why a tensor or a number has no value. That matters only if something uses it.
  std::map<std::string_view, Error> unavailable_;
  /// The starts of the messages of assertions that export made up.
  std::vector<std::string> spurious_assertions_;
};

}  // namespace taper::pt2
