// A thread at each end of a pipe file, both as fast as they can go. The reader copies each frame
// out, as a port does.

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <thread>
#include <vector>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/live/pipe/pipe_file.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr int kPipeRuns = 5;
constexpr std::uint32_t kPipeSlots = 4096;
constexpr std::size_t kPipeReadBatch = 64;
constexpr std::chrono::milliseconds kPipeRunTime{300};

struct PipeCase {
  std::size_t frame_bytes;
  std::size_t write_batch;
  Series mpps;
  Series per_notification;
};

void fill_pipe(const std::stop_token& stop, const Pipes& pipes, const PipeCase& load) {
  PipeWriter writer(pipes, 0);
  const std::vector<std::uint8_t> frame(load.frame_bytes, 1);
  while (!stop.stop_requested()) {
    std::size_t written = 0;
    while (written < load.write_batch && writer.write(frame)) ++written;
    if (written != 0) writer.publish();
  }
}

void run_pipe(PipeCase& load) {
  using Clock = std::chrono::steady_clock;
  const std::string path = fmt::format("/dev/shm/flowshift-benchmark-{}", getpid());
  const PipeFile near(path, kPipeSlots);
  const PipeFile far(path, kPipeSlots);
  std::filesystem::remove(path);

  PipeReader reader(far.incoming());
  std::vector<std::uint8_t> buffer(load.frame_bytes);
  const auto copy = [&](const PipeFrame& frame) { frame.copy_to(buffer.data()); };
  const std::jthread writing(fill_pipe, near.outgoing(), std::cref(load));
  const auto start = Clock::now();
  std::size_t frames = 0;
  while (Clock::now() - start < kPipeRunTime) frames += reader.read(kPipeReadBatch, copy);
  const std::chrono::duration<double, std::micro> time = Clock::now() - start;
  load.mpps.add(static_cast<double>(frames) / time.count());
  load.per_notification.add(static_cast<double>(frames) /
                            static_cast<double>(reader.notifications()));
}

}  // namespace

void pipes() {
  std::vector<PipeCase> cases{{.frame_bytes = 64, .write_batch = 1},
                              {.frame_bytes = 64, .write_batch = 32},
                              {.frame_bytes = 1514, .write_batch = 32}};
  for (int run = 0; run < kPipeRuns; ++run) {
    for (PipeCase& each : cases) run_pipe(each);
  }
  for (const PipeCase& each : cases) {
    fmt::print("A pipe between two threads: frames of {} bytes, published {} at a time\n",
               each.frame_bytes, each.write_batch);
    print_row("Mpps", each.mpps.median());
    print_row("Packets per notification", each.per_notification.median());
  }
}

}  // namespace flowshift::benchmarks
