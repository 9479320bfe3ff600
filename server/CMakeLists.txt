# snapvmd, one library a layer. docs/architecture.md says what each one owns.

include(${PROJECT_SOURCE_DIR}/cmake/layers.cmake)

pkg_check_modules(cares REQUIRED IMPORTED_TARGET GLOBAL libcares)
pkg_check_modules(openssl REQUIRED IMPORTED_TARGET libssl libcrypto)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core prometheus-cpp-pull)

snapvm_layer(core PUBLIC snapvm_audit snapvm_proto PRIVATE snapvm_jail PkgConfig::prometheus)
snapvm_layer(records ABOVE core PUBLIC snapvm_snapshot)
snapvm_layer(net ABOVE core PUBLIC snapvm_policy PRIVATE PkgConfig::cares)
snapvm_layer(transcript ABOVE records
  PRIVATE Boost::headers nlohmann_json::nlohmann_json PkgConfig::zstd ZLIB::ZLIB)
snapvm_layer(proxy ABOVE net transcript PRIVATE Boost::headers PkgConfig::openssl PkgConfig::sodium)
snapvm_layer(machine ABOVE net records PUBLIC snapvm_vmm)
snapvm_layer(access ABOVE proxy PRIVATE PkgConfig::openssl PkgConfig::sodium)
snapvm_layer(helper ABOVE core PUBLIC snapvm_vmm)
snapvm_layer(disk ABOVE helper records PUBLIC snapvm_filetree)
snapvm_layer(images ABOVE disk machine)
snapvm_layer(session ABOVE access machine)

# These five do not use one another.
snapvm_layer(api ABOVE images session)
snapvm_layer(evidence ABOVE disk session)
snapvm_layer(replay ABOVE disk session PRIVATE PkgConfig::re2)
snapvm_layer(sharing ABOVE images session)
snapvm_layer(upkeep ABOVE session)

set(features api evidence replay sharing upkeep)
snapvm_layer(daemon ABOVE ${features} PRIVATE PkgConfig::prometheus)
snapvm_layer(rpc ABOVE ${features} PUBLIC snapvm_rpc)
add_subdirectory(rpc)

add_executable(snapvmd main.cc)
target_link_libraries(snapvmd PRIVATE snapvm_server_daemon snapvm_server_rpc snapvm_health)
snapvm_needs_helpers(snapvmd snapvm-agent snapvm-jailer snapvm-qemu-shim)

# The programs that run in jails. They link none of the layers.
add_subdirectory(disk)
add_subdirectory(evidence/reader)
add_subdirectory(images/builder)
