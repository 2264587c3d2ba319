#include "bench/nfs/nfs4.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <span>

#include "bench/nfs/nfs_status.hpp"
#include "bench/nfs/security.hpp"
#include "bench/support/text.hpp"

namespace rpcbench::nfs4 {
namespace {

// The numbers are those of RFC 7530.
constexpr rpcproc_t compound_procedure = 1;
constexpr std::uint32_t op_getattr = 9;
constexpr std::uint32_t op_lookup = 15;
constexpr std::uint32_t op_putrootfh = 24;
constexpr std::uint32_t op_secinfo = 33;
constexpr std::uint32_t maxread_attribute = 1U << 30;
constexpr std::uint32_t maxwrite_attribute = 1U << 31;
constexpr std::uint32_t error_noent = 2;
constexpr std::uint32_t error_wrongsec = 10016;
constexpr std::uint32_t error_minor_version = 10021;
/// The object identifier 1.2.840.113554.1.2.2, which some servers wrap in a DER tag and length.
constexpr std::string_view kerberos_mechanism = "\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";

/// An XDR stream that remembers whether anything failed, so that its user need ask only once.
class XdrStream {
public:
    explicit XdrStream(XDR* xdr) : xdr_(xdr) {}
    [[nodiscard]] bool good() const { return good_; }

    /// Encodes the argument, or decodes and returns a value, as the stream's direction decides.
    std::uint32_t word(std::uint32_t value = 0) {
        good_ = good_ && xdr_uint32_t(xdr_, &value) != 0;
        return value;
    }
    std::string opaque(std::string bytes = "") {
        constexpr std::uint32_t longest = 4096;
        const std::uint32_t length = word(static_cast<std::uint32_t>(bytes.size()));
        bytes.resize(std::min(length, longest));
        good_ = good_ && length <= longest && xdr_opaque(xdr_, bytes.data(), length) != 0;
        return bytes;
    }

private:
    XDR* xdr_;
    bool good_ = true;
};

using Codec = std::function<void(XdrStream&)>;

bool_t run_codec(XDR* xdr, Codec* codec) {
    XdrStream stream(xdr);
    (*codec)(stream);
    return stream.good() ? TRUE : FALSE;
}

void compound(CLIENT* client, Codec encode, Codec decode) {
    if (const clnt_stat failed =
            clnt_call(client, compound_procedure, as_xdrproc(run_codec), &encode,
                      as_xdrproc(run_codec), &decode, setup_timeout)) {
        throw Failure("COMPOUND failed: {}", explain_call(client, failed));
    }
}

struct CompoundStatus {
    std::uint32_t error = 0;
    /// How many operations ran, including one that failed.
    std::uint32_t operations = 0;
};

/// Sends PUTROOTFH, a LOOKUP for each name, and the operation that `arguments` encodes.
/// `results` decodes the results of that last operation, if it succeeds.
CompoundStatus walk(CLIENT* client, std::span<const std::string> names, const Codec& arguments,
                    const Codec& results) {
    const auto operations = static_cast<std::uint32_t>(names.size() + 2);
    const auto encode = [&](XdrStream& out) {
        out.opaque();  // The tag.
        out.word(0);   // The minor version.
        out.word(operations);
        out.word(op_putrootfh);
        for (const std::string& name : names) {
            out.word(op_lookup);
            out.opaque(name);
        }
        arguments(out);
    };
    CompoundStatus status;
    const auto decode = [&](XdrStream& in) {
        status.error = in.word();
        in.opaque();
        status.operations = in.word();
        if (status.error == 0) {
            for (std::uint32_t i = 0; i < operations; ++i) {
                in.word();  // The operation.
                in.word();  // Its status.
            }
            results(in);
        }
    };
    compound(client, encode, decode);
    return status;
}

/// The flavours with which the last of `names` may be looked up; none if the server does not say.
nfs::Flavours flavours_of(CLIENT* client, std::span<const std::string> names) {
    nfs::Flavours flavours;
    const auto arguments = [&](XdrStream& out) {
        out.word(op_secinfo);
        out.opaque(names.back());
    };
    walk(client, names.first(names.size() - 1), arguments, [&](XdrStream& in) {
        for (std::uint32_t left = in.word(); left > 0 && in.good(); --left) {
            if (flavours.emplace_back(in.word()) == RPCSEC_GSS) {
                const bool kerberos = in.opaque().ends_with(kerberos_mechanism);
                in.word();  // The quality of protection.
                const std::uint32_t service = in.word();
                if (kerberos && service >= 1 && service <= 3) {
                    flavours.back() = nfs::krb5_flavour + service - 1;
                }
            }
        }
    });
    return flavours;
}

nfs::TransferLimits decode_limits(XdrStream& in) {
    const std::uint32_t bitmap_words = in.word();
    const std::uint32_t present = bitmap_words > 0 ? in.word() : 0;
    for (std::uint32_t i = 1; i < bitmap_words && in.good(); ++i) {
        in.word();
    }
    in.word();  // The length of the values.
    const auto size = [&](std::uint32_t attribute) {
        if ((present & attribute) == 0) {
            return UINT32_MAX;
        }
        const std::uint32_t high = in.word();
        const std::uint32_t low = in.word();
        return high == 0 ? low : UINT32_MAX;
    };
    return {size(maxread_attribute), size(maxwrite_attribute)};
}

}  // namespace

bool has_minor_version(CLIENT* client, std::uint32_t minor) {
    // A COMPOUND without operations needs no session.
    const auto encode = [&](XdrStream& out) {
        out.opaque();
        out.word(minor);
        out.word(0);
    };
    std::uint32_t error = 0;
    compound(client, encode, [&](XdrStream& in) { error = in.word(); });
    return error != error_minor_version;
}

nfs::TransferLimits look_up_directory(CLIENT* client, const Target& target) {
    std::vector<std::string> names;
    for (const auto& name : std::filesystem::path(target.directory).relative_path()) {
        names.push_back(name);
    }
    nfs::TransferLimits limits;
    const auto arguments = [](XdrStream& out) {
        out.word(op_getattr);
        out.word(1);
        out.word(maxread_attribute | maxwrite_attribute);
    };
    const CompoundStatus status =
        walk(client, names, arguments, [&](XdrStream& in) { limits = decode_limits(in); });
    switch (status.error) {
    case 0:
        return limits;
    case error_noent:
        throw Failure(
            "cannot look up {}: no such directory; give its NFSv4 path, which starts at the export "
            "that has fsid=0, if there is one",
            target.text());
    case error_wrongsec:
        // SECINFO asks about a name in a directory, so NFSv4.0 cannot ask about the root.
        if (status.operations > 1 && !names.empty()) {
            const std::size_t reached = std::min<std::size_t>(status.operations - 1, names.size());
            nfs::require_auth_sys(target, flavours_of(client, std::span(names).first(reached)));
        }
        throw Failure(
            "cannot look up {}: the server refuses sec=sys, and probably wants Kerberos; add sys "
            "to the export's sec= option, or choose another export",
            target.text());
    default:
        throw Failure("cannot look up {}: {}", target.text(), explain_nfs_status(status.error));
    }
}

}  // namespace rpcbench::nfs4
