add_subdirectory(packet)
add_subdirectory(trace)
