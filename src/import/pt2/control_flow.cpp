// Branches and loops. A storage that a body writes is one more result of the branch, or one more
// value that the loop carries, and is written afterwards in the graph around it.
#include <algorithm>
#include <array>
#include <set>

#include "base/check.h"
#include "base/lists.h"
#include "graph/control.h"
#include "import/pt2/graph_reader.h"

namespace taper::pt2 {
namespace {

using aten::Argument;
using simdjson::dom::array;

// With their arguments.
/// (predicate, body if true, body if false, [operands])
constexpr std::string_view kCond = "higher_order.cond";
/// (condition, body, [carried], [operands])
constexpr std::string_view kWhile = "higher_order.while_loop";
/// (body, [carried], [sequences], [operands])
constexpr std::string_view kScan = "higher_order.scan";
/// (body, [sequences], [operands])
constexpr std::string_view kMap = "higher_order.map_impl";
constexpr std::string_view kAssociativeScan = "higher_order.associative_scan";

/// Whether any call in the graph or its subgraphs works in place.
bool has_writes(Json graph, Operators& operators) {
  for (const Json node : array(graph["nodes"])) {
    const aten::Operator* op = operators.find(target_of(node));
    if (op != nullptr && std::ranges::any_of(op->signature().formals, &aten::Formal::written))
      return true;
    for (const Json input : array(node["inputs"])) {
      const Tagged tagged(input["arg"]);
      if (tagged.tag == "as_graph" && has_writes(tagged.value["graph"], operators)) return true;
    }
  }
  return false;
}

}  // namespace

/// Reads one node. Its bodies take the leading operands, which are carried values and then rows of
/// sequences, and then the trailing ones, which are the same in every call.
class GraphReader::ControlFlow {
 public:
  ControlFlow(GraphReader& outer, Json node)
      : outer_(outer), node_(node), memory_(outer.context_.memory) {}

  void read() {
    const std::string_view target = target_of(node_);
    const Values results = target == kCond              ? read_cond()
                           : target == kWhile           ? read_while()
                           : target == kAssociativeScan ? read_associative_scan()
                                                        : read_scan(target == kScan);
    const std::vector<Port> ports = ports_of(array(node_["outputs"]));
    require(ports.size() <= results.size(), "it has {} results, where the file records {}",
            results.size(), ports.size());
    for (size_t k = 0; k < ports.size(); ++k) {
      outer_.define(ports[k], results[k]);
      for (const size_t operand : returned_[k]) {
        if (ports[k].kind == Port::Tensor)
          memory_.may_be(outer_.tensor(ports[k].name), *operands_[operand].tensor);
      }
    }
  }

 private:
  struct Operand {
    Argument value;
    std::optional<Alias> tensor;
  };

  /// What one call of a body did.
  struct Outcome {
    Values results;
    /// The leading operands and the written storages, afterwards.
    Values leading;
    Values storages;
    /// As the body knows them. Numbers have none.
    std::vector<std::optional<Alias>> input_tensors;
    std::vector<std::optional<Alias>> result_tensors;
  };

  std::vector<Operand> operands_at(size_t position) const {
    std::vector<Operand> operands;
    for (const Port& port : ports_of(argument_at(node_, position))) {
      const Argument value = outer_.read(port);
      if (const auto* list = value.as<std::vector<Argument>>()) {
        for (const Argument& item : *list) operands.push_back({item, {}});
      } else {
        operands.push_back({value, tensor_of(outer_, port)});
      }
    }
    return operands;
  }

  static std::optional<Alias> tensor_of(const GraphReader& reader, const Port& port) {
    return port.kind == Port::Tensor ? std::optional(reader.tensor(port.name)) : std::nullopt;
  }

  Values add_leading(size_t position) {
    Values values;
    for (const Operand& operand : operands_at(position)) {
      values.push_back(outer_.value_of(operand.value));
      operands_.push_back(operand);
    }
    leading_count_ = operands_.size();
    return values;
  }

  void add_trailing(size_t position) {
    std::ranges::copy(operands_at(position), std::back_inserter(operands_));
  }

  const std::string& name_of(size_t operand) const {
    return memory_.name_of(operands_[operand].tensor.value());
  }

  Json body_at(size_t position) const { return argument_at(node_, position)["as_graph"]["graph"]; }

  /// `given` has values for the first operands, and for the leading ones at least. `storages` has
  /// the values of `storages_`, unless all operands are given.
  Outcome call(size_t position, const Values& given, const Values& storages) const {
    const Json body = body_at(position);
    Builder& builder = outer_.context_.builder;
    const Origins origins = builder.origins();
    GraphReader inner(body, outer_.context_, outer_.autocasts_);
    const std::vector<Port> inputs = ports_of(array(body["inputs"]));
    require(inputs.size() == operands_.size(), "a body takes {} arguments, not {}", inputs.size(),
            operands_.size());
    std::map<size_t, Alias> stand_ins;
    for (size_t k = 0; k < storages.size(); ++k)
      stand_ins.emplace(storages_[k], memory_.stand_in(storages_[k], storages[k]));

    Outcome outcome;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const Operand& operand = operands_[k];
      if (k < leading_count_) {
        inner.define(inputs[k], given[k]);
      } else if (inputs[k].kind != Port::Tensor) {
        inner.bind(inputs[k].name, operand.value);
      } else if (operand.tensor && stand_ins.contains(operand.tensor->storage)) {
        const size_t stand_in = stand_ins.at(operand.tensor->storage).storage;
        inner.bind(inputs[k].name, MemoryModel::rebased(*operand.tensor, stand_in));
      } else {
        inner.define(inputs[k].name, k < given.size() ? given[k] : outer_.value_of(operand.value));
      }
      const std::optional<Alias> tensor = tensor_of(inner, inputs[k]);
      if (tensor) memory_.pin(*tensor);
      if (tensor && operand.tensor) memory_.rename(*tensor, name_of(k));
      outcome.input_tensors.push_back(operand.tensor ? tensor : std::nullopt);
    }
    inner.read_nodes(outer_.instruction_ + count_instructions(node_, position));
    builder.set_origins(origins);

    for (const Port& port : ports_of(array(body["outputs"]))) {
      // None keeps its place among the results, and nothing reads it.
      const Argument result = inner.read(port);
      outcome.results.push_back(inner.value_of(result.is_none() ? Argument{false} : result));
      outcome.result_tensors.push_back(tensor_of(inner, port));
    }
    for (size_t k = 0; k < leading_count_; ++k) {
      const std::optional<Alias>& tensor = outcome.input_tensors[k];
      outcome.leading.push_back(tensor ? memory_.read(*tensor) : given[k]);
    }
    for (size_t k = 0; k < storages.size(); ++k)
      outcome.storages.push_back(memory_.read(stand_ins.at(storages_[k])));
    return outcome;
  }

  /// The operands that the call wrote.
  std::set<size_t> written_by(const Outcome& outcome) const {
    std::set<size_t> written;
    for (size_t k = 0; k < operands_.size(); ++k) {
      const std::optional<Alias>& tensor = outcome.input_tensors[k];
      if (tensor && memory_.is_written(*tensor)) written.insert(k);
    }
    return written;
  }

  /// Reads a body once, only to see what it writes, and adds that to `written_`. No operand is
  /// constant meanwhile, since one that is written would hide a side of an inner branch.
  void probe(size_t position, std::vector<TensorType> types) {
    if (!has_writes(body_at(position), outer_.context_.operators)) return;
    for (size_t k = leading_count_; k < operands_.size(); ++k) {
      const Operand& operand = operands_[k];
      types.push_back(operand.tensor ? outer_.value_of(operand.value).node().type : TensorType());
    }
    outer_.context_.builder.trace(types, [&](const Values& parameters) {
      written_.merge(written_by(call(position, parameters, {})));
      return Values();
    });
  }

  /// Lists the storages of the trailing operands that are written, and returns their values.
  Values take_written_storages() {
    Values values;
    for (const size_t written : written_) {
      const Alias& tensor = operands_[written].tensor.value();
      for (size_t k = 0; k < operands_.size(); ++k) {
        const std::optional<Alias>& other = operands_[k].tensor;
        if (k == written || !other || !memory_.may_share(tensor, *other, true)) continue;
        if (std::min(k, written) >= leading_count_ && other->storage == tensor.storage) continue;
        throw Error(ErrorKind::Unsupported,
                    fmt::format("its body changes '{}' in place, and is given that memory twice",
                                name_of(written)),
                    "", "pass a clone for one of them");
      }
      if (written < leading_count_ || std::ranges::count(storages_, tensor.storage) > 0) continue;
      storages_.push_back(tensor.storage);
      values.push_back(memory_.read({tensor.storage}));
    }
    return values;
  }

  /// Takes the last values of the written storages from the end of `results`.
  void write_storages(Values& results) {
    const Values values = split_off(results, storages_.size());
    for (size_t k = 0; k < values.size(); ++k) memory_.write({storages_[k]}, values[k]);
  }

  [[noreturn]] void refuse_write(size_t operand, std::string_view role) const {
    throw Error(ErrorKind::Unsupported,
                fmt::format("its body changes '{}' in place, which {}", name_of(operand), role), "",
                "change a clone of it in the body");
  }

  /// A call that stays in the graph. The first `kept` results outlive it as they are.
  Outcome run(size_t position, const Values& leading, const Values& storages, size_t kept) {
    Outcome outcome = call(position, leading, storages);
    for (const size_t k : written_by(outcome)) {
      const size_t storage = operands_[k].tensor.value().storage;
      if (!written_.contains(k) &&
          (k < leading_count_ || std::ranges::count(storages_, storage) == 0))
        refuse_write(k, "shows only for some of its values");
    }
    for (size_t k = 0; k < std::min(kept, outcome.results.size()); ++k) {
      for (size_t operand = 0; operand < operands_.size(); ++operand) {
        if (shares(outcome.result_tensors[k], outcome.input_tensors[operand]))
          returned_[k].insert(operand);
      }
    }
    return outcome;
  }

  bool shares(const std::optional<Alias>& a, const std::optional<Alias>& b) const {
    return a && b && memory_.may_share(*a, *b);
  }

  /// Carried values have no memory here, so they cannot follow a write. Export lets no loop return
  /// an argument, for the same reason.
  void require_none_returned() const {
    for (const auto& [result, operands] : returned_) {
      if (!written_.empty() && !operands.empty())
        refuse_write(*written_.begin(), "it cannot do while it returns one of its arguments");
    }
  }

  static std::vector<TensorType> types_of(const Values& carried, const Values& sequences = {}) {
    std::vector<TensorType> types;
    types.reserve(carried.size() + sequences.size());
    for (const Value& value : carried) types.push_back(value.node().type);
    for (const Value& rows : sequences) {
      require(rows.rank() > 0, "a sequence has no dimension");
      types.push_back({rows.dtype(), {rows.shape().begin() + 1, rows.shape().end()}});
    }
    return types;
  }

  Values read_cond() {
    const Value predicate = outer_.value_of(first_of(operands_at(0)).value);
    add_trailing(3);
    probe(1, {});
    probe(2, {});
    const Values storages = take_written_storages();
    const auto side = [&](size_t position) {
      const Outcome outcome = run(position, {}, storages, SIZE_MAX);
      return joined(outcome.results, outcome.storages);
    };
    Values results = branch(predicate, [&] { return side(1); }, [&] { return side(2); });
    write_storages(results);
    return results;
  }

  /// The loop carries its own values, then what became of some initial ones, then the storages.
  Values read_while() {
    const Values initial = add_leading(2);
    add_trailing(3);
    probe(0, types_of(initial));
    if (!written_.empty() && *written_.begin() < leading_count_)
      refuse_write(*written_.begin(), "the loop carries, to find its condition");
    probe(1, types_of(initial));
    const Values storages = take_written_storages();

    // A write to a carried value reaches the initial tensor in the first iteration alone.
    const std::vector<size_t> written_once(written_.begin(), written_.lower_bound(leading_count_));
    Values once;
    once.reserve(written_once.size() + 1);
    for (const size_t k : written_once) once.push_back(initial[k]);
    Builder& builder = outer_.context_.builder;
    if (!once.empty()) once.push_back(always(builder));  // Whether no iteration has run.

    const auto test = [&](const Values& carried, const Values& firsts, const Values& held) {
      const Outcome outcome = run(0, carried, held, 0);
      return Iteration{first_of(outcome.results),
                       joined(joined(carried, firsts), outcome.storages)};
    };
    Values results = loop(test(initial, once, storages), [&](Values carried) {
      const Values held = split_off(carried, storages.size());
      Values firsts = split_off(carried, once.size());
      const Outcome outcome = run(1, carried, held, carried.size());
      require(outcome.results.size() == carried.size(), "its body gives {} of its {} values",
              outcome.results.size(), carried.size());
      require_none_returned();
      for (size_t k = 0; k < written_once.size(); ++k)
        firsts[k] = select(firsts.back(), outcome.leading[written_once[k]], firsts[k]);
      if (!firsts.empty()) firsts.back() = ~always(builder);
      return test(outcome.results, firsts, outcome.storages);
    });
    write_storages(results);
    once = split_off(results, once.size());
    for (size_t k = 0; k < written_once.size(); ++k)
      memory_.write(operands_[written_once[k]].tensor.value(), once[k]);
    return results;
  }

  /// The rows that a body writes are stacked after its own outputs.
  Values read_scan(bool has_carries) {
    const Values initial = has_carries ? add_leading(1) : Values();
    const Values sequences = add_leading(has_carries ? 2 : 1);
    add_trailing(has_carries ? 3 : 2);
    require(!sequences.empty(), "it has no sequence");
    probe(0, types_of(initial, sequences));
    const Values storages = take_written_storages();
    std::vector<size_t> written_rows;
    for (const size_t k : written_) {
      if (k < initial.size()) refuse_write(k, "the scan carries");
      if (k < leading_count_) written_rows.push_back(k);
    }

    ScanStep all =
        scan(joined(initial, storages), sequences, [&](Values carried, const Values& rows) {
          const Values held = split_off(carried, storages.size());
          Outcome outcome = run(0, joined(carried, rows), held, carried.size());
          require_none_returned();
          require(outcome.results.size() >= carried.size(), "its body gives too few results");
          Values outputs = split_off(outcome.results, outcome.results.size() - carried.size());
          for (const size_t k : written_rows) outputs.push_back(outcome.leading[k]);
          return ScanStep{joined(outcome.results, outcome.storages), outputs};
        });
    write_storages(all.carried);
    const Values rows = split_off(all.outputs, written_rows.size());
    for (size_t k = 0; k < rows.size(); ++k)
      memory_.write(operands_[written_rows[k]].tensor.value(), rows[k]);
    return joined(all.carried, all.outputs);
  }

  Values read_associative_scan() {
    Values sequences = add_leading(1);
    add_leading(1);
    add_trailing(2);
    require(!sequences.empty(), "it has no sequence");
    Values firsts;
    for (Value& sequence : sequences) {
      firsts.push_back(squeeze(slice(sequence, 0, 0, 1), {0}));
      sequence = slice(sequence, 0, 1, sequence.size(0) - 1);
    }
    Values results = scan(firsts, sequences, [&](const Values& carried, const Values& rows) {
                       const Outcome outcome = call(0, joined(carried, rows), {});
                       for (const size_t k : written_by(outcome))
                         refuse_write(k, "depends on the order of the steps");
                       require(outcome.results.size() == rows.size(), "its body gives {} results",
                               outcome.results.size());
                       return ScanStep{outcome.results, outcome.results};
                     }).outputs;
    for (size_t k = 0; k < results.size(); ++k)
      results[k] = concat({unsqueeze(firsts[k], 0), results[k]}, 0);
    return results;
  }

  GraphReader& outer_;
  Json node_;
  MemoryModel& memory_;
  std::vector<Operand> operands_;
  size_t leading_count_ = 0;
  /// The operands that some body writes, and the storages of the trailing ones among them.
  std::set<size_t> written_;
  std::vector<size_t> storages_;
  /// For each result, the operands that a body may return there.
  std::map<size_t, std::set<size_t>> returned_;
};

bool GraphReader::is_control_flow(std::string_view target) {
  constexpr std::array kAll = {kCond, kWhile, kScan, kMap, kAssociativeScan};
  return std::ranges::count(kAll, target) > 0;
}

void GraphReader::read_control_flow(Json node) { ControlFlow(*this, node).read(); }

}  // namespace taper::pt2
