add_library(flowshift_chain STATIC
  address_spaces.cc chain.cc chain_set.cc plugins.cc priority_ports.cc
  unreachable_chains.cc)
target_compile_definitions(flowshift_chain PRIVATE FLOWSHIFT_SDK_STAMP="${sdk_stamp}")
target_link_libraries(flowshift_chain PUBLIC flowshift_nf PRIVATE PkgConfig::pcap ${CMAKE_DL_LIBS})
flowshift_use_engine_headers(flowshift_chain)
