target_sources(xprtrdma_layers PRIVATE providers.cpp)
