# The manual pages are written in Markdown, so that they can also be read in the repository.
# They use no tables, which go-md2man lays out badly.

find_program(XPRTRDMA_MD2MAN go-md2man)
if(NOT XPRTRDMA_MD2MAN)
    message(NOTICE "go-md2man was not found, so no manual pages will be installed")
    return()
endif()

# Installs NAME.SECTION.md as NAME.SECTION, and an alias for each other name in its NAME section.
function(page source)
    cmake_path(GET source STEM LAST_ONLY page)
    string(REGEX MATCH "[0-9]$" section ${page})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(READ ${source} text)

    # The title becomes the page's header, a link becomes its text, and "- `term`: text" becomes
    # a tagged paragraph.
    string(REGEX REPLACE "^# ([^(\n]+)\\(([0-9])\\)" "# \\1 \\2 xprtrdma ${PROJECT_VERSION}"
        text "${text}")
    string(REGEX REPLACE "\\[([^][]+)\\]\\([^)]+\\)" "\\1" text "${text}")
    string(REGEX REPLACE "\n- (`[^:\n]*(:[^ \n][^:\n]*)*): " "\n\n\\1\n: " text "${text}")
    file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/input.md "${text}")
    execute_process(COMMAND ${XPRTRDMA_MD2MAN} -in ${CMAKE_CURRENT_BINARY_DIR}/input.md
        OUTPUT_VARIABLE roff COMMAND_ERROR_IS_FATAL ANY)
    # go-md2man 2.0.2 asks for a font that groff 1.23 does not have.
    string(REPLACE "\\fC" "" roff "${roff}")
    string(REGEX REPLACE "\n\\.TH ([^ ]+ [0-9]) ([^\n]+)" "\n.TH \\1 \"\" \"\\2\"\n.ad l\n.nh"
        roff "${roff}")
    file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/${page} "${roff}")

    set(files ${CMAKE_CURRENT_BINARY_DIR}/${page})
    string(REGEX MATCH "## NAME\n\n[a-z_]+(,[a-z_, \n]+)-" names "${text}")
    string(REGEX MATCHALL "[a-z_]+" aliases "${CMAKE_MATCH_1}")
    foreach(alias IN LISTS aliases)
        file(CONFIGURE OUTPUT aliases/${alias}.${section} CONTENT ".so man${section}/${page}\n")
        list(APPEND files ${CMAKE_CURRENT_BINARY_DIR}/aliases/${alias}.${section})
    endforeach()
    install(FILES ${files} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

file(REMOVE_RECURSE ${CMAKE_CURRENT_BINARY_DIR}/aliases)
file(GLOB sources CONFIGURE_DEPENDS *.[137].md)
if(NOT XPRTRDMA_BUILD_TOOLS)
    list(FILTER sources EXCLUDE REGEX "\\.1\\.md$")
endif()
foreach(source IN LISTS sources)
    page(${source})
endforeach()
