// Temporary folders. Python's own are removed while threads and exit handlers may still use them,
// and with a warning.
#include <set>

#include "bindings.h"

namespace taper::python {
namespace {

/// Removes a folder when it is destroyed, or else once Python has ended. The GIL guards it.
class FolderOwner {
 public:
  explicit FolderOwner(std::filesystem::path path) : path_(std::move(path)) { living.insert(this); }
  FolderOwner(const FolderOwner&) = delete;
  FolderOwner& operator=(const FolderOwner&) = delete;
  ~FolderOwner() {
    living.erase(this);
    remove();
  }

  static void remove_all() {
    for (const FolderOwner* owner : living) owner->remove();
  }

 private:
  void remove() const {
    std::error_code ignored;
    // A forked process shares the folder.
    if (getpid() == process_) std::filesystem::remove_all(path_, ignored);
  }

  static inline std::set<const FolderOwner*> living;
  std::filesystem::path path_;
  pid_t process_ = getpid();
};

}  // namespace

void define_folders(nb::module_& module) {
  nb::class_<FolderOwner>(module, "FolderOwner").def(nb::init<std::filesystem::path>());
  Py_AtExit(FolderOwner::remove_all);
}

}  // namespace taper::python
