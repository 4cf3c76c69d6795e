// Prints what a program makes of a float32[2, 3]: run PROGRAM
#include <stdio.h>
#include <taper/c_api.h>

int main(int argc, char** argv) {
  const int64_t shape[] = {2, 3};
  const float values[] = {1, 2, 3, 4, 5, 6};
  const taper_tensor input = {TAPER_FLOAT32, 2, shape, NULL, values};
  taper_program* program = NULL;
  taper_session* session = NULL;
  const taper_tensor* outputs = NULL;
  size_t count = 0;

  taper_status status = taper_program_load(argv[argc - 1], NULL, &program);
  if (status == TAPER_OK) status = taper_session_create(program, NULL, &session);
  if (status == TAPER_OK) status = taper_session_run(session, NULL, &input, 1, &outputs, &count);
  if (status == TAPER_OK) {
    for (int k = 0; k < 6; ++k) printf("%g ", ((const float*)outputs[0].data)[k]);
  } else {
    printf("error: %s", taper_last_error());
  }
  taper_session_free(session);
  taper_program_free(program);
  return status == TAPER_OK ? 0 : 1;
}
