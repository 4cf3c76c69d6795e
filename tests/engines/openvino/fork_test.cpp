#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

namespace taper::test {
namespace {

TEST(OpenvinoFork, AChildGetsAnErrorWhereItWouldHang) {
  Case c;
  const Program program = program_of(c.builder.finish({matmul(c.input({9, 9}), c.input({9, 9}))}));
  const auto load_and_run = [&] {
    Session session(program, {.device = "openvino", .threads = 2});
    run(session, c.inputs);
  };
  load_and_run();

  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(error_of(load_and_run).find("was forked") == std::string::npos ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(error_of(load_and_run), "no error");
}

}  // namespace
}  // namespace taper::test
