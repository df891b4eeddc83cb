add_library(flowshift_logs STATIC log_writer.cc outlets.cc)
target_link_libraries(flowshift_logs PUBLIC flowshift_engine Threads::Threads)
flowshift_use_engine_headers(flowshift_logs)
