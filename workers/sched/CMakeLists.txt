add_library(flowshift_sched STATIC
  core_thread.cc cycle_clock.cc doorbell.cc poll_list.cc poller.cc scheduled_threads.cc topology.cc
  core_allocator.cc corec.cc hermes.cc metronome.cc run_queue.cc scheduler.cc sharing.cc
  thread_pool.cc)
target_link_libraries(flowshift_sched PUBLIC flowshift_engine Threads::Threads)
# The fences of the doorbell and the schedulers order a wake-up, not data, so the race detector need not follow them.
if(FLOWSHIFT_SANITIZE STREQUAL "thread")
  target_compile_options(flowshift_sched PUBLIC -Wno-tsan)
endif()
if(NOT FLOWSHIFT_SANITIZE)
  # `flowshift compile` builds it again.
  set_source_files_properties(poller.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
flowshift_use_engine_headers(flowshift_sched)
