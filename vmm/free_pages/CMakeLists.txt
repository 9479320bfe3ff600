snapvm_sources(sources .)
add_library(snapvm_free_pages STATIC ${sources})
target_link_libraries(snapvm_free_pages PUBLIC snapvm_base PRIVATE snapvm_proto)
