target_sources(flowshift_threads PRIVATE
  run_queue.cc corec.cc hermes.cc core_allocator.cc metronome.cc scheduler.cc sharing.cc thread_pool.cc)
