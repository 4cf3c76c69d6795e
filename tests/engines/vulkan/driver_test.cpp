// The driver layer, on a device that is made to behave as others do.
#include <cstdlib>
#include <cstring>
#include <map>
#include <numeric>

#include "engines/vulkan/driver/policy.h"
#include "engines/vulkan/driver/queue.h"
#include "engines/vulkan/harness.h"
#include "engines/vulkan/replay.h"
#include "engines/vulkan/reports.h"
#include "engines/vulkan/steps/steps.h"

namespace taper::test::driver {
namespace {

using vulkan::Heap;
using Functions = std::remove_cvref_t<decltype(*std::declval<vk::raii::Device>().getDispatcher())>;

const vk::raii::Device& device_of(vulkan::Gpu& gpu) {
  return gpu.allocate(4, Heap::Device).allocation->device;
}

/// The table through which the engine calls the driver.
Functions& functions_of(vulkan::Gpu& gpu) {
  return const_cast<Functions&>(*device_of(gpu).getDispatcher());
}

/// A device with the memory of another. Heaps fill up, and the host sees memory that is not
/// coherent through a copy, which only flushing and invalidating keep up to date.
class BorrowedMemory {
 public:
  explicit BorrowedMemory(const vulkan::DeviceReport& lender)
      : memory_(lender.memory), gpu_(options(lender)), real_(functions_of(gpu_)) {
    self = this;
    Functions& functions = functions_of(gpu_);
    functions.vkGetBufferMemoryRequirements = [](VkDevice device, VkBuffer buffer,
                                                 VkMemoryRequirements* needs) {
      self->real_.vkGetBufferMemoryRequirements(device, buffer, needs);
      needs->memoryTypeBits = UINT32_MAX;
    };
    functions.vkAllocateMemory = allocate;
    functions.vkMapMemory = map;
    functions.vkFlushMappedMemoryRanges = [](VkDevice device, uint32_t count,
                                             const VkMappedMemoryRange* range) {
      transfer(*range, true);
      return self->real_.vkFlushMappedMemoryRanges(device, count, range);
    };
    functions.vkInvalidateMappedMemoryRanges = [](VkDevice device, uint32_t count,
                                                  const VkMappedMemoryRange* range) {
      transfer(*range, false);
      return self->real_.vkInvalidateMappedMemoryRanges(device, count, range);
    };
  }

  vulkan::Gpu& gpu() { return gpu_; }
  uint32_t type_of(const vulkan::Range& range) const {
    return blocks_.at(static_cast<VkDeviceMemory>(*range.allocation->memory)).type;
  }

 private:
  struct Block {
    uint32_t type;
    size_t bytes;
    void* mapped = nullptr;
    std::vector<char> cached = {};
  };

  vulkan::GpuOptions options(const vulkan::DeviceReport& lender) {
    vulkan::GpuOptions options = validated().gpu;
    options.pretend = [&](vulkan::DeviceReport& report) {
      if (!real_type_) real_type_ = choose_memory_types(report, Heap::Upload).back();
      report.memory = lender.memory;
      report.properties.deviceType = lender.properties.deviceType;
    };
    return options;
  }

  static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info,
                           const VkAllocationCallbacks* callbacks, VkDeviceMemory* memory) {
    const uint32_t heap = self->memory_.memoryTypes[info->memoryTypeIndex].heapIndex;
    if (self->used_[heap] + info->allocationSize > self->memory_.memoryHeaps[heap].size)
      return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    self->used_[heap] += info->allocationSize;
    VkMemoryAllocateInfo real = *info;
    real.memoryTypeIndex = *self->real_type_;
    const VkResult result = self->real_.vkAllocateMemory(device, &real, callbacks, memory);
    self->blocks_[*memory] = {info->memoryTypeIndex, info->allocationSize};
    return result;
  }

  static VkResult map(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                      VkDeviceSize size, VkMemoryMapFlags flags, void** host) {
    const VkResult result = self->real_.vkMapMemory(device, memory, offset, size, flags, host);
    Block& block = self->blocks_.at(memory);
    if (self->memory_.memoryTypes[block.type].propertyFlags &
        vk::MemoryPropertyFlagBits::eHostCoherent)
      return result;
    block.cached.assign(block.bytes, 0x55);
    block.mapped = std::exchange(*host, block.cached.data());
    return result;
  }

  static void transfer(const VkMappedMemoryRange& range, bool to_device) {
    Block& block = self->blocks_.at(range.memory);
    char* cached = &block.cached.at(range.offset);
    char* mapped = static_cast<char*>(block.mapped) + range.offset;
    std::memcpy(to_device ? mapped : cached, to_device ? cached : mapped,
                range.size == VK_WHOLE_SIZE ? block.bytes - range.offset : range.size);
  }

  static inline BorrowedMemory* self = nullptr;
  vk::PhysicalDeviceMemoryProperties memory_;
  std::optional<uint32_t> real_type_;
  std::map<uint32_t, VkDeviceSize> used_;
  std::map<VkDeviceMemory, Block> blocks_;
  vulkan::Gpu gpu_;
  Functions real_;
};

TEST(VulkanMemory, ThatIsNotCoherentIsFlushedAndInvalidated) {
  BorrowedMemory mali(reports::mali_g78());
  Case c;
  const Value index = c.input(integers({3}, {2, 0, 5}));
  const Value state = c.input({3, 5});
  const Value rows = gather(c.weight({7, 5}), 0, {index});
  const Graph graph = c.builder.finish({-rows, state + rows});
  vulkan::Residents residents(mali.gpu());
  vulkan::Replay replay(vulkan::make_plan(graph, mali.gpu().traits(), {.carried = 1}), mali.gpu(),
                        residents);
  EXPECT_EQ(mali.type_of(residents.arenas()[vulkan::Buffer::Download]), 1);

  std::vector<Tensor> outputs = {Tensor(DType::Float32, {3, 5}), Tensor(DType::Float32, {3, 5})};
  std::memcpy(outputs[1].mutable_data(), c.inputs[1].data(), outputs[1].byte_count());
  const auto run = [&](const Tensor& indices) {
    replay.run(std::array{indices.data(), outputs[1].data()},
               std::array{outputs[0].mutable_data(), outputs[1].mutable_data()}, nullptr);
  };
  EXPECT_THAT(error_of([&] { run(integers({3}, {2, 9, 5})); }), HasSubstr("index 9"));
  run(c.inputs[0]);
  residents.fetch(outputs[1].data());
  EXPECT_TRUE(all_close(outputs, run_reference(graph, c.inputs), 0));
}

TEST(VulkanMemory, AnApuGoesOnWhenItsCarveOutIsFull) {
  vulkan::DeviceReport report = reports::radeon_680m();
  report.memory.memoryHeaps[0].size = 3 << 20;
  BorrowedMemory apu(report);
  EXPECT_EQ(apu.type_of(apu.gpu().allocate(2 << 20, Heap::Device)), 0);
  EXPECT_EQ(apu.type_of(apu.gpu().allocate(2 << 20, Heap::Device)), 1);
}

TEST(VulkanMemory, ScratchBeyondTheLargestAllocationTakesSeveralArenas) {
  constexpr int64_t kLargest = 10000;
  const auto build = [](Case& c) {
    const Value x = c.input({4, 250});
    Values parts;
    parts.reserve(7);
    for (int k = 1; k <= 7; ++k) parts.push_back(softmax(prim::Softmax::Plain, x * k, 1));
    return Values{std::accumulate(parts.begin() + 1, parts.end(), parts[0])};
  };
  Case c;
  const Graph graph = c.builder.finish(build(c));
  const Dims arenas = vulkan::make_plan(graph, {.largest_allocation = kLargest}).arena_bytes;
  ASSERT_GT(arenas.size(), vulkan::kFewestArenas);
  EXPECT_LE(arenas[vulkan::Buffer::Scratch], kLargest);
  EXPECT_THAT(Dims(arenas.begin() + vulkan::kFewestArenas, arenas.end()),
              ::testing::Each(::testing::Le(kLargest)));
  check_on_vulkan(validated([](vulkan::Traits& traits) { traits.largest_allocation = kLargest; }),
                  1e-5, build);
}

TEST(VulkanDriver, AnErrorSaysWhyADeviceIsRefused) {
  const auto as_pi = [](vulkan::DeviceReport& report) {
    report = reports::raspberry_pi();
    std::ranges::copy(std::string_view("V3D"), report.properties.deviceName.begin());
  };
  EXPECT_THAT(error_of([&] { vulkan::Gpu({.pretend = as_pi}).traits(); }),
              HasSubstr("; V3D is refused, as it allows a shader 8 storage buffers"));
}

TEST(VulkanDriver, ATimestampPeriodOfZeroRefusesAProfile) {
  VulkanOptions options = validated();
  options.gpu.pretend = [](vulkan::DeviceReport& report) {
    report.properties.limits.timestampPeriod = 0;
  };
  const auto build = [](Case& c) { return Values{-c.input({3})}; };
  EXPECT_THAT(error_of([&] { check_on_vulkan(options, 0, build); }), HasSubstr("no timestamps"));
}

TEST(VulkanDriver, ACacheThatIsRejectedIsLeftOut) {
  const TemporaryFolder folder;
  vulkan::Gpu gpu(validated().gpu);
  const vulkan::Instance instance;
  const vulkan::PhysicalDevice physical = instance.devices().usable.at(0);
  const auto open = [&] {
    const vulkan::Pipelines pipelines(device_of(gpu), physical, folder / "cache");
  };
  open();

  static PFN_vkCreatePipelineCache create;
  static int rejections;
  rejections = 0;
  create = std::exchange(functions_of(gpu).vkCreatePipelineCache,
                         [](VkDevice device, const VkPipelineCacheCreateInfo* info,
                            const VkAllocationCallbacks* callbacks, VkPipelineCache* cache) {
                           if (info->initialDataSize == 0)
                             return create(device, info, callbacks, cache);
                           return ++rejections, VK_ERROR_INITIALIZATION_FAILED;
                         });
  EXPECT_NO_THROW(open());
  EXPECT_EQ(rejections, 1);
}

TEST(CooperativeMatrices, CanBeTurnedOff) {
  setenv("TAPER_COOPERATIVE_MATRICES", "0", 1);
  EXPECT_FALSE(vulkan::list_gpus().at(0).matrix_unit);
  unsetenv("TAPER_COOPERATIVE_MATRICES");
  EXPECT_TRUE(vulkan::list_gpus().at(0).matrix_unit);
}

/// The layer checks that the amended module is valid, and that its modes are the device's.
TEST(VulkanDriver, ModulesDeclareTheFloatControlsOfTheDevice) {
  std::optional<std::vector<vulkan::FloatControl>> controls;
  vulkan::GpuOptions options = validated().gpu;
  options.pretend = [&](vulkan::DeviceReport& report) {
    if (!controls) controls = choose_float_controls(report);
  };
  vulkan::Gpu gpu(options);
  static PFN_vkCreateShaderModule create;
  static std::vector<uint32_t> code;
  create = std::exchange(functions_of(gpu).vkCreateShaderModule,
                         [](VkDevice device, const VkShaderModuleCreateInfo* info,
                            const VkAllocationCallbacks* callbacks, VkShaderModule* shader) {
                           code.assign(info->pCode, info->pCode + (info->codeSize / 4));
                           return create(device, info, callbacks, shader);
                         });
  Case c;
  const Graph graph = c.builder.finish({-c.input({3})});
  const vulkan::Plan plan = vulkan::make_plan(graph, gpu.traits());
  gpu.compile(std::array{&plan.dispatches[0].kernel});

  // OpExecutionMode with one literal.
  constexpr uint32_t kFirstWord = 4 << 16 | 16;
  std::vector<std::pair<uint32_t, uint32_t>> declared;
  for (size_t at = 5; at < code.size(); at += code[at] >> 16) {
    if (code[at] == kFirstWord) declared.emplace_back(code[at + 2], code[at + 3]);
  }
  ASSERT_EQ(declared.size(), controls->size());
  for (size_t k = 0; const auto& [mode, bits] : *controls)
    EXPECT_EQ(declared[k++], std::pair(mode.execution_mode, bits));
}

}  // namespace
}  // namespace taper::test::driver
