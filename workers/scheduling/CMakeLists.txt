add_library(flowshift_scheduling STATIC
  board.cc corec.cc hermes.cc lender.cc metronome.cc scheduler.cc sharing.cc team.cc)
target_link_libraries(flowshift_scheduling PUBLIC flowshift_engine)
# Its fences order a wake-up, not data, so the race detector need not follow them.
if(FLOWSHIFT_SANITIZE STREQUAL "thread")
  target_compile_options(flowshift_scheduling PRIVATE -Wno-tsan)
endif()
flowshift_use_engine_headers(flowshift_scheduling)
