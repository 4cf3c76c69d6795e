// LSTMs, GRUs and plain recurrent networks.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"
#include "graph/control.h"

namespace taper::aten::layer {
namespace {

enum class Kind : uint8_t { Lstm, Gru, Tanh, Relu };

/// One direction of one layer. Its state is {h}, or {h, c} for an LSTM.
struct Cell {
  Kind kind;
  Value input_weight;
  Value hidden_weight;
  MaybeValue input_bias = {};
  MaybeValue hidden_bias = {};
  MaybeValue projection = {};

  /// The part of the gates that does not depend on the state, for any number of steps at once.
  Value drive(Value x) const {
    // A GRU scales its hidden bias by the reset gate.
    if (kind == Kind::Gru || !hidden_bias) return linear(x, input_weight, input_bias);
    return linear(x, input_weight, input_bias ? *input_bias + *hidden_bias : *hidden_bias);
  }

  Values step(const Values& state, Value driven) const {
    require(state.size() == (kind == Kind::Lstm ? 2 : 1), "the state has {} parts", state.size());
    if (kind == Kind::Gru) return {gru_step(state[0], driven)};
    const Value gates = linear(state[0], hidden_weight) + driven;
    if (kind == Kind::Lstm) return lstm_step(state[1], gates);
    return {kind == Kind::Tanh ? tanh(gates) : relu(gates)};
  }

  /// Gives the last state, and h for every step of x [T, B, I].
  ScanStep run(const Values& initial, Value x, bool backwards) const {
    if (x.size(0) == 1) {
      const Values next = step(initial, drive(squeeze(x, {0})));
      return {next, {unsqueeze(next[0], 0)}};
    }
    const auto body = [&](const Values& state, const Values& rows) {
      const Values next = step(state, rows[0]);
      return ScanStep{next, {next[0]}};
    };
    return scan(initial, {drive(x)}, body, backwards);
  }

  Values lstm_step(Value memory, Value gates) const {
    const Size& width = memory.size(-1);
    const auto gate = [&](int64_t k) { return slice(gates, -1, width * k, width); };
    memory = (sigmoid(gate(1)) * memory) + (sigmoid(gate(0)) * tanh(gate(2)));
    const Value h = sigmoid(gate(3)) * tanh(memory);
    return {projection ? linear(h, *projection) : h, memory};
  }

  Value gru_step(Value h, Value driven) const {
    const Value recalled = linear(h, hidden_weight, hidden_bias);
    const Size& width = h.size(-1);
    const auto gate = [&](Value gates, int64_t k) { return slice(gates, -1, width * k, width); };
    const Value reset = sigmoid(gate(driven, 0) + gate(recalled, 0));
    const Value update = sigmoid(gate(driven, 1) + gate(recalled, 1));
    const Value candidate = tanh(gate(driven, 2) + (reset * gate(recalled, 2)));
    return candidate + (update * (h - candidate));
  }
};

std::vector<Cell> make_cells(Kind kind, const Values& parameters, bool has_biases, int64_t count) {
  const int64_t plain = has_biases ? 4 : 2;
  const int64_t each = std::ssize(parameters) / count;
  require(each * count == std::ssize(parameters) && (each == plain || each == plain + 1),
          "{} parameters do not suit {} cells", parameters.size(), count);
  std::vector<Cell> cells;
  for (auto own = parameters.begin(); own != parameters.end(); own += each) {
    Cell& cell = cells.emplace_back(Cell{kind, own[0], own[1]});
    if (has_biases) std::tie(cell.input_bias, cell.hidden_bias) = std::pair(own[2], own[3]);
    if (each > plain) cell.projection = own[plain];
  }
  return cells;
}

/// `State` is a `Value`, or `Values` for an LSTM. Each part has a row for every cell.
template <Kind kKind, typename State>
Values network(Value x, const State& given, const Values& parameters, bool has_biases,
               int64_t layers, double dropout, bool training, bool bidirectional,
               bool batch_first) {
  if (training && dropout > 0 && layers > 1) refuse_training("has dropout between its layers");
  require(layers > 0 && layers <= std::ssize(parameters), "it has {} layers", layers);
  const int64_t directions = bidirectional ? 2 : 1;
  const std::vector<Cell> cells = make_cells(kKind, parameters, has_biases, layers * directions);
  std::vector<Values> last(Values{given}.size());

  if (batch_first) x = transpose(x, 0, 1);
  for (int64_t layer = 0; layer < layers; ++layer) {
    Values outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t row = (layer * directions) + direction;
      Values state{given};
      for (Value& part : state) part = pick(part, 0, row);
      const ScanStep end = cells[row].run(state, x, direction == 1);
      for (size_t k = 0; k < last.size(); ++k) last[k].push_back(unsqueeze(end.carried[k], 0));
      outputs.push_back(end.outputs[0]);
    }
    x = concat(outputs, -1);
  }

  Values results = {batch_first ? transpose(x, 0, 1) : x};
  for (const Values& rows : last) results.push_back(concat(rows, 0));
  return results;
}

template <Kind kKind, typename State>
Values one_step(Value x, const State& state, Value input_weight, Value hidden_weight,
                MaybeValue input_bias, MaybeValue hidden_bias) {
  const Cell cell{kKind, input_weight, hidden_weight, input_bias, hidden_bias};
  return cell.step(Values{state}, cell.drive(x));
}

}  // namespace

void add_recurrent_rules(Rules& rules) {
  rules.add("lstm.input", network<Kind::Lstm, Values>);
  rules.add("gru.input", network<Kind::Gru, Value>);
  rules.add("rnn_tanh.input", network<Kind::Tanh, Value>);
  rules.add("rnn_relu.input", network<Kind::Relu, Value>);
  rules.add("lstm_cell", one_step<Kind::Lstm, Values>);
  rules.add("gru_cell", one_step<Kind::Gru, Value>);
  rules.add("rnn_tanh_cell", one_step<Kind::Tanh, Value>);
  rules.add("rnn_relu_cell", one_step<Kind::Relu, Value>);
}

}  // namespace taper::aten::layer
