#pragma once

/// XPRTRDMA_PROBE is a USDT probe in provider "xprtrdma": one no-op instruction until a tracer
/// attaches. A library that is built without SystemTap's header has no probes.
#if __has_include(<sys/sdt.h>)
#include <sys/sdt.h>
#define XPRTRDMA_PROBE(name, first, second) STAP_PROBE2(xprtrdma, name, first, second)
#else
#define XPRTRDMA_PROBE(name, first, second) ((void)sizeof(first), (void)sizeof(second))
#endif
