snapvm_sources(sources . filter)
add_library(snapvm_filetree STATIC ${sources})
target_link_libraries(snapvm_filetree PUBLIC snapvm_base snapvm_proto PRIVATE absl::flat_hash_set)
