#include "engines/vulkan/driver/queue.h"

#include <chrono>

#include "base/integers.h"
#include "engines/vulkan/driver/policy.h"

namespace taper::vulkan {
namespace {

using Access = vk::AccessFlagBits;
using Stage = vk::PipelineStageFlagBits;

/// Waking from a wait takes some 30 microseconds, which matters to calls shorter than this.
constexpr std::chrono::milliseconds kPollingTime{5};
/// All devices allow this many along each axis.
constexpr int64_t kGroupsPerRow = 65535;

constexpr vk::PipelineStageFlags kAllWork = Stage::eComputeShader | Stage::eTransfer;
constexpr vk::AccessFlags kAllWrites = Access::eShaderWrite | Access::eTransferWrite;

void barrier(const vk::raii::CommandBuffer& commands, vk::PipelineStageFlags from,
             vk::AccessFlags writes, vk::PipelineStageFlags to, vk::AccessFlags uses) {
  commands.pipelineBarrier(
      from, to, {}, vk::MemoryBarrier{.srcAccessMask = writes, .dstAccessMask = uses}, {}, {});
}

}  // namespace

class Queue::Dispatches : public Recording {
 public:
  Dispatches(const Queue& queue, std::vector<Command> commands, const Pipelines& pipelines)
      : queue_(queue), commands_(std::move(commands)), pipelines_(pipelines) {
    bind_buffers();
    plain_ = queue_.command_buffer(
        [&](const vk::raii::CommandBuffer& buffer) { dispatch_all(buffer, false); });
  }

  void replay() override {
    attempt("run the model", [&] { was_short_ = queue_.run(plain_, was_short_); });
  }

  std::vector<double> replay_timed() override {
    const DeviceReport& report = queue_.physical_.report;
    if (!has_timestamps(report))
      throw Error(ErrorKind::Device, "this GPU has no timestamps, so it cannot profile");
    const uint32_t stamps = count() + 1;
    const std::vector<uint64_t> ticks = attempt("time the model", [&] {
      if (!*timed_) {
        timestamps_ = queue_.device_.createQueryPool(
            {.queryType = vk::QueryType::eTimestamp, .queryCount = stamps});
        timed_ = queue_.command_buffer(
            [&](const vk::raii::CommandBuffer& buffer) { dispatch_all(buffer, true); });
      }
      was_short_ = queue_.run(timed_, was_short_);
      return timestamps_
          .getResults<uint64_t>(0, stamps, stamps * sizeof(uint64_t), sizeof(uint64_t),
                                vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait)
          .second;
    });
    const uint32_t bits = report.queue_families[queue_.physical_.queue_family].timestampValidBits;
    const uint64_t valid = UINT64_MAX >> (64 - bits);
    const double tick = 1e-9 * report.properties.limits.timestampPeriod;
    std::vector<double> seconds(count());
    for (size_t k = 0; k < seconds.size(); ++k)
      seconds[k] = tick * static_cast<double>((ticks[k + 1] - ticks[k]) & valid);
    return seconds;
  }

 private:
  uint32_t count() const { return commands_.size(); }

  void bind_buffers() {
    const vk::raii::Device& device = queue_.device_;
    const std::array<vk::DescriptorPoolSize, 2> sizes = {
        {{vk::DescriptorType::eUniformBuffer, count()},
         {vk::DescriptorType::eStorageBuffer, count() * kStorageBuffers}}};
    descriptors_ =
        device.createDescriptorPool({.flags = vk::DescriptorPoolCreateFlagBits::eFreeDescriptorSet,
                                     .maxSets = count(),
                                     .poolSizeCount = sizes.size(),
                                     .pPoolSizes = sizes.data()});
    const std::vector<vk::DescriptorSetLayout> layouts(count(), pipelines_.set_layout());
    sets_ = device.allocateDescriptorSets({.descriptorPool = *descriptors_,
                                           .descriptorSetCount = count(),
                                           .pSetLayouts = layouts.data()});

    for (uint32_t k = 0; k < count(); ++k) {
      std::array<vk::DescriptorBufferInfo, kBindings> buffers;
      std::array<vk::WriteDescriptorSet, kBindings> writes;
      for (uint32_t binding = 0; binding < kBindings; ++binding) {
        const Range& range = commands_[k].bindings[binding];
        buffers[binding] = vk::DescriptorBufferInfo{*range.allocation->buffer,
                                                    static_cast<vk::DeviceSize>(range.offset),
                                                    static_cast<vk::DeviceSize>(range.bytes)};
        writes[binding] = vk::WriteDescriptorSet{
            .dstSet = *sets_[k],
            .dstBinding = binding,
            .descriptorCount = 1,
            .descriptorType = sizes[binding == kParametersBinding ? 0 : 1].type,
            .pBufferInfo = &buffers[binding]};
      }
      device.updateDescriptorSets(writes, {});
    }
  }

  void dispatch_all(const vk::raii::CommandBuffer& buffer, bool timed) const {
    if (timed) {
      buffer.resetQueryPool(*timestamps_, 0, count() + 1);
      buffer.writeTimestamp(Stage::eBottomOfPipe, *timestamps_, 0);
    }
    for (uint32_t k = 0; k < count(); ++k) {
      const Command& command = commands_[k];
      if (command.follows_barrier)
        barrier(buffer, Stage::eComputeShader, Access::eShaderWrite, Stage::eComputeShader,
                Access::eShaderRead | Access::eShaderWrite);
      buffer.bindPipeline(vk::PipelineBindPoint::eCompute, pipelines_[*command.kernel]);
      buffer.bindDescriptorSets(vk::PipelineBindPoint::eCompute, pipelines_.layout(), 0, *sets_[k],
                                {});
      // Each part is whole rows of a grid. Shaders ignore the workgroups that it has too many.
      const int64_t rows = ceil_div(command.groups, kGroupsPerRow * command.parts);
      const int64_t columns = ceil_div(command.groups, rows * command.parts);
      // The validation layer finds missing barriers only around plain dispatches.
      if (command.part == 0) {
        buffer.dispatch(columns, rows, 1);
      } else {
        buffer.dispatchBase(0, command.part * rows, 0, columns, rows, 1);
      }
      if (timed) buffer.writeTimestamp(Stage::eBottomOfPipe, *timestamps_, k + 1);
    }
  }

  const Queue& queue_;
  std::vector<Command> commands_;
  const Pipelines& pipelines_;
  vk::raii::DescriptorPool descriptors_ = nullptr;
  std::vector<vk::raii::DescriptorSet> sets_;
  vk::raii::QueryPool timestamps_ = nullptr;
  vk::raii::CommandBuffer plain_ = nullptr;
  vk::raii::CommandBuffer timed_ = nullptr;
  bool was_short_ = true;
};

Queue::Queue(const vk::raii::Device& device, const PhysicalDevice& physical)
    : device_(device),
      physical_(physical),
      queue_(device.getQueue(physical.queue_family, 0)),
      pool_(device.createCommandPool({.queueFamilyIndex = physical.queue_family})),
      fence_(device.createFence({})) {}

vk::raii::CommandBuffer Queue::command_buffer(
    const std::function<void(const vk::raii::CommandBuffer&)>& fill) const {
  vk::raii::CommandBuffer commands = std::move(
      device_.allocateCommandBuffers({.commandPool = *pool_, .commandBufferCount = 1})[0]);
  commands.begin({});
  barrier(commands, kAllWork, kAllWrites, kAllWork,
          kAllWrites | Access::eShaderRead | Access::eUniformRead | Access::eTransferRead);
  fill(commands);
  barrier(commands, kAllWork, kAllWrites, Stage::eHost, Access::eHostRead | Access::eHostWrite);
  commands.end();
  return commands;
}

bool Queue::run(const vk::raii::CommandBuffer& commands, bool expects_short) const {
  device_.resetFences(*fence_);
  queue_.submit(vk::SubmitInfo{.commandBufferCount = 1, .pCommandBuffers = &*commands}, *fence_);
  const auto deadline = std::chrono::steady_clock::now() + kPollingTime;
  const auto is_early = [&] { return std::chrono::steady_clock::now() < deadline; };
  // A software driver needs the core that polling would take.
  while (expects_short && !physical_.traits.is_software && is_early()) {
    if (fence_.getStatus() == vk::Result::eSuccess) return true;
  }
  while (device_.waitForFences(*fence_, VK_TRUE, UINT64_MAX) == vk::Result::eTimeout) {
  }
  return is_early();
}

void Queue::copy(std::span<const Range> from, std::span<const Range> to) {
  const auto fill = [&](const vk::raii::CommandBuffer& commands) {
    for (size_t k = 0; k < from.size(); ++k) {
      const vk::BufferCopy region{static_cast<vk::DeviceSize>(from[k].offset),
                                  static_cast<vk::DeviceSize>(to[k].offset),
                                  static_cast<vk::DeviceSize>(from[k].bytes)};
      commands.copyBuffer(*from[k].allocation->buffer, *to[k].allocation->buffer, region);
    }
  };
  run(command_buffer(fill), true);
}

std::unique_ptr<Recording> Queue::record(std::vector<Command> commands,
                                         const Pipelines& pipelines) {
  return std::make_unique<Dispatches>(*this, std::move(commands), pipelines);
}

}  // namespace taper::vulkan
