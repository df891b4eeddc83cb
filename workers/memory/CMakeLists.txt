add_library(flowshift_memory STATIC
  arena.cc arena_pages.cc cache_slices.cc physical_pages.cc processors.cc
  arena_pool.cc)
target_link_libraries(flowshift_memory PUBLIC flowshift_base)
