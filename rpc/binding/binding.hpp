#pragma once

// Upper-layer bindings (RFC 8166 §6): which items of a message may travel in chunks, and how long a
// reply can be. Everything here only reads, allocates nothing, and takes any bytes.

#include <optional>

#include "base/scatter.hpp"

namespace xprtrdma::rpc {

class Binding;

/// What a call message says about itself and its reply.
struct CallShape {
    std::uint32_t xid = 0;
    std::uint32_t program = 0;
    std::uint32_t version = 0;
    std::uint32_t procedure = 0;
    /// Null for an undeclared program, or an unlisted procedure of a declared one.
    const Binding* binding = nullptr;
    /// The first eligible argument; its length is 0 if there is none.
    Extent item;
    /// The longest that the reply's eligible item can be. 0 unless the reply can hold exactly one,
    /// which find_result() will find.
    std::size_t max_result = 0;
    /// How many bytes of data or of directory entries the call asks for, in all.
    std::size_t requested = 0;
    /// Whether max_result is the length that this call asks for, so that a shorter destination is
    /// the caller's mistake. Otherwise it is only a ceiling, which a destination may lower.
    bool result_requested = false;
    /// RPCSEC_GSS integrity, privacy or control: neither the arguments nor the results are plain.
    bool gss_wrapped = false;
    /// Whether the reply can say how much the server takes in one call, as NFSv3's FSINFO does.
    bool reports_limits = false;
    /// Whether it is NFSv4.1's EXCHANGE_ID, and whether it is the CREATE_SESSION that confirms one.
    /// Linux's server refuses the second unless it comes from the address of the first.
    bool introduces_client = false;
    bool confirms_client = false;
    /// The longest RPC reply, header included, without the bytes and pad of that item.
    /// None if there is no known bound.
    std::optional<std::size_t> max_reply;
};

/// Finds the bindings of the programs that one client or server sees. It remembers the last
/// answer, so that a steady stream of calls takes no lock.
class Bindings {
public:
    /// Describes a call. False if `message` does not begin with a whole RPC call header.
    /// The message may end early: an item is reported once its length word has been seen, so the
    /// caller checks that it lies within the message. Nothing in a call that RPCSEC_GSS wraps is
    /// eligible (RFC 8166 §8.2.2.3).
    bool describe(const Scatter& message, CallShape& shape) noexcept;

private:
    std::uint32_t program_ = 0;
    std::uint32_t version_ = 0;
    std::uint64_t generation_ = 0;
    const Binding* last_ = nullptr;
};

/// Where the results begin in an RPC reply; 0 unless the call was accepted and ran.
std::size_t find_results(Bytes reply) noexcept;

/// The eligible item in the reply to a call of this shape: where its bytes begin, and what its
/// length word says. The bytes themselves need not be there. None if the reply holds no such item.
/// Of several it gives the first, whatever max_result is: a responder must use an offered chunk.
std::optional<Extent> find_result(const CallShape& shape, Bytes reply) noexcept;

}  // namespace xprtrdma::rpc
