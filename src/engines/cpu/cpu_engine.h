#pragma once

#include <memory>
#include <string_view>

#include "base/thread_pool.h"
#include "engines/cpu/weight_store.h"
#include "engines/engine.h"
#include "taper/runtime.h"

namespace taper {

/// Runs float32, integer and bool graphs on SIMD kernels. `activation_bits` is as in
/// `Quantization`.
std::unique_ptr<Engine> make_cpu_engine(std::shared_ptr<ThreadPool> pool,
                                        std::shared_ptr<cpu::WeightStore> weights,
                                        Precision precision, int64_t activation_bits);
/// With threads and packed weights of its own.
std::unique_ptr<Engine> make_cpu_engine(int threads, Precision precision = Precision::Float32,
                                        int64_t activation_bits = 32);

/// The instruction set whose kernels this machine runs, such as "AVX2".
std::string_view cpu_instruction_set();

}  // namespace taper
