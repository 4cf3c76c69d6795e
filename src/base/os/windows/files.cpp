#include "base/os/files.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/os/windows/win32.h"
#include "base/paths.h"

namespace taper::os {
namespace {

namespace fs = std::filesystem;

/// One call counts its bytes in 32 bits, and a network drive may refuse far fewer.
constexpr size_t kLargestTransfer = size_t{16} << 20;

/// Others may read, rename and delete the file, but not write to it. Null on failure.
Handle open_file(const fs::path& path, DWORD access, DWORD disposition, DWORD flags = 0,
                 void* security_descriptor = nullptr) {
  const std::wstring name = extended_path(path);
  SECURITY_ATTRIBUTES security{sizeof(security), security_descriptor, FALSE};
  HANDLE file = CreateFileW(name.c_str(), access, FILE_SHARE_READ | FILE_SHARE_DELETE, &security,
                            disposition, flags, nullptr);
  return Handle(file != INVALID_HANDLE_VALUE ? file : nullptr);
}

/// A security descriptor with the file's access control list. Empty if the file is absent, or its
/// file system has no such lists.
std::vector<std::byte> access_list_of(const fs::path& path) {
  const std::wstring name = extended_path(path);
  DWORD size = 0;
  GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> descriptor(size);
  if (!GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), size, &size))
    descriptor.clear();
  return descriptor;
}

}  // namespace

InputFile::InputFile(const fs::path& path) : path_(path) {
  // Without this flag a folder would not open, with "access is denied" for a reason.
  Handle file = open_file(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (file == nullptr) fail_with_last_error("open", path);
  if (GetFileType(file.get()) != FILE_TYPE_DISK)
    fail(ErrorKind::Io, "cannot open {}: it is not a regular file", path_text(path));
  FILE_STANDARD_INFO status{};
  if (!GetFileInformationByHandleEx(file.get(), FileStandardInfo, &status, sizeof(status)))
    fail_with_last_error("open", path);
  if (status.Directory)
    fail(ErrorKind::Io, "cannot open {}: it is a folder, not a file", path_text(path));
  size_ = status.EndOfFile.QuadPart;
  handle_ = reinterpret_cast<intptr_t>(file.release());
}

InputFile::~InputFile() { CloseHandle(as_handle(handle_)); }

int64_t InputFile::read(std::span<std::byte> buffer) {
  size_t done = 0;
  while (done < buffer.size()) {
    DWORD count = 0;
    if (!ReadFile(as_handle(handle_), buffer.data() + done,
                  std::min(buffer.size() - done, kLargestTransfer), &count, nullptr)) {
      fail_with_last_error("read", path_);
    }
    if (count == 0) break;
    done += count;
  }
  return static_cast<int64_t>(done);
}

// The new file has the target's permissions from the start. Its owner stays this process's user,
// since giving a file away takes a privilege.
ReplacementFile::ReplacementFile(fs::path path, fs::path target)
    : path_(std::move(path)), target_(std::move(target)) {
  std::vector<std::byte> security = access_list_of(target_);
  Handle file = open_file(path_, GENERIC_WRITE, CREATE_NEW, FILE_ATTRIBUTE_NORMAL,
                          security.empty() ? nullptr : security.data());
  if (file == nullptr) fail_with_last_error("write", target_);
  handle_ = reinterpret_cast<intptr_t>(file.release());
}

ReplacementFile::~ReplacementFile() {
  if (handle_ != 0) CloseHandle(as_handle(handle_));
  if (!path_.empty()) DeleteFileW(extended_path(path_).c_str());
}

void ReplacementFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    DWORD count = 0;
    if (!WriteFile(as_handle(handle_), bytes.data(), std::min(bytes.size(), kLargestTransfer),
                   &count, nullptr)) {
      fail_with_last_error("write", target_);
    }
    bytes = bytes.subspan(count);
  }
}

void ReplacementFile::close() {
  if (handle_ != 0 && !CloseHandle(as_handle(std::exchange(handle_, 0))))
    fail_with_last_error("write", target_);
}

// The cache manager's lazy writer does this unasked.
void ReplacementFile::start_write_back(int64_t /*offset*/, int64_t /*size*/) const {}

void ReplacementFile::sync() const {
  const Handle reopened = handle_ == 0 ? open_file(path_, GENERIC_WRITE, OPEN_EXISTING) : nullptr;
  HANDLE file = handle_ == 0 ? reopened.get() : as_handle(handle_);
  if (file == nullptr || !FlushFileBuffers(file)) fail_with_last_error("write", target_);
}

void ReplacementFile::rename() {
  const std::wstring from = extended_path(path_);
  const std::wstring to = extended_path(target_);
  if (!MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
    fail_with_last_error("write", target_);
  path_.clear();
}

// `rename` has written the new name through to the disk.
void sync_folder(const fs::path& /*folder*/) {}

}  // namespace taper::os
