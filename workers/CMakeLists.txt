add_subdirectory(base)
add_subdirectory(packet)
add_subdirectory(engine)
add_subdirectory(trace)
