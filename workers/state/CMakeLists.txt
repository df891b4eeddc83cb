add_library(flowshift_state STATIC
  adjustments.cc chain_map.cc counts.cc flow_exporter.cc flow_importer.cc flow_inheritor.cc
  flow_resumer.cc live_succession.cc passive_flows.cc succession.cc)
target_link_libraries(flowshift_state PUBLIC flowshift_logs)
flowshift_use_engine_headers(flowshift_state)
