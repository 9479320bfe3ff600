snapvm_sources(sources .)
add_library(snapvm_channel STATIC ${sources})
target_link_libraries(snapvm_channel PUBLIC snapvm_base PRIVATE snapvm_proto PkgConfig::xxhash)
