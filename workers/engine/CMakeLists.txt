# `flowshift compile` builds these again, so they must make an object of their own.
set(fast_path action_cache.cc burst_hasher.cc burst_parser.cc fast_path.cc)
set(packet_path
  core.cc executor.cc lookup.cc ring_writer.cc owner.cc receiver.cc reframer.cc sharder.cc
  slow_lookup.cc flow_ager.cc transmitter.cc tag_lookup.cc fragment_steering.cc)
set(tables_and_protocols
  address_spaces.cc shared_state.cc flow_index.cc flow_memory.cc flow_table.cc fragment_ids.cc
  inspector.cc keepers.cc nic_requests.cc port_sides.cc queue_protocol.cc shard_protocol.cc
  synthetic_packet.cc task_map.cc)
set(chains
  chain/argument.cc chain/chain.cc chain/chain_set.cc chain/filter.cc chain/filter_boxes.cc
  chain/function.cc chain/inside.cc chain/plugins.cc chain/unreachable_chains.cc config.cc
  file_access.cc file_claims.cc log/destination.cc log/json_line.cc scheduling_config.cc)

add_library(flowshift_engine STATIC ${fast_path} ${packet_path} ${tables_and_protocols} ${chains})
target_compile_definitions(flowshift_engine PRIVATE FLOWSHIFT_SDK_STAMP="${sdk_stamp}")
target_link_libraries(flowshift_engine
  PUBLIC flowshift_base flowshift_packet
  PRIVATE PkgConfig::pcap ${CMAKE_DL_LIBS})
if(NOT FLOWSHIFT_SANITIZE)
  set_target_properties(flowshift_engine PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(group fast_path packet_path tables_and_protocols chains)
    set_source_files_properties(${${group}} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endif()
flowshift_use_engine_headers(flowshift_engine)
