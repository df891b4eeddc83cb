#include "workers/cache/remover.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "workers/cache/blocked_stop_signals.h"

namespace flowshift {
namespace {

[[noreturn]] void remove_at_end_of(int pipe, const char* directory) {
  prctl(PR_SET_NAME, "flowshift-rmdir");
  // Whoever reads the worker's output must see it end with the worker.
  dup2(pipe, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  for (char ignored = 0; read(STDIN_FILENO, &ignored, 1) > 0;) {
  }
  _exit(rmdir(directory) == 0 ? 0 : 1);
}

}  // namespace

Remover::Remover(const std::filesystem::path& directory) {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
  const FileDescriptor watched(ends[0]);
  pipe_end_.emplace(ends[1]);
  // A terminal or a service manager signals the worker and its child together.
  const BlockedStopSignals blocked;
  child_ = checked(fork(), "cannot start a process");
  if (child_ == 0) remove_at_end_of(watched.get(), directory.c_str());
}

Remover::~Remover() {
  pipe_end_.reset();
  waitpid(child_, nullptr, 0);
}

}  // namespace flowshift
