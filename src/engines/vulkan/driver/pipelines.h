#pragma once

#include <filesystem>
#include <map>
#include <span>

#include "engines/vulkan/driver/instance.h"
#include "engines/vulkan/kernel.h"

namespace taper::vulkan {

/// A device's pipelines, which all have one layout. What the driver compiled is kept in a file.
class Pipelines {
 public:
  /// A cache that is damaged or rejected, or that cannot be read or written, only costs time.
  Pipelines(const vk::raii::Device& device, const PhysicalDevice& physical,
            const std::filesystem::path& cache_folder);
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines();

  void compile(std::span<const Kernel* const> kernels);
  vk::Pipeline operator[](const Kernel& kernel) const { return *pipelines_.at(kernel); }
  vk::DescriptorSetLayout set_layout() const { return *set_layout_; }
  vk::PipelineLayout layout() const { return *layout_; }

 private:
  struct Shader {
    vk::raii::ShaderModule module;
    std::map<std::string, uint32_t> constant_ids;
  };

  vk::raii::Pipeline make(const Kernel& kernel) const;
  void save_cache() const;

  const vk::raii::Device& device_;
  const PhysicalDevice& physical_;
  std::filesystem::path cache_file_;
  size_t cached_bytes_ = 0;
  vk::raii::PipelineCache cache_ = nullptr;
  vk::raii::DescriptorSetLayout set_layout_ = nullptr;
  vk::raii::PipelineLayout layout_ = nullptr;
  std::map<std::string, Shader> shaders_;
  std::map<Kernel, vk::raii::Pipeline> pipelines_;
};

}  // namespace taper::vulkan
