# The files in profiles/ become string constants of a generated header.
file(GLOB paths CONFIGURE_DEPENDS profiles/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
set(profiles "")
foreach(path IN LISTS paths)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} text)
  string(APPEND profiles "{\"${name}\", R\"toml(${text})toml\"},")
endforeach()
# Beside the report's, which is on the include path.
configure_file(profile_files.h.in ../report/generated/profile_files.h @ONLY)
