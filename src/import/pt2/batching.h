#pragma once

#include "graph/ops.h"

namespace taper::pt2 {

/// Adds what a function of one example does to a batch of them. `batches` has a value for each of
/// its parameters. Those and the results have a leading axis of `count` examples. With
/// `draws_apart`, each example has random numbers of its own.
Values inline_batched(Builder& builder, const Builder::Traced& function, const Values& batches,
                      const Size& count, bool draws_apart);

}  // namespace taper::pt2
