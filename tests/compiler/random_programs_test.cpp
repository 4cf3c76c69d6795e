// Random programs with state, varying sizes, control flow and every dtype.
#include "graph/control.h"
#include "support/support.h"

namespace taper::test {
namespace {

using prim::Binary;

/// Every value is [n, 4] and holds small whole numbers, so that all engines must agree exactly.
class GraphGenerator {
 public:
  GraphGenerator(Case& c, Value rows, Value position, Values& states)
      : c_(c), position_(position), states_(states), values_({rows}) {}

  Value any() { return values_[c_.between(0, std::ssize(values_) - 1)]; }

  void grow(int64_t steps) {
    for (; steps > 0; --steps)
      values_.push_back(small(step(c_.chance(0.7) ? values_.back() : any())));
  }

 private:
  static Value small(Value x) {
    if (x.dtype() == DType::Bool) return x;
    return binary(Binary::Mod, x, scalar(x, 7));
  }

  DType any_dtype() {
    using enum DType;
    return c_.one_of({UInt8, Int8, Int16, Int32, Int64, Float16, BFloat16, Float32, Float64});
  }

  /// What a body makes of x. It may use the values outside, but changes no state.
  Value nested(Value x) {
    Values no_states;
    GraphGenerator inner(c_, x, position_, no_states);
    inner.values_.insert(inner.values_.begin(), values_.begin(), values_.end());
    inner.depth_ = depth_ + 1;
    inner.grow(c_.between(0, 3));
    return cast(inner.values_.back(), x.dtype());
  }

  Value update_state(Value x) {
    Value& state = states_[c_.between(0, std::ssize(states_) - 1)];
    const Value old = state;
    const Value row = cast(slice(x, 0, 0, 1), state.dtype());
    if (c_.chance(0.2)) {
      std::swap(states_.front(), states_.back());
    } else if (c_.chance()) {
      state = c_.builder.add(prim::Scatter{0, c_.chance(), false},
                             {state, row, unsqueeze(position_, 0)});
    } else {
      state = c_.builder.add(prim::Update{0, to_size(position_, {0, 2}), 1}, {state, row});
    }
    return x + cast(slice(c_.chance() ? old : state, 0, c_.between(0, 2), 1), x.dtype());
  }

  Value control(Value x) {
    if (c_.chance(0.4))
      return branch(
          position_ < 1, [&] { return Values{nested(x)}; }, [&] { return Values{nested(x)}; })[0];
    if (c_.chance()) {
      const ScanStep rows = scan(
          {slice(x, 0, 0, 1)}, {x},
          [&](const Values& total, const Values& row) {
            return ScanStep{{small(total[0] + row[0])}, {squeeze(total[0], {0})}};
          },
          c_.chance());
      return rows.outputs[0] + rows.carried[0];
    }
    return loop({position_ > 0, {position_, x, cast(any(), x.dtype())}}, [&](const Values& now) {
      return Iteration{now[0] > 1, {now[0] - 1, now[2], nested(now[1])}};
    })[c_.between(1, 2)];
  }

  Value step(Value x) {
    const Size n = x.size(0);
    const Value other = cast(any(), x.dtype());
    switch (c_.between(0, 10)) {
      case 0: return cast(x, any_dtype());
      case 1: return binary(c_.one_of({Binary::Add, Binary::Mul, Binary::Max}), x, other);
      case 2: return select(x < other, x, flip(other, c_.between(0, 1)));
      case 3: return reshape(transpose(x, 0, 1), {n, 4});
      case 4: return concat({slice(x, 0, 1, n - 1), slice(other, 0, 0, 1)}, 0);
      case 5: return c_.builder.add(prim::Update{1, 1, 2}, {x, slice(other, 1, 0, 2)});
      case 6: return x + cast(argsort(other, 0, c_.chance()), x.dtype());
      case 7: {
        const Size kept = to_size(sum(cast(slice(x, 1, 0, 1) > 2, DType::Int64), {0}));
        return x + sum(pad(slice(other, 0, 0, kept), 0, 1, 0), {0});
      }
      case 8: return depth_ < 2 ? control(x) : x;
      default:
        return states_.empty() ? x + cast(integer(c_.builder, n), x.dtype()) : update_state(x);
    }
  }

  Case& c_;
  Value position_;
  Values& states_;
  Values values_;
  int depth_ = 0;
};

void check_random_program(uint32_t seed, const std::string& device, const TemporaryFolder& folder) {
  Case c(seed);
  const Value rows =
      c.builder.input({DType::Int32, {c.chance() ? Size::symbol("n", {1, 5}) : 3, 4}});
  const Value position = c.builder.input({DType::Int64, {}});
  Values states = {c.builder.input({DType::Float32, {3, 4}}),
                   c.builder.input({DType::Float32, {3, 4}})};
  GraphGenerator generator(c, abs(rows), position, states);
  generator.grow(c.between(1, 12));
  const Graph graph =
      c.builder.finish({generator.any(), generator.any(), states[0], states[0], states[1]});
  SCOPED_TRACE(to_string(graph));
  verify(graph);

  const Program program = program_of(graph, {{"a", floats({3, 4}, std::vector(12, 1.0))},
                                             {"b", floats({3, 4}, std::vector(12, 2.0))}});
  compile(program, folder / "model.pte", {.backend = device == "openvino" ? device : "portable"});
  Session reference(program, {.device = "reference"});
  std::array others = {Session(program, {.device = device, .threads = 1}),
                       Session(Program::load(folder / "model.pte"), {.threads = 1})};
  for (int call = 0; call < 4; ++call) {
    const int64_t count = rows.size(0).is_fixed() ? 3 : c.between(1, 5);
    const std::vector<Tensor> inputs = {c.random_tensor({count, 4}, DType::Int32),
                                        integers({}, {c.between(0, 2)})};
    const std::vector<Tensor> expected = run(reference, inputs);
    for (Session& session : others)
      ASSERT_TRUE(all_close(run(session, inputs), expected, 0))
          << "session " << &session - others.data();
  }
}

void check_random_programs(uint32_t count, const std::string& device) {
  const TemporaryFolder folder;
  for (uint32_t seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    EXPECT_EQ(error_of([&] { check_random_program(seed, device, folder); }), "no error");
  }
}

TEST(RandomPrograms, BothEnginesAndTheFileAgree) { check_random_programs(400, "cpu"); }
TEST(RandomPrograms, OpenvinoAndItsPayloadsAgree) {
  check_random_programs(100 * test_effort(), "openvino");
}
TEST(RandomPrograms, VulkanAgrees) { check_random_programs(12 * test_effort(), "vulkan"); }

}  // namespace
}  // namespace taper::test
