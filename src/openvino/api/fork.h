// OpenVINO keeps its threads for later models, even after the last is freed. A forked child has
// none of them, and would wait for them forever.
#pragma once

namespace taper::openvino {

/// Whether this process was forked from one that had called `claim_threads`.
bool lost_threads();

/// Call this before anything that starts or needs OpenVINO's threads. Throws if a fork lost them.
void claim_threads();

}  // namespace taper::openvino
