tool(xprtrdma-stat job.cpp json.cpp main.cpp mountstats.cpp prometheus.cpp search.cpp table.cpp)
target_link_libraries(xprtrdma-stat PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
xprtrdma_release_only(xprtrdma-stat)
