# The generated and native parts of the `flowshift` Python package: the gRPC code in v1/, and the
# programs in bin/. scikit-build-core installs them, beside the sources in python/flowshift.
set(package_dir ${PROJECT_BINARY_DIR}/python/flowshift)

file(CONFIGURE OUTPUT ${package_dir}/__init__.py CONTENT "__version__ = \"${PROJECT_VERSION}\"\n")
file(CONFIGURE OUTPUT ${package_dir}/v1/__init__.py CONTENT "")
install(FILES ${package_dir}/__init__.py DESTINATION flowshift)
install(FILES ${package_dir}/v1/__init__.py DESTINATION flowshift/v1)

# A program that ships in the package's bin/.
function(flowshift_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${package_dir}/bin)
  install(TARGETS ${name} DESTINATION flowshift/bin)
endfunction()
