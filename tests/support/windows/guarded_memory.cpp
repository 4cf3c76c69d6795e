#include "base/integers.h"
#include "base/os/pages.h"
#include "base/os/windows/win32.h"
#include "support/support.h"

namespace taper::test {

std::shared_ptr<std::byte> guarded_memory(int64_t bytes) {
  const int64_t usable = round_up(bytes, os::page_size());
  auto pages = os::map_zeros(usable + os::page_size(), os::PageKind::Huge);
  VirtualFree(pages.get() + usable, os::page_size(), MEM_DECOMMIT);
  std::byte* const start = pages.get() + usable - bytes;
  return {std::move(pages), start};
}

}  // namespace taper::test
