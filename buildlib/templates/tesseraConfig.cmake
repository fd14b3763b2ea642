# find_package(tessera) gives tessera::tessera, which is shared, and tessera::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

if(NOT TARGET tessera::tessera)
  get_filename_component(_tessera_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(tessera::tessera SHARED IMPORTED)
  set_target_properties(tessera::tessera PROPERTIES
    IMPORTED_LOCATION "${_tessera_prefix}/lib/@LIBRARY@"
    INTERFACE_INCLUDE_DIRECTORIES "${_tessera_prefix}/include")
  if(WIN32)
    set_property(TARGET tessera::tessera PROPERTY
      IMPORTED_IMPLIB "${_tessera_prefix}/lib/libtessera.dll.a")
  elseif(APPLE)
    set_property(TARGET tessera::tessera PROPERTY IMPORTED_SONAME @rpath/@LIBRARY@)
  else()
    set_property(TARGET tessera::tessera PROPERTY IMPORTED_SONAME @LIBRARY@)
  endif()
  add_library(tessera::static STATIC IMPORTED)
  set_target_properties(tessera::static PROPERTIES
    IMPORTED_LOCATION "${_tessera_prefix}/lib/libtessera.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_tessera_prefix}/include"
    INTERFACE_LINK_LIBRARIES "Threads::Threads;$<$<NOT:$<PLATFORM_ID:Windows>>:m>")
  unset(_tessera_prefix)
endif()
