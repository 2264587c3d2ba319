#pragma once

// The structs that an application passes begin with their size, so that they can grow at the end.
// The application may have been built with older or newer headers than the library.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "rpc/api/boundary.hpp"
#include "xprtrdma/xprtrdma.h"

namespace xprtrdma::rpc {

/// Where each struct ended in the first release. These never change.
template <typename Struct>
constexpr std::size_t first_size = 0;
template <>
inline constexpr std::size_t first_size<xprtrdma_call> = offsetof(xprtrdma_call, context) +
                                                         sizeof(void*);
template <>
inline constexpr std::size_t first_size<xprtrdma_procedure> = offsetof(xprtrdma_procedure,
                                                                       result_item) +
                                                              sizeof(std::uint32_t);
template <>
inline constexpr std::size_t first_size<xprtrdma_status> = offsetof(xprtrdma_status, last_error) +
                                                           sizeof(xprtrdma_status::last_error);

/// Throws Error unless `size` is one that some release's struct could have.
void check_size(std::size_t size, std::size_t first, const char* what);
/// Throws Error unless the bytes from `ours` to `size` are zeros.
void check_nothing_newer(const void* given, std::size_t size, std::size_t ours, const char* what);

/// Returns the application's struct in this library's layout, which may be in `copy`. Fields that
/// it lacks read as zero. Fields that the library lacks must be zero.
template <typename Struct>
const Struct& read_sized(const Struct* given, Struct& copy, const char* what) {
    static_assert(first_size<Struct> > 0);
    const std::size_t size = required(given, what)->size;
    if (size == sizeof(Struct)) {
        return *given;
    }
    check_size(size, first_size<Struct>, what);
    check_nothing_newer(given, size, sizeof(Struct), what);
    copy = {};
    std::memcpy(&copy, given, std::min(size, sizeof(Struct)));
    return copy;
}

/// Fills in as much of the application's struct as both sides know, and sets its size to that.
template <typename Struct>
void write_sized(Struct* given, Struct value, const char* what) {
    static_assert(first_size<Struct> > 0);
    value.size = std::min(required(given, what)->size, sizeof(Struct));
    check_size(value.size, first_size<Struct>, what);
    std::memcpy(given, &value, value.size);
}

}  // namespace xprtrdma::rpc
