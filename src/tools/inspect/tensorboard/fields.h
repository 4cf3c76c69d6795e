// The numbers of the fields that we write, by message of TensorFlow's protocol buffers.
#pragma once

#include <cstdint>

namespace taper::inspect::tf {

namespace event {
inline constexpr uint32_t kWallTime = 1, kStep = 2, kFileVersion = 3, kGraphDef = 4, kSummary = 5,
                          kTaggedRunMetadata = 8;
}
namespace summary {
inline constexpr uint32_t kValue = 1;
}
namespace summary_value {
inline constexpr uint32_t kTag = 1, kSimpleValue = 2;
}

namespace graph_def {
inline constexpr uint32_t kNode = 1;
}
namespace node_def {
inline constexpr uint32_t kName = 1, kOp = 2, kInput = 3, kDevice = 4, kAttr = 5;
}
namespace map_entry {
inline constexpr uint32_t kKey = 1, kValue = 2;
}
namespace attr_value {
inline constexpr uint32_t kList = 1, kString = 2;
}
namespace list_value {
inline constexpr uint32_t kShape = 7;
}
namespace tensor_shape {
inline constexpr uint32_t kDim = 2;
}
namespace dim {
inline constexpr uint32_t kSize = 1;
}

namespace tagged_run_metadata {
inline constexpr uint32_t kTag = 1, kRunMetadata = 2;
}
namespace run_metadata {
inline constexpr uint32_t kStepStats = 1;
}
namespace step_stats {
inline constexpr uint32_t kDevStats = 1;
}
namespace device_step_stats {
inline constexpr uint32_t kDevice = 1, kNodeStats = 2;
}
namespace node_exec_stats {
inline constexpr uint32_t kNodeName = 1, kAllStartMicros = 2, kAllEndRelMicros = 5, kMemory = 6,
                          kAllEndRelNanos = 16;
}
namespace allocator_memory_used {
inline constexpr uint32_t kTotalBytes = 2;
}

}  // namespace taper::inspect::tf
