#include "tools/bench/run/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/check.h"

namespace taper::bench {

FileLock::FileLock(const std::filesystem::path& path)
    : path_(path),
      descriptor_(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_with_errno("write", path.native());
}

FileLock::~FileLock() {
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

bool FileLock::try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0; }

void FileLock::share_with_children() const { fcntl(descriptor_, F_SETFD, 0); }

}  // namespace taper::bench
