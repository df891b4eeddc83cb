#include "workers/main/serving.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <stdexcept>

#include "workers/agent/server.h"
#include "workers/base/file_descriptor.h"
#include "workers/base/text.h"
#include "workers/sched/core_thread.h"

namespace flowshift {
namespace {

// SIGINT, SIGTERM, or the end of `parent`. Make it before any thread, so that all block those.
class StopSignals {
 public:
  explicit StopSignals(int parent = -1) : parent_(parent) {
    std::signal(SIGPIPE, SIG_IGN);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    signals_ = signalfd(-1, &signals, SFD_CLOEXEC);
  }

  bool has_signal() const {
    pollfd watched{.fd = signals_, .events = POLLIN};
    return poll(&watched, 1, 0) == 1;
  }

  void take_signal() const {
    signalfd_siginfo signal{};
    if (has_signal()) std::ignore = read(signals_, &signal, sizeof(signal));
  }

  void wait() const {
    std::array<pollfd, 2> watched{
        {{.fd = signals_, .events = POLLIN}, {.fd = parent_, .events = POLLIN}}};
    std::array<char, 256> ignored{};
    while (poll(watched.data(), watched.size(), -1) < 0 ||
           (watched[0].revents == 0 && read(parent_, ignored.data(), ignored.size()) > 0)) {
    }
  }

 private:
  int parent_;
  int signals_;
};

void log_event(std::string_view event, const std::string& message) {
  timespec now{};
  std::tm parts{};
  std::array<char, 32> seconds{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::strftime(seconds.data(), seconds.size(), "%FT%T", gmtime_r(&now.tv_sec, &parts));
  const bool is_warning = event == "warning" || event == "fenced" || event.ends_with("_down");
  const std::string line =
      fmt::format(R"({{"time": "{}.{:03}Z", "level": "{}", "event": "{}", "message": {}}})"
                  "\n",
                  seconds.data(), now.tv_nsec / 1'000'000, is_warning ? "warning" : "info", event,
                  json_string(message));
  std::fputs(line.c_str(), stderr);
}

// Otherwise systemd would take the former worker's exit for the end of the service. See
// sd_notify(3).
void become_main_process() {
  const char* const name = secure_getenv("NOTIFY_SOCKET");
  if (name == nullptr) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = std::string_view(name).copy(address.sun_path, sizeof(address.sun_path));
  if (name[0] == '@') address.sun_path[0] = '\0';
  const std::string news = fmt::format("MAINPID={}", getpid());
  const FileDescriptor manager(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(manager.get(), news.data(), news.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + size);
}

}  // namespace

void serve_parent(const ServerOptions& options, const MakeHost& make_host) {
  // A copy, so that a trace can take over standard input.
  const StopSignals stop_signals(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  OwnThreads thread_group;
  const std::unique_ptr<Host> host = make_host(thread_group);
  const Server server(*host, options);
  fmt::print("ready\n");
  std::fflush(stdout);
  stop_signals.wait();
}

void serve_as_daemon(ServerOptions options, const MakeHost& make_host, Background background) {
  const StopSignals stop_signals;
  std::signal(SIGHUP, SIG_IGN);
  options.on_event = [](std::string_view event, const std::string& message) {
    log_event(event, message);
    if (event == "finished") kill(getpid(), SIGTERM);
  };
  options.upgrade.is_interrupted = [&] { return stop_signals.has_signal(); };
  // Until then it kills this worker, which is how `flowshift upgrade` is broken off.
  options.upgrade.on_go = [] { std::signal(SIGUSR1, SIG_IGN); };
  options.upgrade.on_take_over = [&] {
    become_main_process();
    if (const FileDescriptor log(background.log); background.log >= 0) {
      for (const int own : {STDOUT_FILENO, STDERR_FILENO}) dup2(log.get(), own);
    }
  };
  OwnThreads thread_group;
  const std::unique_ptr<Host> host = make_host(thread_group);
  Server server(*host, options);
  if (const FileDescriptor starter(background.on_start); starter.get() >= 0)
    std::ignore = write(starter.get(), "\n", 1);
  stop_signals.wait();
  stop_signals.take_signal();
  server.drain([&] { return stop_signals.has_signal(); });
  server.close();
  if (const auto failure = server.failure()) throw std::runtime_error(failure->message);
}

}  // namespace flowshift
