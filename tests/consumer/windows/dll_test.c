// Uses the DLL as an application would, with files in the current folder: dll_test TOTAL.pte
// That program adds a float32[2, 3] to a total, and returns the total.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <taper/c_api.h>
#include <wchar.h>
#include <windows.h>

#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))

static void give_up(const char* condition, int line) {
  printf("line %d: %s is false; the last error is: %s\n", line, condition, taper_last_error());
  exit(1);
}

/// Large enough to be mapped. The program does not mind the zeros after it.
static char contents[2 << 20];

static void write_program(const wchar_t* path) {
  FILE* file = _wfopen(path, L"wb");
  CHECK(file != NULL && fwrite(contents, sizeof(contents), 1, file) == 1 && fclose(file) == 0);
}

static taper_session* open_session(const char* path) {
  const taper_session_options options = {.threads = 3};
  taper_program* program = NULL;
  taper_session* session = NULL;
  CHECK(taper_program_load(path, NULL, &program) == TAPER_OK);
  CHECK(taper_session_create(program, &options, &session) == TAPER_OK);
  taper_program_free(program);
  return session;
}

/// The last element of the total, which grows by 6.
static float add(taper_session* session) {
  const int64_t shape[] = {2, 3};
  const float values[] = {1, 2, 3, 4, 5, 6};
  const taper_tensor input = {TAPER_FLOAT32, 2, shape, NULL, values};
  const taper_tensor* outputs = NULL;
  size_t count = 0;
  CHECK(taper_session_run(session, NULL, &input, 1, &outputs, &count) == TAPER_OK && count == 1);
  return ((const float*)outputs[0].data)[5];
}

static void check_runs(const char* path) {
  taper_session* session = open_session(path);
  CHECK(add(session) == 6);
  CHECK(add(session) == 12);
  taper_session_free(session);
}

static void check_fails(const char* path, const char* weights, taper_status status,
                        const char* text) {
  const taper_load_options options = {.weight_file_count = weights != NULL,
                                      .weight_files = &weights};
  taper_program* program = NULL;
  CHECK(taper_program_load(path, &options, &program) == status);
  CHECK(strstr(taper_last_error(), text) != NULL);
}

static void test_names(void) {
  CreateDirectoryW(L"données", NULL);
  write_program(L"données\\模型😀.pte");
  check_runs("données\\模型😀.pte");
  check_runs("./données/../données/模型😀.pte");
  check_fails("données/没有.pte", NULL, TAPER_IO, "cannot open données/没有.pte: ");
  check_fails("donn\xe9\x65s", NULL, TAPER_INVALID_ARGUMENT, "is not UTF-8");
  // Only a file that was found and read can be of the wrong kind.
  write_program(L"données\\重み.ptd");
  check_fails("données/模型😀.pte", "données/重み.ptd", TAPER_INVALID_FILE, "données/重み.ptd: ");
}

static void test_long_path(void) {
  wchar_t wide[2048] = L"\\\\?\\";
  char path[2048];
  GetCurrentDirectoryW(1024, wide + 4);
  for (int depth = 0; depth < 10; ++depth) {
    wcscat_s(wide, 2048, L"\\un dossier dont le nom est très long");
    CreateDirectoryW(wide, NULL);
  }
  wcscat_s(wide, 2048, L"\\model.pte");
  write_program(wide);
  CHECK(WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof(path), NULL, NULL) > MAX_PATH);
  check_runs(path);
  check_runs(path + 4);
}

static DWORD WINAPI add_once(void* session) { return add(session) > 0; }

static int count_heap_blocks(HANDLE heap) {
  PROCESS_HEAP_ENTRY entry = {0};
  int count = 0;
  HeapLock(heap);
  while (HeapWalk(heap, &entry)) count += (entry.wFlags & PROCESS_HEAP_ENTRY_BUSY) != 0;
  HeapUnlock(heap);
  return count;
}

/// A server may start a thread for each request.
static void test_ended_threads_leave_little(taper_session* session) {
  // The DLL and this program both allocate from msvcrt's heap.
  HANDLE heap = (HANDLE)_get_heap_handle();  // NOLINT(performance-no-int-to-ptr)
  const int before = count_heap_blocks(heap);
  for (int k = 0; k < 300; ++k) {
    HANDLE thread = CreateThread(NULL, 0, add_once, session, 0, NULL);
    CHECK(WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0 && CloseHandle(thread));
  }
  CHECK(count_heap_blocks(heap) - before < 300);
}

static DWORD WINAPI use_on_own_thread(void* session) {
  CHECK(strcmp(taper_last_error(), "") == 0);
  check_fails("another thread's.pte", NULL, TAPER_IO, "another thread's.pte");
  CHECK(add(session) > 0);
  return 0;
}

/// These threads are not the DLL's, and end with their own last error still set.
static void test_threads(taper_session* session) {
  HANDLE threads[16];
  check_fails("mine.pte", NULL, TAPER_IO, "mine.pte");
  for (int k = 0; k < 16; ++k)
    threads[k] = CreateThread(NULL, 0, use_on_own_thread, session, 0, NULL);
  CHECK(WaitForMultipleObjects(16, threads, TRUE, INFINITE) == WAIT_OBJECT_0);
  CHECK(add(session) == 17 * 6);
  CHECK(strstr(taper_last_error(), "mine.pte") != NULL);
}

/// A copy is loaded at run time, as by C# or ctypes.
static void test_stays_loaded(void) {
  CHECK(CopyFileW(L"taper_runtime.dll", L"copié.dll", FALSE));
  HMODULE copy = LoadLibraryW(L"copié.dll");
  CHECK(copy != NULL && GetProcAddress(copy, "taper_session_run") != NULL);
  CHECK(FreeLibrary(copy) && GetModuleHandleW(L"copié.dll") == copy);
}

int main(int argc, char** argv) {
  FILE* file = fopen(argv[argc - 1], "rb");
  CHECK(file != NULL && fread(contents, 1, sizeof(contents), file) > 0 && fclose(file) == 0);
  test_names();
  test_long_path();
  test_stays_loaded();
  // The process ends with this session's workers still there.
  taper_session* session = open_session("données/模型😀.pte");
  test_threads(session);
  test_ended_threads_leave_little(session);
  printf("the DLL of taper %s passed\n", taper_version());
  return 0;
}
