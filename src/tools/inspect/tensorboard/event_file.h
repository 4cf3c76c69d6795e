#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/atomic_file.h"

namespace taper::inspect {

/// A TensorBoard log: TensorFlow's `Event` messages, each in a TFRecord frame.
class EventFile {
 public:
  /// `wall_time` is in seconds since 1970.
  EventFile(const std::filesystem::path& path, double wall_time);

  /// Takes a serialized `GraphDef`.
  void add_graph(const std::string& graph);
  /// Takes a serialized `RunMetadata`.
  void add_run_metadata(const std::string& tag, const std::string& metadata);
  void add_scalar(const std::string& tag, int64_t step, float value);

  void commit() { file_.commit(); }

 private:
  /// Writes an event with one field beside its time and step.
  void add_event(uint32_t field, const std::string& content, int64_t step = 0);
  void write_with_checksum(const void* data, int64_t size);

  AtomicFile file_;
  double wall_time_;
};

}  // namespace taper::inspect
