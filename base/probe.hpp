#pragma once

#include <sys/sdt.h>

/// A USDT probe in provider "xprtrdma": one no-op instruction until a tracer attaches.
/// docs/troubleshooting.md lists them.
#define XPRTRDMA_PROBE(name, first, second) STAP_PROBE2(xprtrdma, name, first, second)
