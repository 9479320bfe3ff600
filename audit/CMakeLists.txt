# Knows no store, so that clients can verify with no daemon.
snapvm_sources(sources .)
add_library(snapvm_audit STATIC ${sources})
target_link_libraries(snapvm_audit PUBLIC snapvm_node absl::flat_hash_map PRIVATE PkgConfig::sodium)
