add_subdirectory(channel)
add_subdirectory(free_pages)
add_subdirectory(jail)

snapvm_sources(sources . qemu)
add_library(snapvm_vmm STATIC ${sources})
target_link_libraries(snapvm_vmm
  PUBLIC snapvm_base snapvm_channel snapvm_free_pages snapvm_jail snapvm_proto
  PRIVATE PkgConfig::fuse PkgConfig::xxhash nlohmann_json::nlohmann_json)

# Preloaded into QEMU. It needs only the C library.
add_library(snapvm-qemu-shim MODULE qemu/shim/footprint.cc qemu/shim/shim.cc)
target_compile_options(snapvm-qemu-shim PRIVATE -fno-exceptions -fvisibility=hidden)
target_link_options(snapvm-qemu-shim PRIVATE -Wl,--as-needed)
set_target_properties(snapvm-qemu-shim PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${SNAPVM_LIBEXEC_DIR})
add_subdirectory(qemu/stubs)

add_subdirectory(guest)
