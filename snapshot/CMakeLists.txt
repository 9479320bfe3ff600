add_subdirectory(import)

snapvm_sources(sources .)
add_library(snapvm_snapshot STATIC ${sources})
target_link_libraries(snapvm_snapshot PUBLIC snapvm_import snapvm_storage)
