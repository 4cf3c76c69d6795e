#include "formats/vulkan.h"

#include <cmath>

#include "support/support.h"

namespace taper::test {
namespace {

vk::Payload with_every_kind_of_value() {
  const vk::TensorValue tensor{DType::Float16,         DType::Float32,       {2, 3}, 1, 0,
                               vk::Storage::Texture3D, vk::Packing::Channels};
  return {
      .values = {std::monostate(), int64_t{-7}, true, -0.0, std::string("tanh"), tensor,
                 vk::SymInt{3}, Dims{1, -2}, std::vector{0.5}, std::vector{false, true},
                 vk::ValueList{{5, 6}}},
      .calls = {{"aten.gelu.default", {5, 4, 5}, 9}},
      .inputs = {6},
      .outputs = {5, 5},
      .constants = {{"key", 12}, {"", 3, Bytes::holding("abc")}, {"", 2, Bytes::holding("de")}}};
}

TEST(VulkanPayload, SurvivesWritingAndReading) {
  const std::string stored = vk::serialize(with_every_kind_of_value());
  // A payload that is inline in a program may lie at any address.
  const vk::Payload read = vk::read(Bytes::holding(" " + stored).slice(1, stored.size()));
  EXPECT_EQ(vk::serialize(read), stored);
  EXPECT_TRUE(std::signbit(std::get<double>(read.values[3])));
  EXPECT_EQ(std::get<vk::TensorValue>(read.values[5]).staging_dtype, DType::Float32);
  EXPECT_EQ(read.calls[0].debug_handle, 9);
  EXPECT_EQ(read.constants[0].key, "key");
  EXPECT_EQ(read.constants[2].bytes.text(), "de");
}

TEST(VulkanPayload, IndicesMustBeInRange) {
  const auto error_after = [](void (*damage)(vk::Payload&)) {
    vk::Payload payload = with_every_kind_of_value();
    damage(payload);
    return error_of([&] { vk::read(Bytes::holding(vk::serialize(payload))); });
  };
  EXPECT_THAT(error_after([](vk::Payload& payload) { payload.outputs = {11}; }),
              HasSubstr("value 11 does not exist"));
  EXPECT_THAT(error_after([](vk::Payload& payload) { payload.calls[0].arguments = {-1}; }),
              HasSubstr("value -1 does not exist"));
  EXPECT_THAT(error_after([](vk::Payload& payload) { payload.constants.resize(1); }),
              HasSubstr("constant 1 does not exist"));
  EXPECT_THAT(error_after([](vk::Payload& payload) { payload.values[0] = vk::ValueList{{0}}; }),
              HasSubstr("a list holds a list"));
}

TEST(VulkanPayload, EveryTruncationIsAnError) {
  const Bytes whole = Bytes::holding(vk::serialize(with_every_kind_of_value()));
  for (int64_t length = 0; length < whole.size(); ++length)
    EXPECT_NE(error_of([&] { vk::read(whole.slice(0, length)); }), "no error") << length;
}

}  // namespace
}  // namespace taper::test
