// The runtime for C, and for any language that can call C. runtime.h describes the same objects.
#pragma once

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size)
#include <stddef.h>
#include <stdint.h>

#include "taper/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/// After any status but `TAPER_OK`, `taper_last_error` says what was wrong.
typedef enum taper_status {
  TAPER_OK,
  TAPER_INVALID_FILE,
  TAPER_UNSUPPORTED,
  TAPER_INVALID_ARGUMENT,
  TAPER_IO,
  TAPER_DEVICE,
  TAPER_CANCELLED,
  TAPER_OUT_OF_MEMORY
} taper_status;

typedef enum taper_dtype {
  TAPER_BOOL,
  TAPER_UINT8,
  TAPER_INT8,
  TAPER_INT16,
  TAPER_INT32,
  TAPER_INT64,
  TAPER_FLOAT16,
  TAPER_BFLOAT16,
  TAPER_FLOAT32,
  TAPER_FLOAT64,
  TAPER_COMPLEX64,
  TAPER_COMPLEX128,
  TAPER_UINT16,
  TAPER_UINT32,
  TAPER_FLOAT8_E4M3FN,
  TAPER_FLOAT8_E5M2,
  TAPER_FLOAT8_E4M3FNUZ,
  TAPER_FLOAT8_E5M2FNUZ
} taper_dtype;

typedef struct taper_tensor {
  int32_t dtype;  ///< A `taper_dtype`.
  size_t rank;
  const int64_t* shape;
  const int64_t* strides;  ///< In elements. NULL if it is contiguous, as every output is.
  const void* data;
} taper_tensor;

typedef struct taper_tensor_info {
  const char* name;
  int32_t dtype;  ///< A `taper_dtype`.
  size_t rank;
  const int64_t* shape;  ///< The largest size of each dimension, or INT64_MAX.
} taper_tensor_info;

typedef struct taper_method_info {
  const char* name;
  size_t input_count;
  const taper_tensor_info* inputs;
  size_t output_count;
  const taper_tensor_info* outputs;
} taper_method_info;

/// What `taper_tensor_info` leaves unsaid about an input.
typedef struct taper_input_details {
  uint32_t dynamic_dimensions;  ///< Bit k is set if dimension k can have more than one size.
  /// For a Python number that export baked into the graph: the only value that a call may pass, of
  /// the input's dtype. Otherwise NULL.
  const void* baked_value;
} taper_input_details;

/// Zero or NULL in any field gives its default.
typedef struct taper_load_options {
  size_t weight_file_count;
  const char* const* weight_files;  ///< The `.ptd` files with the program's external weights.
  int32_t ignore_checksums;
} taper_load_options;

/// Zero or NULL in any field gives its default.
typedef struct taper_session_options {
  const char* method;
  const char* device;
  int32_t threads;
  int32_t use_fp16;
  int64_t loop_limit;
} taper_session_options;

/// A file's contents, in your memory.
typedef struct taper_memory_file {
  const void* data;
  size_t size;
} taper_memory_file;

/// Your memory for one output, aligned to its elements. With NULL data, the session provides it.
typedef struct taper_buffer {
  void* data;
  size_t size;  ///< In bytes.
} taper_buffer;

typedef enum taper_argument_kind {
  TAPER_NONE,
  TAPER_BOOLEAN,
  TAPER_INTEGER,
  TAPER_REAL,
  TAPER_TEXT,
  TAPER_INTEGERS,
  TAPER_REALS,
  TAPER_TENSOR,
  TAPER_TENSORS
} taper_argument_kind;

/// An argument of a custom operator. Its kind says which field has its value.
typedef struct taper_argument {
  int32_t kind;     ///< A `taper_argument_kind`.
  int64_t integer;  ///< Also a boolean.
  double real;
  size_t count;  ///< Of the bytes of text, or of the items of a list. A tensor is a list of one.
  const char* text;
  const int64_t* integers;
  const double* reals;
  const taper_tensor* tensors;
} taper_argument;

/// A contiguous tensor that a custom operator must fill.
typedef struct taper_result {
  int32_t dtype;  ///< A `taper_dtype`.
  size_t rank;
  const int64_t* shape;
  void* data;
} taper_result;

/// A custom operator's kernel. It returns NULL, or a message with which the run then fails.
typedef const char* (*taper_kernel)(void* context, const taper_argument* arguments,
                                    size_t argument_count, const taper_result* results,
                                    size_t result_count);

/// One of the buffers that a model mutates.
typedef struct taper_state {
  const char* name;
  taper_tensor tensor;
} taper_state;

/// Zero or NULL in any field gives its default, which is to take the likeliest token until an end
/// token or a full context. generate.h describes the rules.
typedef struct taper_generate_options {
  float repeat_penalty;
  float temperature;
  float top_p;
  float min_p;
  int64_t top_k;
  const uint64_t* seed;
  const int64_t* max_tokens;
  const int64_t* end_tokens;  ///< Unless it is NULL, these replace the program's, even if none.
  size_t end_token_count;
  /// May change the logits before each token is drawn. Minus infinity rules a token out.
  void (*constrain)(void* context, float* logits, size_t count);
  void* context;
} taper_generate_options;

/// Why an answer ended.
typedef enum taper_finish {
  TAPER_UNFINISHED,
  TAPER_FINISH_END,
  TAPER_FINISH_STOP,
  TAPER_FINISH_MAX_TOKENS,
  TAPER_FINISH_CONTEXT_FULL,
  TAPER_FINISH_CANCELLED
} taper_finish;

typedef struct taper_generator_info {
  int64_t context_length;  ///< The most tokens that the model can attend to.
  int64_t sample_rate;     ///< In Hz, or 0 if the program takes no audio.
  const int64_t* end_tokens;
  size_t end_token_count;
  int32_t has_encoder;
} taper_generator_info;

typedef struct taper_program taper_program;
typedef struct taper_session taper_session;
typedef struct taper_snapshot taper_snapshot;
typedef struct taper_generator taper_generator;

TAPER_API const char* taper_version(void);
/// The text of this thread's latest failure. It lasts until the next.
TAPER_API const char* taper_last_error(void);
TAPER_API taper_status taper_set_memory_limit(int64_t bytes);

/// `options` may be NULL.
TAPER_API taper_status taper_program_load(const char* path, const taper_load_options* options,
                                          taper_program** program);
/// The memory is not copied, so it must stay as it is until the program and its sessions are freed.
TAPER_API taper_status taper_program_load_from_memory(taper_memory_file file,
                                                      const taper_memory_file* weights,
                                                      size_t weight_count, int32_t ignore_checksums,
                                                      taper_program** program);
/// Gives the sessions that are created afterwards a kernel for an operator such as "mylib::clip".
/// No other thread may use the program meanwhile.
TAPER_API taper_status taper_program_set_operator(taper_program* program, const char* name,
                                                  taper_kernel kernel, void* context);
/// Its sessions may outlive it. Takes NULL too.
TAPER_API void taper_program_free(taper_program* program);
/// The descriptions last as long as the program.
TAPER_API taper_status taper_program_methods(const taper_program* program,
                                             const taper_method_info** methods, size_t* count);
/// Of an input of a method, or with NULL of "forward" or the only method.
TAPER_API taper_status taper_program_input(const taper_program* program, const char* method,
                                           size_t input, taper_input_details* details);
/// A file that was stored in the program, and lasts as long. Its data is NULL if there is none.
TAPER_API taper_status taper_program_file(const taper_program* program, const char* name,
                                          taper_memory_file* file);

/// `options` may be NULL. Threads that share a session take turns.
TAPER_API taper_status taper_session_create(const taper_program* program,
                                            const taper_session_options* options,
                                            taper_session** session);
/// Another session like this one, in the initial state, that shares its worker threads.
TAPER_API taper_status taper_session_spawn(const taper_session* session, taper_session** spawned);
/// Takes NULL too.
TAPER_API void taper_session_free(taper_session* session);
/// Runs a method, or with NULL the one that the options chose. The outputs belong to the session.
/// They last until the same thread's next run on it ends, and may be that run's inputs. Once the
/// thread has ended, any run may replace them.
TAPER_API taper_status taper_session_run(taper_session* session, const char* method,
                                         const taper_tensor* inputs, size_t input_count,
                                         const taper_tensor** outputs, size_t* output_count);
/// The same, with the first outputs' elements written to your buffers. It fails if one is too
/// small.
TAPER_API taper_status taper_session_run_into(taper_session* session, const char* method,
                                              const taper_tensor* inputs, size_t input_count,
                                              const taper_buffer* buffers, size_t buffer_count,
                                              const taper_tensor** outputs, size_t* output_count);
/// Gives the state its initial values again.
TAPER_API taper_status taper_session_reset(taper_session* session);
/// Copies the state. `states` lists its buffers, and lasts until the snapshot is freed.
TAPER_API taper_status taper_session_snapshot(const taper_session* session,
                                              taper_snapshot** snapshot, const taper_state** states,
                                              size_t* count);
/// Takes NULL too.
TAPER_API void taper_snapshot_free(taper_snapshot* snapshot);
/// Takes every buffer of the state, from a snapshot or your memory. A failure changes nothing.
TAPER_API taper_status taper_session_restore(taper_session* session, const taper_state* states,
                                             size_t count);
/// Makes the model's random numbers from here on follow from the seed.
TAPER_API taper_status taper_session_seed(taper_session* session, uint64_t seed);
/// From any thread: makes the run in progress, if there is one, return `TAPER_CANCELLED`.
TAPER_API void taper_session_cancel(taper_session* session);

/// Generates tokens with a language model, in a state of its own, on the session's device and
/// worker threads. It may outlive the session, and is for one thread at a time.
TAPER_API taper_status taper_generator_create(const taper_session* session,
                                              taper_generator** generator);
/// Takes NULL too.
TAPER_API void taper_generator_free(taper_generator* generator);
/// The end tokens last as long as the generator.
TAPER_API taper_status taper_generator_describe(const taper_generator* generator,
                                                taper_generator_info* info);
/// Begins an answer, and drops any that is under way. The prompt is tokens as int64[T], or audio as
/// float32[N]. `options` may be NULL.
TAPER_API taper_status taper_generator_start(taper_generator* generator, const taper_tensor* prompt,
                                             const taper_generate_options* options);
/// Gives the next token, which may be an end token, or -1 once the answer has ended.
TAPER_API taper_status taper_generator_next(taper_generator* generator, int64_t* token);
TAPER_API taper_finish taper_generator_finish(const taper_generator* generator);
/// From any thread: ends the answer before its next kernel.
TAPER_API void taper_generator_cancel(taper_generator* generator);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)
