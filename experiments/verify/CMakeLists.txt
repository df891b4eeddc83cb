# The verifier is evidence about the engine, so it shares only the capture reader with it.
flowshift_program(flowshift-verify
  alignment.cc
  attribution.cc
  capture.cc
  comparison.cc
  dissector.cc
  filter.cc
  flow.cc
  layers.cc
  main.cc
  report.cc
  survey.cc)
target_link_libraries(flowshift-verify PRIVATE flowshift_trace CLI11::CLI11 fmt::fmt PkgConfig::pcap)
# Nothing in it is hot, and CLI11 takes long to optimise.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS ${light_optimisation})
