#pragma once

// The library's hints to the compiler. Without them a NULL call on iWARP takes about a quarter
// more instructions, by bench/compare --only instructions.

/// For the few functions through which every call passes. The compiler inlines all that such a
/// function calls, and all that those call, until it meets one of the two marks below.
#define XPRTRDMA_FAST_PATH [[gnu::hot, gnu::flatten]]

/// The same, for a part that only some calls take, or that several paths share. It stays a
/// function.
#define XPRTRDMA_SIDE_PATH [[gnu::flatten, gnu::noinline]]

/// For a function that is needed only now and then: to connect, grow a pool or fail. Without this
/// mark it would be copied into the fast paths, which can make the build take many minutes.
#define XPRTRDMA_SLOW_PATH [[gnu::cold, gnu::noinline]]
