# Objects are a target of their own, for those who check them with no store.
add_library(snapvm_object STATIC compression.cc delta.cc object.cc)
target_link_libraries(snapvm_object
  PUBLIC snapvm_base snapvm_proto
  PRIVATE PkgConfig::sodium PkgConfig::zstd)

snapvm_sources(sources . remote rocks)
list(FILTER sources EXCLUDE REGEX "/(compression|delta|object)\\.cc$")
add_library(snapvm_storage STATIC ${sources})
target_link_libraries(snapvm_storage
  PUBLIC snapvm_object absl::flat_hash_map
  PRIVATE ${ROCKSDB_LIBRARY} absl::flat_hash_set PkgConfig::crypto PkgConfig::curl PkgConfig::sodium
          PkgConfig::xxhash PkgConfig::zstd)
