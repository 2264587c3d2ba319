#pragma once

// XDR (RFC 4506) as bytes that can be joined and compared.

#include <cstddef>
#include <initializer_list>

#include "tests/support/pattern.hpp"

namespace xdr_data {

using Data = std::vector<std::byte>;
using test::pattern;

inline Data words(std::initializer_list<std::uint32_t> list) {
    Data out(4 * list.size());
    std::byte* at = out.data();
    for (const std::uint32_t word : list) {
        for (int shift = 24; shift >= 0; shift -= 8) {
            *at++ = static_cast<std::byte>(word >> shift);
        }
    }
    return out;
}

inline Data operator+(Data front, const Data& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

inline Data length_word(const Data& item) {
    return words({static_cast<std::uint32_t>(item.size())});
}

/// An opaque<> that holds `item`.
inline Data opaque(const Data& item) {
    return length_word(item) + item + Data((4 - item.size() % 4) % 4);
}

/// An opaque<> that holds a pattern of this length.
inline Data opaque(std::size_t length) {
    return opaque(pattern<Data>(length));
}

}  // namespace xdr_data
