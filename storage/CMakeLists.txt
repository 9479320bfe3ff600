snapvm_sources(sources .)
add_library(snapvm_storage STATIC ${sources})
target_link_libraries(snapvm_storage
  PUBLIC snapvm_base snapvm_proto
  PRIVATE ${ROCKSDB_LIBRARY} PkgConfig::sodium PkgConfig::xxhash PkgConfig::zstd)
