snapvm_sources(sources .)
add_library(snapvm_base STATIC ${sources})
target_compile_definitions(snapvm_base PRIVATE SNAPVM_VERSION="${PROJECT_VERSION}")
target_link_libraries(snapvm_base
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::cleanup Threads::Threads
  PRIVATE spdlog::spdlog)
