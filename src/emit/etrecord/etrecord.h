// An ETRecord, by which ExecuTorch's Inspector traces the events of an ETDump to source lines.
#pragma once

#include "base/atomic_file.h"
#include "formats/source_info.h"

namespace taper::etrecord {

/// Records the method `forward`, or else the first, since the Inspector takes only one. The record
/// holds no weights. The caller commits the file.
void write(const Bytes& program, const SourceInfo& sources, AtomicFile& file);

}  // namespace taper::etrecord
