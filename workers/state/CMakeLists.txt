add_library(flowshift_state STATIC adjustments.cc heir.cc lineage.cc succession.cc)
target_link_libraries(flowshift_state PUBLIC flowshift_logs)
flowshift_use_engine_headers(flowshift_state)
