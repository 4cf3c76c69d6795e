#include "runtime/state_store.h"

#include "base/check.h"
#include "base/zero_pages.h"

namespace taper {
namespace {

Tensor sparse_copy_of(const Tensor& tensor) {
  Tensor copy = lazy_zeros(tensor.dtype(), tensor.shape());
  assign_sparsely(copy, tensor);
  return copy;
}

}  // namespace

StateStore::StateStore(const std::vector<State>& states) {
  for (const auto& [name, initial_value] : states) {
    initial_.emplace(name, initial_value);
    buffers_.emplace(name, sparse_copy_of(initial_value));
  }
}

Session::State StateStore::snapshot(Engine& holder) const {
  require_intact();
  Session::State copy;
  for (const auto& [name, buffer] : buffers_) {
    holder.fetch(buffer.data());
    copy.emplace(name, sparse_copy_of(buffer));
  }
  return copy;
}

void StateStore::restore(const Session::State& state, Engine& holder) {
  for (const auto& [name, given] : state) {
    if (!buffers_.contains(name))
      fail(ErrorKind::InvalidArgument, "the program has no state called '{}'", name);
  }
  for (const auto& [name, own] : buffers_) {
    const auto given = state.find(name);
    if (given == state.end()) fail(ErrorKind::InvalidArgument, "the snapshot lacks '{}'", name);
    if (given->second.dtype() != own.dtype() || given->second.shape() != own.shape()) {
      fail(ErrorKind::InvalidArgument, "the snapshot's '{}' is {}, but {} is expected", name,
           describe(given->second), describe(own));
    }
  }
  for (auto& [name, own] : buffers_) {
    holder.forget(own.data());
    assign_sparsely(own, state.at(name));
  }
  is_lost_ = false;
}

void StateStore::require_intact() const {
  if (!is_lost_) return;
  throw Error(ErrorKind::InvalidArgument,
              "the model's state did not survive a fork: another thread was changing it, or a "
              "driver held it",
              "", "call reset or restore first");
}

}  // namespace taper
