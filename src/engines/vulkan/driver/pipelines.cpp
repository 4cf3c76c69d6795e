#include "engines/vulkan/driver/pipelines.h"

#include <xxhash.h>

#include <cstring>

#include "base/atomic_file.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "engines/vulkan/driver/policy.h"

namespace taper::vulkan {
namespace {

/// A driver never drops anything from a cache, so one that has grown this large starts anew.
constexpr int64_t kLargestCache = int64_t{128} << 20;

/// The file is a hash and then the driver's bytes, which drivers do not check for damage.
Bytes read_cache(const std::filesystem::path& path) {
  XXH64_hash_t hash = 0;
  try {
    const Bytes file = Bytes::map_file(path);
    std::memcpy(&hash, file.slice(0, sizeof hash).data(), sizeof hash);
    const Bytes data = file.slice(sizeof hash, file.size() - sizeof hash);
    return data.size() <= kLargestCache && XXH3_64bits(data.data(), data.size()) == hash ? data
                                                                                         : Bytes();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Pipelines::Pipelines(const vk::raii::Device& device, const PhysicalDevice& physical,
                     const std::filesystem::path& cache_folder)
    : device_(device), physical_(physical) {
  Bytes saved;
  if (!cache_folder.empty()) {
    cache_file_ = cache_folder / cache_name(physical.report);
    saved = read_cache(cache_file_);
  }
  try {
    cache_ = device.createPipelineCache(
        {.initialDataSize = static_cast<size_t>(saved.size()), .pInitialData = saved.data()});
    cached_bytes_ = saved.size();
  } catch (const vk::SystemError&) {
    cache_ = device.createPipelineCache({});
  }

  std::array<vk::DescriptorSetLayoutBinding, kBindings> bindings;
  for (uint32_t k = 0; k < bindings.size(); ++k) {
    bindings[k] =
        vk::DescriptorSetLayoutBinding{k,
                                       k == kParametersBinding ? vk::DescriptorType::eUniformBuffer
                                                               : vk::DescriptorType::eStorageBuffer,
                                       1, vk::ShaderStageFlagBits::eCompute};
  }
  set_layout_ = device.createDescriptorSetLayout(
      {.bindingCount = bindings.size(), .pBindings = bindings.data()});
  layout_ = device.createPipelineLayout({.setLayoutCount = 1, .pSetLayouts = &*set_layout_});
}

Pipelines::~Pipelines() {
  if (cache_file_.empty()) return;
  try {
    save_cache();
  } catch (const std::exception&) {
    return;  // The next process compiles again.
  }
}

void Pipelines::save_cache() const {
  const std::vector<uint8_t> data = cache_.getData();
  if (data.size() == cached_bytes_) return;
  std::filesystem::create_directories(cache_file_.parent_path());
  AtomicFile file(cache_file_);
  const XXH64_hash_t hash = XXH3_64bits(data.data(), data.size());
  file.write(&hash, sizeof hash);
  file.write(data.data(), std::ssize(data));
  file.commit();
}

vk::raii::Pipeline Pipelines::make(const Kernel& kernel) const {
  const Shader& shader = shaders_.at(kernel.shader);
  std::vector<vk::SpecializationMapEntry> entries;
  std::vector<int32_t> values;
  for (const auto& [name, value] : kernel.choices) {
    entries.push_back({shader.constant_ids.at(name),
                       static_cast<uint32_t>(values.size() * sizeof(int32_t)), sizeof(int32_t)});
    values.push_back(static_cast<int32_t>(value));
  }
  const vk::SpecializationInfo choices{static_cast<uint32_t>(entries.size()), entries.data(),
                                       values.size() * sizeof(int32_t), values.data()};
  vk::PipelineShaderStageCreateInfo stage{.stage = vk::ShaderStageFlagBits::eCompute,
                                          .module = *shader.module,
                                          .pName = "main",
                                          .pSpecializationInfo = &choices};
  vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups;
  if (kernel.shader == kCooperativeGemm) {
    subgroups.requiredSubgroupSize = physical_.traits.matrix_unit->subgroup_size;
    stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
    if (takes_subgroup_size(physical_.report)) stage.pNext = &subgroups;
  }
  return device_.createComputePipeline(
      cache_,
      {.flags = vk::PipelineCreateFlagBits::eDispatchBase, .stage = stage, .layout = *layout_});
}

void Pipelines::compile(std::span<const Kernel* const> kernels) {
  std::vector<std::pair<const Kernel, vk::raii::Pipeline>*> missing;
  std::map<Kernel, vk::raii::Pipeline> made;
  for (const Kernel* kernel : kernels) {
    if (!shaders_.contains(kernel->shader)) {
      const std::vector<uint32_t> code = with_float_controls(
          embedded_shader(kernel->shader), choose_float_controls(physical_.report));
      shaders_.emplace(
          kernel->shader,
          Shader{device_.createShaderModule(
                     {.codeSize = code.size() * sizeof(uint32_t), .pCode = code.data()}),
                 find_constant_ids(code)});
    }
    if (!pipelines_.contains(*kernel) && !made.contains(*kernel))
      missing.push_back(&*made.emplace(*kernel, nullptr).first);
  }
  if (missing.empty()) return;

  std::vector<std::exception_ptr> failures(missing.size());
  ThreadPool(std::min(available_cores(), static_cast<int>(missing.size())))
      .for_each(std::ssize(missing), [&](int64_t k, int /*thread*/) {
        try {
          missing[k]->second = make(missing[k]->first);
        } catch (...) {
          failures[k] = std::current_exception();
        }
      });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  pipelines_.merge(made);
}

}  // namespace taper::vulkan
