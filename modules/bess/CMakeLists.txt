if(NOT EXISTS ${BESS_ROOT}/core/version.h OR NOT EXISTS ${BESS_ROOT}/core/pb/module_msg.pb.h)
  message(FATAL_ERROR "BESS_ROOT is ${BESS_ROOT}, which is not a BESS tree that has been built")
endif()
pkg_check_modules(glog REQUIRED IMPORTED_TARGET libglog gflags)

set(out ${CMAKE_CURRENT_BINARY_DIR})
set(shipped ${package_dir}/bess)
set(messages ${CMAKE_CURRENT_SOURCE_DIR}/flowshift_msg.proto)
set(bess_protos service.proto module_msg.proto ports/port_msg.proto)
list(TRANSFORM bess_protos PREPEND ${BESS_ROOT}/protobuf/)
file(MAKE_DIRECTORY ${shipped})

# api.desc describes BESS's gRPC API and our messages to the controller, which has no copy of them.
add_custom_command(
  OUTPUT ${out}/flowshift_msg.pb.cc ${out}/flowshift_msg.pb.h
    ${shipped}/flowshift_msg_pb2.py ${shipped}/api.desc
  DEPENDS ${messages} ${bess_protos}
  COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} --python_out=${shipped}
    ${messages}
  COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} -I ${BESS_ROOT}/protobuf --include_imports
    --descriptor_set_out=${shipped}/api.desc ${messages} ${bess_protos})

# These files are the only ones that see BESS's headers, and they compile as BESS does.
add_library(flowshift_bess MODULE
  agent_module.cc core_module.cc paused.cc plugin.cc port_source.cc ${out}/flowshift_msg.pb.cc)
set_source_files_properties(${out}/flowshift_msg.pb.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(flowshift_bess PROPERTIES
  CXX_STANDARD 17 CXX_EXTENSIONS ON PREFIX "" OUTPUT_NAME flowshift
  LIBRARY_OUTPUT_DIRECTORY ${shipped})
target_include_directories(flowshift_bess SYSTEM PRIVATE ${BESS_ROOT}/core ${out})
target_link_libraries(flowshift_bess PRIVATE
  flowshift_functions flowshift_embedded flowshift_proto PkgConfig::dpdk PkgConfig::glog)
# Protobuf cannot forget a message type, so the plugin must never be unmapped.
target_link_options(flowshift_bess PRIVATE LINKER:-z,nodelete LINKER:--as-needed)

install(TARGETS flowshift_bess DESTINATION flowshift/bess)
install(FILES ${shipped}/flowshift_msg_pb2.py ${shipped}/api.desc DESTINATION flowshift/bess)
