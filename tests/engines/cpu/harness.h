// Holds the CPU engine against the reference, on every instruction set that the machine has.
#pragma once

#include <set>

#include "aten/argument.h"
#include "engines/graphs/graphs.h"

namespace taper::test {

/// Runs `action` once for each instruction set.
void for_each_target(const std::function<void()>& action);

/// Inputs and outputs end at a protected page, so reaching past them crashes. Adds the first word
/// of each kernel's name to `kernels`, so that a test can tell what it covered.
std::vector<Tensor> run_on_cpu(const Graph& graph, const std::vector<Tensor>& inputs, int threads,
                               std::set<std::string>& kernels,
                               Precision precision = Precision::Float32,
                               int64_t activation_bits = 32);

/// Builds a graph for each of `count` seeds, and compares the engines' results. Returns the
/// kernels.
std::set<std::string> check_random_graphs(int count, double tolerance,
                                          const std::function<std::vector<Value>(Case&)>& build,
                                          Precision precision = Precision::Float32,
                                          int64_t activation_bits = 32);

/// Adds an ATen operator to the case by its rule, with any composite that the rule marks.
Values call_aten(Case& c, const std::string& name, const std::vector<aten::Argument>& arguments);

}  // namespace taper::test
