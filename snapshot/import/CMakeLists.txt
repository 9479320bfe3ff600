find_package(BZip2 REQUIRED)
find_package(LibLZMA REQUIRED)

snapvm_sources(sources .)
add_library(snapvm_import STATIC ${sources})
target_link_libraries(snapvm_import
  PUBLIC snapvm_base snapvm_proto
  PRIVATE PkgConfig::archive PkgConfig::crypto PkgConfig::ext2fs PkgConfig::zstd BZip2::BZip2
          LibLZMA::LibLZMA ZLIB::ZLIB nlohmann_json::nlohmann_json)
