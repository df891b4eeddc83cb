#include "workers/memory/physical_pages.h"

#include <fstream>
#include <stdexcept>

namespace flowshift {
namespace {

// In an entry of pagemap.
constexpr std::uint64_t kPagePresent = std::uint64_t{1} << 63U;
constexpr std::uint64_t kPageFrame = (std::uint64_t{1} << 55U) - 1;

}  // namespace

PhysicalPages PhysicalPages::of(std::span<const std::byte> memory, const Machine& machine) {
  std::vector<std::uint64_t> entries(memory.size() / kSmallPageBytes);
  const std::size_t first = reinterpret_cast<std::uintptr_t>(memory.data()) / kSmallPageBytes;
  std::ifstream pagemap;
  pagemap.rdbuf()->pubsetbuf(nullptr, 0);  // The kernel takes only reads of whole entries.
  pagemap.open(machine.root / "proc/self/pagemap", std::ios::binary);
  pagemap.seekg(static_cast<std::streamoff>(first * sizeof(std::uint64_t)));
  pagemap.read(reinterpret_cast<char*>(entries.data()),
               static_cast<std::streamsize>(std::span(entries).size_bytes()));
  if (!pagemap) throw std::runtime_error("cannot read physical addresses from /proc/self/pagemap");

  for (std::uint64_t& entry : entries) {
    if ((entry & kPagePresent) == 0)
      throw std::runtime_error("some of the arena's pages are not in RAM");
    entry &= kPageFrame;
    if (entry == 0)
      throw std::runtime_error("reading physical addresses needs root, or CAP_SYS_ADMIN");
  }
  return {memory.data(), std::move(entries)};
}

}  // namespace flowshift
