add_subdirectory(import)

# Nodes are a target of their own, for those who walk a tree with no store.
add_library(snapvm_node STATIC node.cc)
target_link_libraries(snapvm_node PUBLIC snapvm_object)

snapvm_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/node\\.cc$")
add_library(snapvm_snapshot STATIC ${sources})
target_link_libraries(snapvm_snapshot PUBLIC snapvm_node snapvm_storage absl::flat_hash_map)
