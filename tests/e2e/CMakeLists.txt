# One CTest test for each pytest file, so that files can run side by side.

# Debian's own interpreter is the one that sees Debian's Python packages.
set(SNAPVM_PYTHON /usr/bin/python3 CACHE FILEPATH "The Python that runs the tests")

# The files that take more than about 20 seconds, the longest first. They start in this order, then
# the other files on real guests, then those on the fake VM, and the unit tests fill the gaps.
set(longest_first
  gateway_interpreter
  services dockerfile full_volume fidelity faults quotas replay_requests sessions hostile_agent image_commit commands
  request_clients replay incident files exhaustion image_import moves collection secrets remotes
  gateway_templates shares fake.moves network steps damage speed report transcript kills requests randomness inspection capture
  gateway_clients gateway_sandboxes gateway_guest gateway_previews
  gaps shells start_commands debian_preset private_images session_settings machine disks install_deb fake.remotes)

# Each of these builds a large image of its own, for minutes. scripts/test runs them when asked.
set(long gateway_interpreter services)

set(environment SNAPVM_BUILD_DIR=${PROJECT_BINARY_DIR})

# Building Debian takes most of a minute. As a fixture, it keeps no other test waiting for its lock.
add_test(NAME e2e.debian_template
  COMMAND ${SNAPVM_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/harness.py debian-quick)
set_tests_properties(e2e.debian_template PROPERTIES
  LABELS e2e TIMEOUT 1200 COST 1000 ENVIRONMENT ${environment} FIXTURES_SETUP debian)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py fake/test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "test_(.*)\\.py$" "\\1" topic ${file})
  string(REPLACE "/" "." topic ${topic})
  list(FIND longest_first ${topic} rank)
  if(rank GREATER_EQUAL 0)
    math(EXPR cost "999 - ${rank}")
  elseif(file MATCHES "^fake/")
    set(cost 100)
  else()
    set(cost 200)
  endif()
  add_test(NAME e2e.${topic}
    COMMAND ${SNAPVM_PYTHON} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(e2e.${topic} PROPERTIES
    LABELS e2e TIMEOUT 1200 COST ${cost} ENVIRONMENT ${environment}
    SKIP_REGULAR_EXPRESSION "NOT TESTED: .*\n[0-9]+ (passed, [0-9]+ )?skipped(, [0-9]+ warnings?)? in")
  if(topic IN_LIST long)
    set_property(TEST e2e.${topic} APPEND PROPERTY LABELS long)
  endif()
  file(STRINGS ${file} uses_debian REGEX "image=(\"debian\"|QUICK_DEBIAN)")
  if(uses_debian)
    set_tests_properties(e2e.${topic} PROPERTIES FIXTURES_REQUIRED debian)
  endif()
endforeach()

add_subdirectory(compat)
