#include "plan/stages.h"

#include <gtest/gtest.h>

#include "graph/ops.h"

namespace taper {
namespace {

/// Such as "[exp sin] log", with delegates in brackets. Logarithms and checks stay outside, and
/// views are not worth a delegate.
std::string stages_of(const Graph& graph) {
  std::vector<Side> sides;
  for (const Node& node : graph.nodes) {
    const bool is_outside =
        node.op.is<prim::Input, prim::Check>() || node.op == prim::Unary{prim::Unary::Log};
    const Side otherwise = node.op.is_view() ? Side::Either : Side::Inside;
    sides.push_back(is_outside ? Side::Outside : otherwise);
  }
  std::string text;
  for (const Stage& stage : divide_into_stages(graph, sides)) {
    std::string names;
    for (const NodeId id : stage.nodes) names += " " + std::string(graph[id].op.name());
    text += stage.is_delegated ? " [" + names.substr(1) + "]" : names;
  }
  return text.substr(1);
}

class Stages : public testing::Test {
 protected:
  Builder builder;
  Value x = builder.input({DType::Float32, {2, 3}});
};

TEST_F(Stages, GatherNodesThatAreNotNeighbors) {
  const Value first = sin(log(exp(x)));
  EXPECT_EQ(stages_of(builder.finish({first, cos(log(tanh(x)))})), "[exp tanh] log log [sin cos]");
}

TEST_F(Stages, ExportOnlyWhatOthersNeed) {
  const Value shared = sin(exp(x));
  const Graph graph = builder.finish({log(cos(shared)), shared});
  const Side in = Side::Inside;
  const auto stages = divide_into_stages(graph, {Side::Outside, in, in, in, Side::Outside});
  EXPECT_EQ(stages.at(0).outputs, (Dims{2, 3}));
}

TEST_F(Stages, KeepAViewOnlyBesideWork) {
  const Value joined = exp(transpose(x, 0, 1));
  EXPECT_EQ(stages_of(builder.finish({joined, slice(x, 0, 0, 1)})), "[permute exp] slice");
}

TEST_F(Stages, LetNoNodePassAnEffect) {
  check(sin(x) < x, "it may be too large");
  EXPECT_EQ(stages_of(builder.finish({log(exp(x))})), "[sin less] check [exp] log");
}

}  // namespace
}  // namespace taper
