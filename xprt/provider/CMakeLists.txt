xprtrdma_layer(provider USES xprtrdma_base SOURCES providers.cpp)
