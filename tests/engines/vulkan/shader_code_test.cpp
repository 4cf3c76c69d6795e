// What the shaders' SPIR-V must not contain, and the constants that replace its divisions.
#include <map>
#include <random>
#include <set>

#include "engines/vulkan/harness.h"
#include "engines/vulkan/steps/steps.h"

namespace taper::test {
namespace {

class SpirvModule {
 public:
  explicit SpirvModule(std::string_view shader) {
    const std::span<const uint32_t> code = vulkan::embedded_shader(shader);
    constexpr size_t kHeaderWords = 5;
    for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16) {
      const Instruction instruction{code[at] & 0xFFFF, code.subspan(at + 1, (code[at] >> 16) - 1)};
      const auto& [op, words] = instructions_.emplace_back(instruction);
      if (op == Name) names_[words[0]] = reinterpret_cast<const char*>(&words[1]);
      if (op >= TypeVoid && op <= TypePointer) definitions_[words[0]] = instruction;
      if (op == Constant || op == SpecConstant || op == SpecConstantOp || op == Variable)
        definitions_[words[1]] = instruction;
    }
  }

  /// The functions that divide integers by something other than a constant.
  std::set<std::string> dividers() const {
    return functions_with([&](const Instruction& instruction) {
      const auto& [op, words] = instruction;
      return (op == UDiv || op == SDiv || (op >= UMod && op <= SMod)) &&
             !definitions_.contains(words[3]);
    });
  }

  /// The functions that pick a component of a uniform block's vector by anything but a literal.
  std::set<std::string> indexers_of_uniform_vectors() const {
    return functions_with([&](const Instruction& instruction) {
      const auto& [op, words] = instruction;
      if (op != AccessChain || definition(words[0]).words[1] != kUniform) return false;
      Instruction type = pointee(definition(words[2]));
      for (const uint32_t index : words.subspan(3)) {
        if (type.op == TypeVector) return definition(index).op != Constant;
        type = definition(type.words[type.op == TypeStruct ? 1 + definition(index).words[2] : 1]);
      }
      return false;
    });
  }

  std::set<std::string> shared_structs() const {
    std::set<std::string> found;
    for (const Instruction& variable : instructions_) {
      if (variable.op != Variable || variable.words[2] != kWorkgroup) continue;
      Instruction type = pointee(variable);
      while (type.op == TypeArray) type = definition(type.words[1]);
      if (type.op == TypeStruct) found.insert(names_.at(variable.words[1]));
    }
    return found;
  }

 private:
  enum Opcode : uint8_t {
    Name = 5,
    TypeVoid = 19,
    TypeVector = 23,
    TypeArray = 28,
    TypeStruct = 30,
    TypePointer = 32,
    Constant = 43,
    SpecConstant = 50,
    SpecConstantOp = 52,
    Function = 54,
    Variable = 59,
    AccessChain = 65,
    UDiv = 134,
    SDiv = 135,
    UMod = 137,
    SMod = 139,
  };
  static constexpr uint32_t kUniform = 2;
  static constexpr uint32_t kWorkgroup = 4;

  struct Instruction {
    uint32_t op = 0;
    std::span<const uint32_t> words;
  };

  /// Of a type, a constant or a variable. Anything else has the opcode 0.
  Instruction definition(uint32_t id) const {
    return definitions_.contains(id) ? definitions_.at(id) : Instruction{};
  }

  Instruction pointee(const Instruction& variable) const {
    return definition(definition(variable.words[0]).words[2]);
  }

  std::set<std::string> functions_with(const std::function<bool(const Instruction&)>& test) const {
    std::set<std::string> found;
    std::string function;
    for (const Instruction& instruction : instructions_) {
      if (instruction.op == Function) function = names_.at(instruction.words[1]);
      if (test(instruction)) found.insert(function.substr(0, function.find('(')));
    }
    return found;
  }

  std::vector<Instruction> instructions_;
  std::map<uint32_t, Instruction> definitions_;
  std::map<uint32_t, std::string> names_;
};

TEST(VulkanShaderCode, AvoidsWhatAdrenosCompilerGetsWrong) {
  ASSERT_THAT(vulkan::embedded_shader_names(), ::testing::Contains("reduce64"));
  for (const std::string_view shader : vulkan::embedded_shader_names()) {
    const SpirvModule code(shader);
    EXPECT_THAT(code.indexers_of_uniform_vectors(), ::testing::IsEmpty()) << shader;
    EXPECT_THAT(code.shared_structs(), ::testing::IsEmpty()) << shader;
  }
}

TEST(VulkanShaderCode, FindsAnElementWithoutDividing) {
  // These are the model's own integer division and `fmod`.
  EXPECT_THAT(SpirvModule("elementwise").dividers(), ElementsAre("divide", "truncated_rest"));
  for (const char* shader :
       {"channelwise", "gather", "normalize", "reduce", "resize", "sum_splits"}) {
    ASSERT_FALSE(vulkan::embedded_shader(shader).empty()) << shader;
    EXPECT_THAT(SpirvModule(shader).dividers(), ::testing::IsEmpty()) << shader;
  }
}

/// The multiplier's error is proportional to the index. So quotients are right everywhere if they
/// are at the ends of the range, and on both sides of the first and the last multiple.
TEST(VulkanDivisors, AreExactForEveryIndex) {
  std::vector<int64_t> sizes = {INT32_MAX};
  std::mt19937 generator(0);  // NOLINT(bugprone-random-generator-seed)
  for (int64_t size = 1; size <= 70'000; ++size)
    sizes.insert(sizes.end(), {size, 1 + static_cast<int64_t>(generator() % INT32_MAX)});
  for (int64_t power = 2; power < INT32_MAX; power *= 2)
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
  for (const int64_t size : sizes) {
    const vulkan::Divisor by = vulkan::divisor_of(size);
    ASSERT_EQ(by.size, size);
    ASSERT_LT(by.shift, 32);
    const int64_t last = INT32_MAX / size * size;
    for (const int64_t index : {size - 1, size, last - 1, last, int64_t{INT32_MAX}}) {
      const uint64_t wide = static_cast<uint64_t>(2 * index) * static_cast<uint32_t>(by.multiplier);
      ASSERT_EQ(wide >> 32 >> by.shift, index / size) << index << " / " << size;
    }
  }
}

TEST(VulkanDivisors, AreParametersSoThatANewShapeKeepsItsPipeline) {
  const auto kernel_for = [](int64_t rows, int64_t columns) {
    Builder builder;
    const Value x = builder.input({DType::Float32, {rows, columns}});
    const Graph graph = builder.finish({x + builder.input({DType::Float32, {rows, 1}})});
    return vulkan::make_plan(graph, {.maps_device_memory = true}).dispatches.at(0).kernel;
  };
  EXPECT_EQ(kernel_for(3, 7).choices.at("kLoops"), 2);
  EXPECT_EQ(kernel_for(3, 7), kernel_for(640, 1024));
}

}  // namespace
}  // namespace taper::test
