#include "formats/output_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/support.h"

namespace taper::test {
namespace {

using testing::ElementsAre;

constexpr const char* kLeafSpec = R"({"type": null, "context": null, "children_spec": []})";

/// `context` is JSON, as it stands in the tree.
std::string tree_spec(std::string_view type, std::string_view context,
                      const std::vector<std::string>& children) {
  return fmt::format(R"({{"type": "{}", "context": {}, "children_spec": [{}]}})", type, context,
                     fmt::join(children, ", "));
}

std::string pair_spec(std::string_view type, std::string_view context) {
  return tree_spec(type, context, {kLeafSpec, kLeafSpec});
}

Method method_returning(const std::string& spec, size_t outputs) {
  Method method;
  method.interface.output_tree = "[1, " + spec + "]";
  method.graph.outputs.resize(outputs);
  return method;
}

std::vector<std::string> names_in(const std::string& spec, size_t outputs = 2) {
  return name_outputs(method_returning(spec, outputs), {{"m.Pair", {"low", "high"}}}, true);
}

TEST(OutputNames, AreKeysAndFields) {
  EXPECT_THAT(names_in(pair_spec("builtins.dict", R"("[\"a\", 3]")")), ElementsAre("a", "3"));
  EXPECT_THAT(names_in(pair_spec("m.Data", R"("[[\"a\", \"b\"], [\"c\"]]")")),
              ElementsAre("a", "b"));
  EXPECT_THAT(names_in(pair_spec("collections.defaultdict", R"({"dict_context": ["a", "b"]})")),
              ElementsAre("a", "b"));
  EXPECT_THAT(names_in(pair_spec("collections.namedtuple", R"("m.Pair")")),
              ElementsAre("low", "high"));
  EXPECT_THAT(names_in(pair_spec("collections.namedtuple", R"("m.Other")")), ElementsAre("", ""));
  EXPECT_THAT(
      names_in(pair_spec("builtins.dict", R"("[\"\\u00e9\\u4e2d\\n\", \"\\ud83d\\ude00\"]")")),
      ElementsAre("é中\n", "😀"));
}

TEST(OutputNames, ArePathsThatHoldAKey) {
  const std::string dict =
      tree_spec("builtins.dict", R"("[\"out\"]")", {pair_spec("builtins.list", R"("null")")});
  EXPECT_THAT(names_in(dict), ElementsAre("out.0", "out.1"));
  EXPECT_THAT(names_in(tree_spec("builtins.tuple", R"("null")", {kLeafSpec, dict}), 3),
              ElementsAre("", "1.out.0", "1.out.1"));
}

TEST(OutputNames, SkipNonesAndFollowMutatedInputs) {
  Method method = method_returning(pair_spec("builtins.dict", R"("[\"none\", \"y\"]")"), 3);
  method.interface.parameters = {{"x"}, {"y"}};
  method.interface.mutated_parameters = {0, 1};
  method.interface.none_outputs = {2};
  EXPECT_THAT(name_outputs(method, {}, true), ElementsAre("x", "", "y"));
  EXPECT_THAT(name_outputs(method, {}, false), ElementsAre("", "", "y"));
}

TEST(OutputNames, AreNeverAmbiguous) {
  EXPECT_THAT(names_in(pair_spec("builtins.dict", R"("[\"3\", 3]")")), ElementsAre("", ""));
  EXPECT_THAT(names_in(pair_spec("builtins.dict", R"("[\"output1\", \"b\"]")")),
              ElementsAre("", "b"));
}

TEST(OutputNames, AreNoneForATreeThatIsDamagedOrDoesNotFit) {
  const std::string whole = pair_spec("builtins.dict", R"("[\"a\", \"\\u00e9\"]")");
  EXPECT_THAT(names_in(whole, 3), ElementsAre("", "", ""));
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_THAT(names_in(whole.substr(0, length)), ElementsAre("", "")) << length;
  EXPECT_THAT(names_in(std::string(100000, '[')), ElementsAre("", ""));
}

}  // namespace
}  // namespace taper::test
