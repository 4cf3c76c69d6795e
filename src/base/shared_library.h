#pragma once

#include <string>

namespace taper {

/// A library that is opened when it is first needed, so that other work does not pay to load it.
/// It stays open until the process ends, since it may have left threads or exit handlers behind.
///
///   const SharedLibrary zlib("libz.so.1", "install zlib");
///   const decltype(&crc32) checksum = zlib.function("crc32");
class SharedLibrary {
 public:
  /// Converts to the function pointer that it is assigned to.
  struct Function {
    void* address;

    template <typename Signature>
    operator Signature*() const {  // NOLINT(google-explicit-constructor)
      return reinterpret_cast<Signature*>(address);
    }
  };

  /// `help` says how to get the library, for the error if it is absent or lacks a function.
  SharedLibrary(const char* file_name, std::string help);

  Function function(const char* name) const;

 private:
  void* require_found(void* result) const;

  std::string help_;
  void* handle_;
};

}  // namespace taper
