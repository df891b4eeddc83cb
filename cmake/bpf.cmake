# BPF programs are C, which clang compiles. The worker carries the objects, and libbpf loads them.

find_program(BPF_COMPILER NAMES clang REQUIRED)
pkg_check_modules(bpf REQUIRED IMPORTED_TARGET GLOBAL libbpf)

# Gives `target` the header NAME.bpf.h, in the folder of `source`, with the object as bpf::`symbol`.
# Further arguments are options for the compiler.
function(flowshift_bpf_object target name symbol source)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.h)
  # -g makes the BTF that describes the maps. Version 2 of the instruction set is what a card runs.
  add_custom_command(OUTPUT ${header}
    COMMAND ${BPF_COMPILER} -target bpf -mcpu=v2 -O2 -g -Wall -Werror -ffreestanding ${ARGN}
      -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=. -I${PROJECT_SOURCE_DIR}
      -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -MD -MF ${object}.d -MT ${header}
      -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    COMMAND ${CMAKE_COMMAND} -DOBJECT=${object} -DHEADER=${header} -DSYMBOL=${symbol}
      -P ${PROJECT_SOURCE_DIR}/cmake/embed_bpf.cmake
    DEPENDS ${source} ${PROJECT_SOURCE_DIR}/cmake/embed_bpf.cmake
    DEPFILE ${object}.d VERBATIM)
  add_custom_target(${name}_bpf DEPENDS ${header})
  add_dependencies(${target} ${name}_bpf)
endfunction()
