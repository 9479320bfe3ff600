# The only program that parses an image's archive, or writes a file system. It runs in a jail.
snapvm_sources(sources .)
add_executable(snapvm-image-builder ${sources})
target_link_libraries(snapvm-image-builder PRIVATE snapvm_disk_reader snapvm_import)
target_link_options(snapvm-image-builder PRIVATE -Wl,--as-needed)
set_target_properties(snapvm-image-builder
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SNAPVM_LIBEXEC_DIR})

snapvm_needs_helpers(snapvmd snapvm-image-builder)
