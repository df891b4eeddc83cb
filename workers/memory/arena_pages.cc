#include "workers/memory/arena_pages.h"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include "workers/base/poison.h"

namespace flowshift {
namespace {

constexpr double kLeastHugeShare = 0.9;
// The kernel's default may be 1 GiB.
constexpr int kMapTwoMebibytePages = 21 << MAP_HUGE_SHIFT;

// From the next line such as "MemAvailable:  12 kB".
std::optional<std::size_t> next_size(std::istream& text, std::string_view label) {
  std::size_t kib = 0;
  for (std::string word; text >> word;) {
    if (word == label && text >> kib) return kib * 1024;
  }
  return std::nullopt;
}

std::optional<std::size_t> transparent_bytes_at(const void* start, const Machine& machine) {
  std::ifstream smaps(machine.root / "proc/self/smaps");
  const std::string heading = fmt::format("{:08x}-", reinterpret_cast<std::uintptr_t>(start));
  for (std::string line; std::getline(smaps, line);) {
    if (line.starts_with(heading)) return next_size(smaps, "AnonHugePages:");
  }
  return std::nullopt;
}

bool is_resident(void* start, std::size_t bytes) {
  std::vector<unsigned char> pages(bytes / kSmallPageBytes);
  return mincore(start, bytes, pages.data()) == 0 &&
         std::ranges::all_of(pages, [](unsigned char page) { return (page & 1U) != 0; });
}

std::string why_no_hugetlb(std::size_t bytes, int error, const Machine& machine) {
  const auto pool = machine.root / "sys/kernel/mm/hugepages/hugepages-2048kB";
  std::size_t free = 0;
  std::size_t promised = 0;  // To mappings that have yet to touch them.
  if (!(std::ifstream(pool / "free_hugepages") >> free)) {
    return "the kernel offers no hugetlb pages of 2 MiB";
  }
  std::ifstream(pool / "resv_hugepages") >> promised;
  const std::size_t available = free - std::min(free, promised);
  if (available < bytes / kHugePageBytes) {
    return fmt::format("it needs {} hugetlb pages of 2 MiB, and {} are free (see vm.nr_hugepages)",
                       bytes / kHugePageBytes, available);
  }
  return "the kernel refused hugetlb pages: " + std::generic_category().message(error);
}

std::string_view why_no_transparent(const Machine& machine) {
  const auto folder = machine.root / "sys/kernel/mm/transparent_hugepage";
  std::string modes;
  std::getline(std::ifstream(folder / "hugepages-2048kB/enabled"), modes);
  if (modes.empty() || modes.find("[inherit]") != std::string::npos) {
    std::getline(std::ifstream(folder / "enabled"), modes);
  }
  if (modes.empty()) return "the kernel offers no transparent huge pages";
  if (modes.find("[never]") != std::string::npos) {
    return "transparent huge pages are set to `never`";
  }
  if (prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1) {
    return "transparent huge pages are disabled for this process";
  }
  return "the kernel found too few transparent huge pages; memory may be fragmented";
}

// Better a refusal than the kernel's out-of-memory killer.
void require_available(std::size_t bytes, const Machine& machine) {
  std::ifstream meminfo(machine.root / "proc/meminfo");
  if (const auto available = next_size(meminfo, "MemAvailable:"); available && *available < bytes) {
    throw std::invalid_argument(
        fmt::format("worker.arena.size: {} MiB is more than the {} MiB that are available",
                    bytes / kMebibyte, *available / kMebibyte));
  }
}

}  // namespace

ArenaPages::ArenaPages(std::size_t bytes, PageKind wanted, const Machine& machine) {
  if (wanted == PageKind::kHugetlb) map_hugetlb(bytes, machine);
  if (memory_.empty()) map_ordinary(bytes, wanted != PageKind::kSmall, machine);
}

ArenaPages::~ArenaPages() {
  // AddressSanitizer would keep its marks for whatever is mapped here next.
  unpoison(memory_.data(), memory_.size());
  if (kind_ == PageKind::kHugetlb) munmap(memory_.data(), memory_.size());
}

void ArenaPages::map_hugetlb(std::size_t bytes, const Machine& machine) {
  void* start = machine.map(
      nullptr, bytes, PROT_READ | PROT_WRITE,
      MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | kMapTwoMebibytePages | MAP_POPULATE, -1, 0);
  if (start == MAP_FAILED) {
    obstacles_.push_back(why_no_hugetlb(bytes, errno, machine));
    return;
  }
  // A cgroup's limit does not fail the call. It would raise SIGBUS when a packet touched the page.
  if (!is_resident(start, bytes)) {
    munmap(start, bytes);
    obstacles_.emplace_back("the kernel withheld hugetlb pages; see the cgroup's hugetlb limit");
    return;
  }
  memory_ = {static_cast<std::byte*>(start), bytes};
  kind_ = PageKind::kHugetlb;
  huge_share_ = 1;
}

void ArenaPages::map_ordinary(std::size_t bytes, bool wants_huge, const Machine& machine) {
  require_available(bytes, machine);
  const auto pages = wants_huge ? Reservation::Pages::kHugeIfAvailable : Reservation::Pages::kSmall;
  memory_ = {ordinary_.emplace(bytes, pages).data(), bytes};
  // This sets it apart from its neighbours, so that smaps gives it an entry of its own.
  madvise(memory_.data(), bytes, MADV_DONTFORK);
  for (std::size_t at = 0; at < bytes; at += kSmallPageBytes) memory_[at] = std::byte{0};
  if (!wants_huge) return;

  const auto huge = transparent_bytes_at(memory_.data(), machine);
  huge_share_ = static_cast<double>(huge.value_or(0)) / static_cast<double>(bytes);
  if (huge_share_ >= kLeastHugeShare) {
    kind_ = PageKind::kTransparent;
  } else {
    obstacles_.emplace_back(
        huge ? why_no_transparent(machine)
             : "/proc/self/smaps does not list the arena, so the real share may be higher");
  }
}

std::optional<std::string> ArenaPages::fallback() const {
  if (obstacles_.empty()) return std::nullopt;
  return fmt::format("{:.0f}% of its {} MiB is on transparent huge pages{}: {}",
                     std::floor(100 * huge_share_), memory_.size() / kMebibyte,
                     huge_share_ < 1 ? ", and the rest on 4 KiB pages" : "",
                     fmt::join(obstacles_, "; "));
}

}  // namespace flowshift
