// A deployed peer keeps its tables in DPDK's hugepages. Without any, DPDK takes shared memory,
// which stays on small pages. This gives it transparent huge ones instead, as our tables have.

#include <dlfcn.h>
#include <rte_eal.h>
#include <rte_memory.h>
#include <rte_mempool.h>
#include <sys/mman.h>

#include <cerrno>

// DPDK then falls back on private memory.
extern "C" [[gnu::visibility("default")]] int memfd_create(const char* /*name*/,
                                                           unsigned /*flags*/) noexcept {
  errno = ENOSYS;
  return -1;
}

// On small pages DPDK gives each mbuf a page of its own, and then all packets compete for one set
// of the cache. This packs them, as hugepages would.
extern "C" [[gnu::visibility("default")]] rte_mempool* rte_mempool_create_empty(
    const char* name, unsigned n, unsigned elt_size, unsigned cache_size,
    unsigned private_data_size, int socket_id, unsigned flags) {
  const auto next =
      reinterpret_cast<decltype(&rte_mempool_create_empty)>(dlsym(RTLD_NEXT, __func__));
  return next(name, n, elt_size, cache_size, private_data_size, socket_id,
              flags | RTE_MEMPOOL_F_NO_IOVA_CONTIG);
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
