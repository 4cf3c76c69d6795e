#include "emit/delegates/vulkan/memory_objects.h"

#include <algorithm>
#include <map>

#include "base/layout.h"
#include "plan/memory_plan.h"

namespace taper::emit::vulkan {
namespace {

/// ExecuTorch uploads all inputs before the first call, and downloads all outputs after the last.
std::map<vk::ValueId, Lifetime> find_lifetimes(const vk::Payload& payload) {
  std::map<vk::ValueId, Lifetime> lifetimes;
  const auto touch = [&](vk::ValueId id, int64_t now) {
    const auto* tensor = std::get_if<vk::TensorValue>(&payload.values[id]);
    if (tensor == nullptr || tensor->constant >= 0) return;
    const int64_t bytes = product(tensor->sizes) * element_size(tensor->dtype);
    lifetimes.try_emplace(id, Lifetime{bytes, now, now}).first->second.last = now;
  };
  int64_t now = 0;
  for (const vk::ValueId id : payload.inputs) touch(id, now);
  for (const vk::Call& call : payload.calls) {
    ++now;
    for (const vk::ValueId id : call.arguments) {
      const auto* list = std::get_if<vk::ValueList>(&payload.values[id]);
      for (const vk::ValueId item : list != nullptr ? list->items : Dims{id}) touch(item, now);
    }
  }
  for (const vk::ValueId id : payload.outputs) touch(id, now + 1);
  for (const vk::Call& call : payload.calls) {
    if (call.op == vk::kPrepack) lifetimes.erase(call.arguments[1]);
  }
  return lifetimes;
}

/// A memory object is as large as its first user. Buffers and textures may need different kinds of
/// memory.
struct MemoryObject {
  vk::Storage storage;
  std::map<int64_t, int64_t> users;  ///< From last use to first. None overlap.

  bool is_free_during(const Lifetime& lifetime) const {
    const auto next = users.lower_bound(lifetime.first);
    return next == users.end() || lifetime.last < next->second;
  }
};

}  // namespace

void assign_memory_objects(vk::Payload& payload) {
  const std::map<vk::ValueId, Lifetime> lifetimes = find_lifetimes(payload);
  std::vector<std::pair<vk::ValueId, Lifetime>> largest_first(lifetimes.begin(), lifetimes.end());
  std::ranges::stable_sort(largest_first, std::greater(),
                           [](const auto& entry) { return entry.second.bytes; });
  std::vector<MemoryObject> objects;
  for (const auto& entry : largest_first) {
    auto& tensor = std::get<vk::TensorValue>(payload.values[entry.first]);
    auto object = std::ranges::find_if(objects, [&](const MemoryObject& each) {
      return each.storage == tensor.storage && each.is_free_during(entry.second);
    });
    if (object == objects.end()) object = objects.insert(object, {tensor.storage, {}});
    object->users.emplace(entry.second.last, entry.second.first);
    tensor.memory_object = object - objects.begin();
  }
}

}  // namespace taper::emit::vulkan
