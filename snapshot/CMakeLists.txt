snapvm_sources(sources . import)
add_library(snapvm_snapshot STATIC ${sources})
target_link_libraries(snapvm_snapshot
  PUBLIC snapvm_storage
  PRIVATE PkgConfig::archive PkgConfig::crypto PkgConfig::ext2fs nlohmann_json::nlohmann_json)
