#include "workers/sched/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace flowshift {

// A bare futex, since std::atomic::wait has no timeout.
void Doorbell::sleep(Nanos at_most) {
  const timespec timeout{.tv_sec = static_cast<time_t>(at_most / kSecond),
                         .tv_nsec = static_cast<long>(at_most % kSecond)};
  syscall(SYS_futex, &armed_, FUTEX_WAIT_PRIVATE, 1, &timeout, nullptr, 0);
  disarm();
}

void Doorbell::wake_sleeper() {
  if (armed_.exchange(0, std::memory_order_relaxed) == 0) return;
  syscall(SYS_futex, &armed_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

}  // namespace flowshift
