// A deployed peer keeps its tables in DPDK's hugepages. Without any, DPDK takes shared memory,
// which stays on small pages. This gives it transparent huge ones instead, as our tables have.

#include <dlfcn.h>
#include <rte_eal.h>
#include <rte_memory.h>
#include <sys/mman.h>

#include <cerrno>

// DPDK then falls back on private memory.
extern "C" [[gnu::visibility("default")]] int memfd_create(const char* /*name*/,
                                                           unsigned /*flags*/) noexcept {
  errno = ENOSYS;
  return -1;
}

extern "C" [[gnu::visibility("default")]] int rte_eal_init(int argc, char** argv) {
  const int result = reinterpret_cast<int (*)(int, char**)>(dlsym(RTLD_NEXT, __func__))(argc, argv);
  const auto advise = [](const rte_memseg_list* list, void* /*unused*/) {
    madvise(list->base_va, list->len, MADV_HUGEPAGE);
    return 0;
  };
  if (result >= 0) rte_memseg_list_walk(advise, nullptr);
  return result;
}
