#include "support/support.h"

#include <cmath>
#include <cstdlib>

#include "graph/evaluate.h"

namespace taper::test {

int64_t Case::between(int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(generator_);
}

bool Case::chance(double probability) {
  return std::bernoulli_distribution(probability)(generator_);
}

Dims Case::random_order(int64_t rank) {
  Dims order = identity_order(rank);
  std::ranges::shuffle(order, generator_);
  return order;
}

Tensor Case::random_tensor(const Dims& shape, DType dtype) {
  std::normal_distribution<double> normal;
  std::vector<double> values(product(shape));
  for (double& value : values) {
    value = is_float(dtype)
                ? normal(generator_)
                : static_cast<double>(dtype == DType::Bool ? between(0, 1) : between(-9, 9));
  }
  return narrow(values, dtype, shape);
}

Value Case::input(const Tensor& data) {
  inputs.push_back(data);
  return builder.input({data.dtype(), to_shape(data.shape())});
}

Value Case::strided_input(const Dims& shape, DType dtype) {
  if (shape.empty() || chance(0.3)) return input(shape, dtype);
  const Dims order =
      chance() ? Dims(channels_last_order(std::ssize(shape))) : random_order(std::ssize(shape));
  Dims stored = permuted(shape, order);
  const int64_t axis = between(0, std::ssize(shape) - 1);
  const int64_t length = stored[axis];
  const int64_t gap = between(0, 2);
  stored[axis] += gap;
  return permute(slice(input(stored, dtype), axis, between(0, gap), length),
                 inverse_permutation(order));
}

Tensor floats(const Dims& shape, const std::vector<double>& values) {
  return narrow(values, DType::Float32, shape);
}
Tensor integers(const Dims& shape, const std::vector<int64_t>& values) {
  return narrow(values, DType::Int64, shape);
}

Program program_of(Graph graph, std::vector<State> states) {
  Interface interface;
  for (size_t k = 0; k + states.size() < graph.inputs.size(); ++k)
    interface.parameters.push_back({"x" + std::to_string(k)});
  interface.states = std::move(states);
  return Program(
      std::make_shared<Model>(Model{{{"forward", std::move(interface), std::move(graph)}}}));
}

std::vector<Tensor> run(Session& session, const std::vector<Tensor>& inputs) {
  return session.run(std::vector<TensorView>(inputs.begin(), inputs.end()));
}

std::vector<Tensor> run_reference(const Graph& graph, const std::vector<Tensor>& inputs) {
  return evaluate(graph, graph.outputs, inputs);
}

::testing::AssertionResult all_close(const std::vector<Tensor>& actual,
                                     const std::vector<Tensor>& expected, double tolerance) {
  using ::testing::AssertionFailure;
  if (actual.size() != expected.size())
    return AssertionFailure() << actual.size() << " outputs, expected " << expected.size();
  for (size_t k = 0; k < actual.size(); ++k) {
    if (describe(actual[k]) != describe(expected[k]))
      return AssertionFailure() << describe(actual[k]) << ", expected " << describe(expected[k]);
    if (!is_float(expected[k].dtype())) {
      if (widen<int64_t>(actual[k]) != widen<int64_t>(expected[k]))
        return AssertionFailure() << "the integers of output " << k << " differ";
      continue;
    }
    const std::vector<double> got = widen<double>(actual[k]);
    const std::vector<double> wanted = widen<double>(expected[k]);
    // A few results may all be small only because their terms, of about 1, cancel.
    double scale = wanted.size() < 64 ? 1 : 0;
    for (const double value : wanted)
      scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
    for (size_t at = 0; at < got.size(); ++at) {
      if (got[at] == wanted[at] || (std::isnan(got[at]) && std::isnan(wanted[at])) ||
          std::abs(got[at] - wanted[at]) <= tolerance * scale)
        continue;
      return AssertionFailure() << "element " << at << " of output " << k << " is " << got[at]
                                << ", expected " << wanted[at];
    }
  }
  return ::testing::AssertionSuccess();
}

std::string computing_nodes(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) {
    if (node.is_constant || node.op.is<prim::Input>() || node.op.is_view()) continue;
    names += std::string(names.empty() ? "" : " ").append(node.op.name());
  }
  return names;
}

std::string error_of(const std::function<void()>& action) try {
  action();
  return "no error";
} catch (const Error& error) {
  return error.what();
}

int test_effort() {
  const char* effort = std::getenv("TAPER_TEST_EFFORT");
  return effort != nullptr ? std::stoi(effort) : 1;
}

TemporaryFolder::TemporaryFolder() {
  do {
    path_ = std::filesystem::temp_directory_path() /
            ("taper-test-" + std::to_string(std::random_device()()));
  } while (!std::filesystem::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

int64_t TemporaryFolder::file_count() const {
  return std::distance(std::filesystem::directory_iterator(path_), {});
}

}  // namespace taper::test
