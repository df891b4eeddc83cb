add_library(flowshift_cache STATIC
  monitor.cc monitoring_group.cc occupancy.cc pointer_chase.cc probe.cc remover.cc)
target_link_libraries(flowshift_cache PUBLIC flowshift_base flowshift_proto Threads::Threads)
target_compile_options(flowshift_cache PRIVATE ${light_optimisation})
