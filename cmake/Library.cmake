# The shared and the static library, both made of every layer's objects.

get_property(objects GLOBAL PROPERTY XPRTRDMA_OBJECTS)
add_library(xprtrdma SHARED ${objects})
add_library(xprtrdma_static STATIC ${objects})
add_library(xprtrdma::xprtrdma ALIAS xprtrdma)
add_library(xprtrdma::static ALIAS xprtrdma_static)

foreach(library xprtrdma xprtrdma_static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME xprtrdma LINKER_LANGUAGE CXX)
    target_include_directories(${library} PUBLIC
        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${library}
        PUBLIC PkgConfig::tirpc
        PRIVATE PkgConfig::rdma PkgConfig::isal Threads::Threads)
endforeach()
set_target_properties(xprtrdma PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
