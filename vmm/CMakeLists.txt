snapvm_sources(sources . channel qemu)
add_library(snapvm_vmm STATIC ${sources})
target_link_libraries(snapvm_vmm
  PUBLIC snapvm_base snapvm_proto
  PRIVATE PkgConfig::fuse PkgConfig::xxhash nlohmann_json::nlohmann_json)

add_subdirectory(guest)
