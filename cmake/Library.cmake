# The shared and the static library, which are made of the same objects.

# The tools and the tests use base/ too. All the other layers are one target, and so one unit. A call
# takes 8% more instructions if each layer is a unit of its own.
foreach(target xprtrdma_base xprtrdma_layers)
    add_library(${target} OBJECT)
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(${target} PUBLIC xprtrdma_boost)
    target_compile_options(${target} PRIVATE ${XPRTRDMA_PLT})
    xprtrdma_strict(${target})
endforeach()
target_link_libraries(xprtrdma_layers PRIVATE PkgConfig::rdma PkgConfig::isal PkgConfig::tirpc)

# From the bottom up: a layer includes only those before it.
foreach(layer base mr xprt xprt/responder xprt/iwarp xprt/verbs xprt/provider rpc rpc/tirpc rpc/libnfs)
    add_subdirectory(${layer})
endforeach()

set(objects $<TARGET_OBJECTS:xprtrdma_base> $<TARGET_OBJECTS:xprtrdma_layers>)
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
        PRIVATE PkgConfig::rdma PkgConfig::isal Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

# A project that enables only C does not link the C++ runtime by itself.
set(XPRTRDMA_CXX_RUNTIME ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM XPRTRDMA_CXX_RUNTIME ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
target_link_libraries(xprtrdma_static INTERFACE "$<INSTALL_INTERFACE:${XPRTRDMA_CXX_RUNTIME}>")
set_target_properties(xprtrdma_static PROPERTIES EXPORT_NAME static)

set(version_script ${CMAKE_CURRENT_LIST_DIR}/xprtrdma.map)
set_target_properties(xprtrdma PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${version_script})
target_link_options(xprtrdma PRIVATE LINKER:--version-script=${version_script})
xprtrdma_private_cxx_runtime(xprtrdma)
if(NOT XPRTRDMA_SANITIZER)
    target_link_options(xprtrdma PRIVATE LINKER:--no-undefined)
endif()
