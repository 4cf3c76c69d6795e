#include "tools/inspect/tensorboard/event_file.h"

#include <isa-l/crc.h>

#include <bit>
#include <climits>
#include <protozero/pbf_writer.hpp>

#include "base/check.h"
#include "tools/inspect/tensorboard/fields.h"

namespace taper::inspect {

using protozero::pbf_writer;

EventFile::EventFile(const std::filesystem::path& path, double wall_time)
    : file_(path), wall_time_(wall_time) {
  add_event(tf::event::kFileVersion, "brain.Event:2");
}

void EventFile::add_graph(const std::string& graph) { add_event(tf::event::kGraphDef, graph); }

void EventFile::add_run_metadata(const std::string& tag, const std::string& metadata) {
  std::string bytes;
  pbf_writer tagged(bytes);
  tagged.add_string(tf::tagged_run_metadata::kTag, tag);
  tagged.add_bytes(tf::tagged_run_metadata::kRunMetadata, metadata);
  add_event(tf::event::kTaggedRunMetadata, bytes);
}

void EventFile::add_scalar(const std::string& tag, int64_t step, float value) {
  std::string bytes;
  pbf_writer summary(bytes);
  pbf_writer scalar(summary, tf::summary::kValue);
  scalar.add_string(tf::summary_value::kTag, tag);
  scalar.add_float(tf::summary_value::kSimpleValue, value);
  scalar.commit();
  add_event(tf::event::kSummary, bytes, step);
}

void EventFile::add_event(uint32_t field, const std::string& content, int64_t step) {
  std::string bytes;
  pbf_writer event(bytes);
  event.add_double(tf::event::kWallTime, wall_time_);
  event.add_int64(tf::event::kStep, step);
  event.add_bytes(field, content);
  const uint64_t length = bytes.size();
  if (length > INT_MAX) unsupported("the graph takes more than TensorBoard's limit of 2 GiB");
  write_with_checksum(&length, sizeof length);
  write_with_checksum(bytes.data(), std::ssize(bytes));
}

void EventFile::write_with_checksum(const void* data, int64_t size) {
  static_assert(std::endian::native == std::endian::little);
  auto* const bytes = static_cast<unsigned char*>(const_cast<void*>(data));
  const uint32_t crc32c = ~crc32_iscsi(bytes, static_cast<int>(size), ~0U);
  const uint32_t masked = std::rotr(crc32c, 15) + 0xa282ead8;
  file_.write(data, size);
  file_.write(&masked, sizeof masked);
}

}  // namespace taper::inspect
