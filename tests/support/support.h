#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "base/elements.h"
#include "base/layout.h"
#include "graph/model.h"
#include "graph/ops.h"
#include "taper/taper.h"

namespace taper::test {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// A graph under construction, with random data for its inputs and constants.
class Case {
 public:
  explicit Case(uint32_t seed = 0) : generator_(seed) {}

  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high);
  bool chance(double probability = 0.5);
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Dims random_order(int64_t rank);
  /// Floats are normal, and integers from -9 to 9.
  Tensor random_tensor(const Dims& shape, DType dtype = DType::Float32);

  Value input(const Tensor& data);
  Value input(const Dims& shape, DType dtype = DType::Float32) {
    return input(random_tensor(shape, dtype));
  }
  /// An input seen through a random permutation, and sometimes with gaps.
  Value strided_input(const Dims& shape, DType dtype = DType::Float32);
  Value weight(const Dims& shape) { return builder.constant(random_tensor(shape)); }

  Builder builder;
  std::vector<Tensor> inputs;

 private:
  std::mt19937 generator_;
};

Tensor floats(const Dims& shape, const std::vector<double>& values);
Tensor integers(const Dims& shape, const std::vector<int64_t>& values);

/// A program with one method, whose last inputs and outputs are the states.
Program program_of(Graph graph, std::vector<State> states = {});
std::vector<Tensor> run(Session& session, const std::vector<Tensor>& inputs);
std::vector<Tensor> run_reference(const Graph& graph, const std::vector<Tensor>& inputs);

/// Integers and the places of NaN and infinity must be equal. Floats may differ by `tolerance`
/// times the largest expected magnitude, or in a tensor of few elements times 1 if that is more.
::testing::AssertionResult all_close(const std::vector<Tensor>& actual,
                                     const std::vector<Tensor>& expected, double tolerance);

/// The names of the nodes that are neither constant, inputs nor views, joined by spaces.
std::string computing_nodes(const Graph& graph);

/// The text of the `Error` that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

/// The variable TAPER_TEST_EFFORT, or 1. It multiplies the seeds of slow random tests.
int test_effort();

/// How often this process has called `operator new`.
int64_t allocation_count();
/// How many of those have not been deleted.
int64_t live_allocation_count();

/// Memory that nothing may be written after, nor read where the system can forbid that.
std::shared_ptr<std::byte> guarded_memory(int64_t bytes);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  int64_t file_count() const;

 private:
  std::filesystem::path path_;
};

}  // namespace taper::test
