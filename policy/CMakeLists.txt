pkg_check_modules(toml REQUIRED tomlplusplus)

snapvm_sources(sources .)
add_library(snapvm_policy STATIC ${sources})
# toml++ is compiled in from its headers: one more shared library would slow each start of snapctl.
target_include_directories(snapvm_policy SYSTEM PRIVATE ${toml_INCLUDE_DIRS})
target_link_libraries(snapvm_policy
  PUBLIC snapvm_base snapvm_proto
  PRIVATE nlohmann_json::nlohmann_json)
