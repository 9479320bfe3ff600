cmake_minimum_required(VERSION 3.25)
project(snapvm VERSION 0.1.0 LANGUAGES CXX)

include(cmake/toolchain.cmake)
include(cmake/sources.cmake)
include(cmake/dependencies.cmake)

# One target a folder. What a folder may use is what its target links.
add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(filetree)
add_subdirectory(policy)
add_subdirectory(audit)
add_subdirectory(storage)
add_subdirectory(snapshot)
add_subdirectory(vmm)
add_subdirectory(server)
add_subdirectory(clients)

option(BUILD_TESTING "Build the tests and the benchmark" ON)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

snapvm_group_sources(${PROJECT_SOURCE_DIR})
