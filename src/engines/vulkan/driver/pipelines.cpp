#include "engines/vulkan/driver/pipelines.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <cstring>

#include "base/atomic_file.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "engines/vulkan/shaders/interface.h"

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

/// The numbers of a shader's specialization constants, by their names in the source.
std::map<std::string, uint32_t> find_constant_ids(std::span<const uint32_t> code) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kOpName = 5;
  constexpr uint32_t kOpDecorate = 71;
  constexpr uint32_t kSpecId = 1;
  std::map<uint32_t, const char*> names;
  std::map<std::string, uint32_t> ids;
  for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16) {
    const uint32_t op = code[at] & 0xFFFF;
    if (op == kOpName) names[code[at + 1]] = reinterpret_cast<const char*>(&code[at + 2]);
    if (op == kOpDecorate && code[at + 2] == kSpecId && names.contains(code[at + 1]))
      ids[names[code[at + 1]]] = code[at + 3];
  }
  return ids;
}

}  // namespace

Pipelines::Pipelines(const vk::raii::Device& device, const PhysicalDevice& physical,
                     const std::filesystem::path& cache_folder)
    : device_(device), physical_(physical) {
  Bytes saved;
  if (!cache_folder.empty()) {
    const vk::PhysicalDeviceProperties properties = physical.handle.getProperties();
    cache_file_ = cache_folder / fmt::format("vulkan-{:04x}-{:04x}-{:02x}.cache",
                                             properties.vendorID, properties.deviceID,
                                             fmt::join(properties.pipelineCacheUUID, ""));
    saved = read_cache(cache_file_);
  }
  cached_bytes_ = saved.size();
  cache_ =
      device.createPipelineCache({.initialDataSize = cached_bytes_, .pInitialData = saved.data()});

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
    if (physical_.takes_subgroup_size) stage.pNext = &subgroups;
  }
  return device_.createComputePipeline(cache_, {.stage = stage, .layout = *layout_});
}

void Pipelines::compile(std::span<const Kernel* const> kernels) {
  std::vector<std::pair<const Kernel, vk::raii::Pipeline>*> missing;
  std::map<Kernel, vk::raii::Pipeline> made;
  for (const Kernel* kernel : kernels) {
    if (!shaders_.contains(kernel->shader)) {
      const std::span<const uint32_t> code = embedded_shader(kernel->shader);
      shaders_.emplace(
          kernel->shader,
          Shader{device_.createShaderModule({.codeSize = code.size_bytes(), .pCode = code.data()}),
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
