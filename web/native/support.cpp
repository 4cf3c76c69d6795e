// What the package needs of C++, beside the C API.
#include "base/elements.h"
#include "taper/c_api.h"

// The TypeScript reads and writes these as lists of 32-bit words.
static_assert(sizeof(taper_tensor) == 5 * 4);
static_assert(sizeof(taper_tensor_info) == 4 * 4);
static_assert(sizeof(taper_method_info) == 5 * 4);
static_assert(sizeof(taper_input_details) == 2 * 4);
static_assert(sizeof(taper_memory_file) == 2 * 4);
static_assert(sizeof(taper_session_options) == 6 * 4);
static_assert(sizeof(taper_state) == 6 * 4);
static_assert(sizeof(taper_generate_options) == 12 * 4);
static_assert(sizeof(taper_generator_info) == 8 * 4);

extern "C" {

/// In library.js.
void taper_web_constrain(void* context, float* logits, size_t count);

/// JavaScript cannot take the address of one of its own functions.
decltype(&taper_web_constrain) taper_web_constraint() { return taper_web_constrain; }

void taper_web_narrow(const float* from, size_t count, int dtype, void* to) {
  taper::store_elements<float>({from, count}, static_cast<taper::DType>(dtype), to, 0);
}

void taper_web_widen(const void* from, size_t count, int dtype, float* to) {
  taper::load_elements<float>(static_cast<taper::DType>(dtype), from, 0, 1, {to, count});
}
}
