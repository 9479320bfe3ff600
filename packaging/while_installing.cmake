# The steps of an installation that depend on its prefix, which `cmake --install --prefix` chooses
# after the build.

cmake_policy(VERSION 3.25)

get_filename_component(PREFIX "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
string(REGEX REPLACE "/$" "" PREFIX "${PREFIX}")
if(PREFIX MATCHES "['\"\\\\$%;\n]")
  message(FATAL_ERROR "The prefix '${PREFIX}' goes into a systemd unit and shell scripts, "
                      "so it must have none of ' \" \\ $ % ; or a line break")
endif()
set(root "$ENV{DESTDIR}${PREFIX}")

if(PREFIX STREQUAL "/usr")
  set(CONFIG /etc/snapvm/snapvmd.toml)
  set(zsh_directory share/zsh/vendor-completions)
else()
  set(CONFIG "${PREFIX}/etc/snapvm/snapvmd.toml")
  set(zsh_directory share/zsh/site-functions)
endif()
get_filename_component(CONFIG_DIRECTORY "${CONFIG}" DIRECTORY)

# Installs `template` with the values of @PREFIX@, @CONFIG@ and @CONFIG_DIRECTORY@ in it.
macro(snapvm_fill template destination)
  message(STATUS "Installing: ${root}/${destination}")
  configure_file("${template}" "${root}/${destination}" @ONLY NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${PREFIX}/${destination}")
endmacro()

# It is the operator's file: never replaced, and not in the manifest of what to remove.
function(snapvm_install_config source)
  if(EXISTS "$ENV{DESTDIR}${CONFIG}")
    message(STATUS "Keeping: $ENV{DESTDIR}${CONFIG}")
  else()
    message(STATUS "Installing: $ENV{DESTDIR}${CONFIG}")
    configure_file("${source}" "$ENV{DESTDIR}${CONFIG}" COPYONLY NO_SOURCE_PERMISSIONS)
  endif()
endfunction()

# CMake strips only what it installs under a target's own name.
function(snapvm_strip program strip)
  if(CMAKE_INSTALL_DO_STRIP)
    execute_process(COMMAND "${strip}" "${root}/${program}" COMMAND_ERROR_IS_FATAL ANY)
  endif()
endfunction()

# Snaps call snapd's /usr/bin/snapctl by name, so ours must neither replace it nor come before it on
# the system's PATH.
macro(snapvm_link_snapctl)
  set(places "${root}/bin/snapctl")
  if(PREFIX STREQUAL "/usr/local")
    list(APPEND places "$ENV{DESTDIR}/usr/bin/snapctl")
  endif()
  set(taken "")
  foreach(place IN LISTS places)
    set(target "")
    if(IS_SYMLINK "${place}")
      file(READ_SYMLINK "${place}" target)
    endif()
    if((EXISTS "${place}" OR IS_SYMLINK "${place}") AND NOT target STREQUAL "snapvmctl")
      set(taken "${place}")
    endif()
  endforeach()
  if(taken)
    message(NOTICE "${taken} is another program's and is left alone; snapvm's is snapvmctl")
  else()
    message(STATUS "Installing: ${root}/bin/snapctl")
    file(CREATE_LINK snapvmctl "${root}/bin/snapctl" SYMBOLIC)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${PREFIX}/bin/snapctl")
  endif()
endmacro()
