// Which of a program's nodes to mark, once it is known where its values and its source's part.
#pragma once

#include "tools/checker/alignment.h"

namespace taper::checker {

/// The step to blame if the program's `given` should have had the value of the source's `wanted`.
///
/// A compiler may spell a layer with several nodes, of which only the last has a value to compare,
/// and that is often a mere permute. This goes back to the one that does the layer's work. For a
/// state it is the first reader, if any, and for `kNoStep` the first step that goes astray.
StepId find_culprit(const Alignment& alignment, StepId given, StepId wanted);

/// Whether the two are convolutions whose difference a batch norm folded into them could make.
bool may_be_from_batch_norm(const Alignment& alignment, StepId given, StepId wanted,
                            double tolerance);

}  // namespace taper::checker
