# The verifier is evidence about the engine, so it shares only the capture reader with it.
add_library(flowshift_dissector STATIC dissector.cc flow.cc layers.cc)
target_link_libraries(flowshift_dissector PUBLIC flowshift_trace fmt::fmt)

flowshift_program(flowshift-verify
  alignment.cc attribution.cc capture.cc comparison.cc filter.cc main.cc report.cc survey.cc)
target_link_libraries(flowshift-verify PRIVATE flowshift_dissector CLI11::CLI11 PkgConfig::pcap)
flowshift_command_line(main.cc)
