pkg_check_modules(cares REQUIRED IMPORTED_TARGET GLOBAL libcares)
target_link_libraries(snapvm_server PRIVATE PkgConfig::cares)
