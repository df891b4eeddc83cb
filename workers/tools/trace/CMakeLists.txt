add_library(flowshift_generator STATIC
  backbone.cc
  caida_writer.cc
  conversation.cc
  frame_builder.cc
  generator.cc
  gzip_writer.cc
  size_mix.cc
  synthetic.cc
  traffic_model.cc
  zipf.cc)
target_link_libraries(flowshift_generator PUBLIC flowshift_net flowshift_trace PRIVATE fmt::fmt)
# Fused multiply-adds round differently, and a seed must give the same trace on every processor.
target_compile_options(flowshift_generator PRIVATE -ffp-contract=off)

flowshift_program(flowshift-trace
  device.cc
  distribution.cc
  fit.cc
  flow_statistics.cc
  main.cc
  sender.cc
  summary.cc)
target_link_libraries(flowshift-trace PRIVATE
  flowshift_generator flowshift_net flowshift_replay flowshift_trace
  CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
flowshift_use_engine_headers(flowshift-trace)
flowshift_command_line(main.cc)
