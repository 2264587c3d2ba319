#pragma once

// RPC messages built word by word, from the layouts of RFC 5531.

#include <boost/test/unit_test.hpp>
#include <tuple>
#include <vector>

#include "rpc/binding/binding.hpp"
#include "tests/support/xdr_data.hpp"

namespace xprtrdma::rpc::messages {

using xdr_data::opaque;

struct Xdr {
    Xdr() = default;
    Xdr(std::uint32_t word) : bytes(4) { store32(bytes.data(), word); }
    Xdr(xdr_data::Data data) : bytes(std::move(data)) {}
    /// Joins its parts.
    Xdr(std::initializer_list<Xdr> parts) {
        for (const Xdr& part : parts) {
            bytes.insert(bytes.end(), part.bytes.begin(), part.bytes.end());
        }
    }
    [[nodiscard]] std::size_t size() const { return bytes.size(); }

    std::vector<std::byte> bytes;
};

/// Bytes that derail a walk which takes them for a length or a discriminant.
inline Xdr filler(std::size_t length) {
    Xdr xdr;
    xdr.bytes.assign(length, std::byte{0xa5});
    xdr.bytes.resize((length + 3) / 4 * 4);
    return xdr;
}

inline const Xdr u32 = filler(4);
inline const Xdr u64 = filler(8);
inline const Xdr auth_none{0, 0};

inline Xdr call(std::uint32_t program, std::uint32_t version, std::uint32_t procedure,
                const Xdr& arguments, const Xdr& credential = auth_none) {
    return {0x01020304, 0, 2, program, version, procedure, credential, auth_none, arguments};
}

/// With the longest verifier.
inline Xdr reply(const Xdr& results) {
    return {0x01020304, 1, 0, 6, opaque(400), 0, results};
}

/// Describes the first `length` bytes, cut in two at `cut`. Each piece is an allocation of its
/// own, so that AddressSanitizer sees any read beyond it.
inline std::optional<CallShape> describe_part(const Xdr& message, std::size_t cut,
                                              std::size_t length) {
    const std::byte* start = message.bytes.data();
    const std::vector<std::byte> head(start, start + cut);
    const std::vector<std::byte> tail(start + cut, start + length);
    const iovec parts[] = {{}, as_iovec(head), {}, as_iovec(tail)};
    CallShape shape;
    return Bindings().describe(Scatter(parts), shape) ? std::optional(shape) : std::nullopt;
}

inline bool same(const CallShape& a, const CallShape& b) {
    const auto fields = [](const CallShape& s) {
        return std::tie(s.xid, s.procedure, s.binding, s.item.offset, s.item.length, s.max_result,
                        s.result_requested, s.gss_wrapped, s.max_reply);
    };
    return fields(a) == fields(b);
}

/// Also checks that no way of scattering the call changes the answer, and that a call cut short
/// says nothing that the whole call does not.
inline CallShape shape_of(const Xdr& message) {
    const std::size_t size = message.size();
    const auto described = describe_part(message, size, size);
    BOOST_REQUIRE(described.has_value());
    const CallShape whole = *described;
    std::vector<iovec> single_bytes{as_iovec(message.bytes)};
    for (std::size_t at = 0; at < size; ++at) {
        single_bytes.push_back(as_iovec({&message.bytes[at], 1}));
        const auto split = describe_part(message, at, size);
        const CallShape cut = describe_part(message, at / 2, at).value_or(CallShape{});
        const Extent item = at >= whole.item.offset ? whole.item : Extent{};
        if (!split || !same(*split, whole)) {
            BOOST_FAIL("differs when split at " << at);
        }
        if (cut.item.length != item.length || (item.length > 0 && cut.item.offset != item.offset) ||
            (cut.max_result != 0 && cut.max_result != whole.max_result) ||
            (cut.max_reply && cut.max_reply != whole.max_reply)) {
            BOOST_FAIL("differs when cut short at " << at);
        }
    }
    single_bytes.push_back(as_iovec(message.bytes));
    CallShape sliced;
    BOOST_CHECK(Bindings().describe(Scatter(single_bytes).slice(size, size), sliced));
    BOOST_CHECK(same(sliced, whole));
    return whole;
}

/// `message` ends with the length word of an item of `length` bytes.
inline void check_result_ends(const CallShape& shape, const Xdr& message, std::size_t length) {
    const Extent item = find_result(shape, message.bytes).value_or(Extent{});
    BOOST_CHECK_EQUAL(item.offset, message.size());
    BOOST_CHECK_EQUAL(item.length, length);
    for (std::size_t at = 0; at < message.size(); ++at) {
        const std::vector<std::byte> cut(message.bytes.data(), message.bytes.data() + at);
        if (find_result(shape, cut)) {
            BOOST_FAIL("found an item in the first " << at << " bytes");
        }
    }
}

/// The bound holds this reply, and wastes at most `slack` bytes.
inline void check_bound(const CallShape& shape, const Xdr& longest, std::size_t slack) {
    BOOST_CHECK_GE(shape.max_reply.value_or(0), longest.size());
    BOOST_CHECK_LE(shape.max_reply.value_or(0), longest.size() + slack);
}

}  // namespace xprtrdma::rpc::messages
