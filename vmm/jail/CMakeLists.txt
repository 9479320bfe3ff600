snapvm_sources(sources .)
add_library(snapvm_jail STATIC ${sources})
target_link_libraries(snapvm_jail PUBLIC snapvm_base PRIVATE PkgConfig::seccomp)

# It runs before every VMM, so it is linked statically: loading libraries would double its time.
find_library(ABSL_STATUS_ARCHIVE libabsl_status.a REQUIRED)
cmake_path(GET ABSL_STATUS_ARCHIVE PARENT_PATH absl_directory)
file(GLOB archives ${absl_directory}/libabsl_*.a)
add_executable(snapvm-jailer jailer/main.cc)
add_dependencies(snapvm-jailer snapvm_jail snapvm_base)
target_link_libraries(snapvm-jailer PRIVATE
  -Wl,--start-group $<TARGET_FILE:snapvm_jail> $<TARGET_FILE:snapvm_base> ${archives} -Wl,--end-group)
target_link_options(snapvm-jailer PRIVATE -static -s)
set_target_properties(snapvm-jailer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SNAPVM_LIBEXEC_DIR})
