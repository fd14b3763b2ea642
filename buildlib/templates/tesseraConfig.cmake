# find_package(tessera) gives tessera::tessera, which is shared, and tessera::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

if(NOT TARGET tessera::tessera)
  get_filename_component(_tessera_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(tessera::tessera SHARED IMPORTED)
  set_target_properties(tessera::tessera PROPERTIES
    IMPORTED_LOCATION "${_tessera_prefix}/lib/libtessera.so"
    IMPORTED_SONAME libtessera.so
    INTERFACE_INCLUDE_DIRECTORIES "${_tessera_prefix}/include")
  add_library(tessera::static STATIC IMPORTED)
  set_target_properties(tessera::static PROPERTIES
    IMPORTED_LOCATION "${_tessera_prefix}/lib/libtessera.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_tessera_prefix}/include"
    INTERFACE_LINK_LIBRARIES "Threads::Threads;m")
  unset(_tessera_prefix)
endif()
