# What parses a guest's file system. Only programs that run in a jail may link it.
pkg_check_modules(git2 REQUIRED IMPORTED_TARGET libgit2)

snapvm_sources(sources reader)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(snapvm_disk_reader STATIC ${sources})
target_link_libraries(snapvm_disk_reader
  PUBLIC snapvm_base snapvm_filetree snapvm_proto PkgConfig::ext2fs PkgConfig::git2)

add_executable(snapvm-disk-reader reader/main.cc)
target_link_libraries(snapvm-disk-reader PRIVATE snapvm_disk_reader)
target_link_options(snapvm-disk-reader PRIVATE -Wl,--as-needed)
set_target_properties(snapvm-disk-reader PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SNAPVM_LIBEXEC_DIR})

snapvm_needs_helpers(snapvmd snapvm-disk-reader)
