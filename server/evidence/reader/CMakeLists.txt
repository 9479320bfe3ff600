# The only program on the daemon's side that parses a bundle's file. It runs in a jail.
add_executable(snapvm-bundle-reader main.cc)
target_link_libraries(snapvm-bundle-reader PRIVATE snapvm_audit)
target_link_options(snapvm-bundle-reader PRIVATE -Wl,--as-needed)
set_target_properties(snapvm-bundle-reader
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SNAPVM_LIBEXEC_DIR})

snapvm_needs_helpers(snapvmd snapvm-bundle-reader)
