pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
find_program(GRPC_PYTHON_PLUGIN grpc_python_plugin REQUIRED)
find_program(MYPY_PLUGIN protoc-gen-mypy HINTS ${PROJECT_SOURCE_DIR}/.venv/bin)
find_program(MYPY_GRPC_PLUGIN protoc-gen-mypy_grpc HINTS ${PROJECT_SOURCE_DIR}/.venv/bin)

set(out ${CMAKE_CURRENT_BINARY_DIR})
set(python_out ${PROJECT_BINARY_DIR}/python)
set(protos config plan telemetry worker)
list(TRANSFORM protos PREPEND ${out}/flowshift/v1/ OUTPUT_VARIABLE sources)
list(TRANSFORM sources APPEND .pb.cc)
list(APPEND sources ${out}/flowshift/v1/worker.grpc.pb.cc)
list(TRANSFORM protos PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/flowshift/v1/)
list(TRANSFORM protos APPEND .proto)

if(MYPY_PLUGIN AND MYPY_GRPC_PLUGIN)
  set(type_stubs
    --plugin=protoc-gen-mypy=${MYPY_PLUGIN} --mypy_out=quiet:${python_out}
    --plugin=protoc-gen-mypy_grpc=${MYPY_GRPC_PLUGIN} --mypy_grpc_out=quiet:${python_out})
endif()

add_custom_command(
  OUTPUT ${sources}
  DEPENDS ${protos}
  COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --experimental_allow_proto3_optional
    --cpp_out=${out} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} --grpc_out=${out}
    --python_out=${python_out}
    --plugin=protoc-gen-grpc_python=${GRPC_PYTHON_PLUGIN} --grpc_python_out=${python_out}
    ${type_stubs} ${protos})

add_library(flowshift_proto STATIC ${sources})
target_include_directories(flowshift_proto SYSTEM PUBLIC ${out})
target_link_libraries(flowshift_proto PUBLIC PkgConfig::grpc)
target_compile_options(flowshift_proto PRIVATE -w ${light_optimisation} -g0 -fno-sanitize=undefined)
set_target_properties(flowshift_proto PROPERTIES UNITY_BUILD OFF)  # Its files reuse static names.
