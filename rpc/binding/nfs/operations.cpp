#include "rpc/binding/nfs/operations.hpp"

#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc::nfs {
namespace {

using enum Kind;

constexpr std::uint16_t stateid = 16;
constexpr std::uint16_t change_info = 20;
constexpr std::uint16_t max_handle = 128;
/// NFS4_OPAQUE_LIMIT. The XDR does not hold owner names to it, but servers do.
constexpr std::uint16_t max_name = 1024;
/// The XDR sets no limit on a bitmap either. Three words hold every attribute; this allows eight.
constexpr std::uint16_t max_bitmap = 4 + 8 * 4;

constexpr Field bitmap{array, 4};
constexpr Field lock_denied{denied, 28 + 4 + max_name};
/// A netid and a universal address, which are far shorter than 128 bytes each.
constexpr Field address_in_use{denied, 2 * (4 + 128)};
constexpr Field max_bytes{max_count, 1};
/// A READ_PLUS can return each byte as a segment of its own, with a type, an offset and a length.
constexpr Field max_segments{max_count, 20};
/// 32 flavours, each of which is at most RPCSEC_GSS with a mechanism's OID of 32 bytes.
constexpr Field flavors{counted, 4 + 32 * (16 + 32)};
/// The client ID and flags, state protection, and four names: owner, scope and implementation.
constexpr Field server_identity{counted, 16 + 24 + 2 * max_bitmap + 24 + 4 * (4 + max_name)};

// COPY_NOTIFY is left out: nothing bounds its list of servers, and no data travels with it.
constexpr Operation layouts[] = {
    {3, {4}, {8}},                                                       // ACCESS
    {4, {4 + stateid}, {stateid}},                                       // CLOSE
    {5, {12}, {8}},                                                      // COMMIT
    {6, {create_type, opaque, fattr}, {change_info, bitmap}},            // CREATE
    {7, {8}},                                                            // DELEGPURGE
    {8, {stateid}},                                                      // DELEGRETURN
    {9, {attribute_request}, {fattr}},                                   // GETATTR
    {10, {}, {Field{opaque, max_handle}}},                               // GETFH
    {11, {opaque}, {change_info}},                                       // LINK
    {12, {24, locker}, {stateid, lock_denied}},                          // LOCK
    {13, {28, opaque}, {lock_denied}},                                   // LOCKT
    {14, {8 + stateid + 16}, {stateid}},                                 // LOCKU
    {15, {opaque}},                                                      // LOOKUP
    {16},                                                                // LOOKUPP
    {17, {fattr}},                                                       // NVERIFY
    {18, {20, opaque, open_how, open_claim}, {40, bitmap, delegation}},  // OPEN
    {19, {4}},                                                           // OPENATTR
    {20, {stateid + 4}, {stateid}},                                      // OPEN_CONFIRM
    {21, {stateid + 12}, {stateid}},                                     // OPEN_DOWNGRADE
    {22, {opaque}},                                                      // PUTFH
    {23},                                                                // PUTPUBFH
    {24},                                                                // PUTROOTFH
    {25, {stateid + 8, read_count}, {4, read_data}},                     // READ
    {26, {20, max_bytes, bitmap}, {Field{counted, 16}}},                 // READDIR
    {27, {}, {link_text}},                                               // READLINK
    {28, {opaque}, {change_info}},                                       // REMOVE
    {29, {opaque, opaque}, {2 * change_info}},                           // RENAME
    {30, {8}},                                                           // RENEW
    {31},                                                                // RESTOREFH
    {32},                                                                // SAVEFH
    {33, {opaque}, {flavors}},                                           // SECINFO
    {34, {stateid, fattr}, {bitmap}},                                    // SETATTR
    {35, {8, opaque, 4, opaque, opaque, 4}, {16, address_in_use}},       // SETCLIENTID
    {36, {16}},                                                          // SETCLIENTID_CONFIRM
    {37, {fattr}},                                                       // VERIFY
    {38, {stateid + 12, write_data}, {16}},                              // WRITE
    {39, {8, opaque}},                                                   // RELEASE_LOCKOWNER
    {40, {4, callback_security}},                                        // BACKCHANNEL_CTL
    {41, {24}, {24}},                                                    // BIND_CONN_TO_SESSION
    {42, {8, opaque, 4, state_protection, implementation}, {server_identity}},  // EXCHANGE_ID
    {43,
     {40, {array, 4}, 24, {array, 4}, 4, callback_security},
     {Field{counted, 88}}},  // CREATE_SESSION
    {44, {16}},              // DESTROY_SESSION
    {45, {stateid}},         // FREE_STATEID
    {46,
     {4, bitmap, 24, bitmap, bitmap},
     {Field{counted, 28 + 3 * max_bitmap}}},                          // GET_DIR_DELEGATION
    {47, {20, max_bytes, bitmap}, {Field{counted, 8 + max_bitmap}}},  // GETDEVICEINFO
    {48, {4, {max_count, 16}, 16}, {Field{counted, 24}}},             // GETDEVICELIST
    {49, {36, {optional, 8}, {optional, 12}, 4, opaque}, {Field{optional, 8}}},  // LAYOUTCOMMIT
    {50, {36 + stateid, max_bytes}, {Field{counted, 8 + stateid}}},              // LAYOUTGET
    {51, {12, layout_return}, {Field{optional, stateid}}},                       // LAYOUTRETURN
    {52, {4}, {flavors}},                                                        // SECINFO_NO_NAME
    {53, {32}, {36}},                                                            // SEQUENCE
    {54, {opaque, opaque}, {Field{opaque, max_name}}},                           // SET_SSV
    {55, {stateids}, {Field{array, 4}}},                                         // TEST_STATEID
    {56, {4, open_claim}, {delegation}},                                         // WANT_DELEGATION
    {57, {8}},                                                                   // DESTROY_CLIENTID
    {58, {4}},                                                                   // RECLAIM_COMPLETE
    {59, {stateid + 16}},                                                        // ALLOCATE
    {60, {2 * stateid + 32, locations}, {Field{optional, stateid}, 28}},         // COPY
    {62, {stateid + 16}},                                                        // DEALLOCATE
    {63, {stateid + 16, bitmap}, {bitmap}},                                      // IO_ADVISE
    {64, {16 + stateid, {array, 24}}},                                           // LAYOUTERROR
    {65, {16 + stateid + 52, opaque}},                                           // LAYOUTSTATS
    {66, {stateid}},                                                             // OFFLOAD_CANCEL
    {67, {stateid}, {8, {optional, 4}}},                                         // OFFLOAD_STATUS
    {68, {stateid + 8, max_segments}, {Field{counted, 8}}},                      // READ_PLUS
    {69, {stateid + 12}, {12}},                                                  // SEEK
    {70, {stateid + 48, opaque}, {Field{optional, stateid}, 20}},                // WRITE_SAME
    {71, {2 * stateid + 24}},                                                    // CLONE
    {72, {opaque}, {unbounded}},                                                 // GETXATTR
    {73, {4, opaque, opaque}, {change_info}},                                    // SETXATTR
    {74, {8, max_bytes}, {Field{counted, 16}}},                                  // LISTXATTRS
    {75, {opaque}, {change_info}},                                               // REMOVEXATTR
};

constexpr int max_size(Field result) {
    switch (result.kind) {
    case opaque:
    case optional:
    case read_data:
        return 4 + result.size;
    case array:
        return max_bitmap;
    case fattr:
        return max_bitmap + 4;
    case link_text:
        return 4 + max_link;
    case delegation:  // The type, a stateid, recall, a space limit and an ACE.
        return 4 + stateid + 4 + 12 + 16 + max_name;
    default:
        return result.size;
    }
}

constexpr auto operations = [] {
    std::array<Operation, std::end(layouts)[-1].number + 1> table{};
    for (Operation operation : layouts) {
        int size = 8;
        for (const Field result : operation.results) {
            size += max_size(result);
            operation.bounded = operation.bounded && result.kind != unbounded;
            operation.walkable = operation.walkable && operation.bounded && result.kind != counted;
        }
        operation.max_results = static_cast<std::uint16_t>(size);
        table.at(operation.number) = operation;
    }
    const auto set = [&](Effect effect, std::initializer_list<std::size_t> numbers) {
        for (const std::size_t number : numbers) {
            table.at(number).effect = effect;
        }
    };
    set(Effect::none,
        {3, 5, 9, 10, 13, 15, 16, 17, 19, 22, 23, 24, 25, 26, 27, 30, 31, 32, 33, 37});
    set(Effect::none, {47, 48, 52, 55, 63, 67, 68, 69, 72, 74});
    set(Effect::files, {6, 11, 28, 29, 34, 38, 49, 59, 60, 62, 70, 71, 73, 75});
    return table;
}();

constexpr auto attribute_sizes = [] {
    std::array<std::uint16_t, 83> sizes{};
    const auto set = [&](std::uint16_t size, std::initializer_list<std::size_t> numbers) {
        for (const std::size_t number : numbers) {
            sizes.at(number) = size;
        }
    };
    set(4, {1, 2, 5, 6, 7, 9, 10, 11, 13, 14, 15, 16, 17, 18, 25, 26, 28, 29, 33, 34, 35, 46});
    set(4, {65, 66, 76, 77, 79, 82});
    set(8, {3, 4, 20, 21, 22, 23, 27, 30, 31, 38, 39, 40, 41, 42, 43, 44, 45, 55, 73, 74, 78, 81});
    set(12, {47, 49, 50, 51, 52, 53, 56, 57});  // times
    set(16, {8, 48, 54, 60, 70, 72});           // fsid, change_policy, times to set
    set(24, {69, 71});                          // retention_get, retentevt_get
    set(max_bitmap, {0, 75});                   // supported_attrs, suppattr_exclcreat
    set(4 + max_handle, {19});                  // filehandle
    set(4 + max_name, {36, 37});                // owner, owner_group
    return sizes;
}();

}  // namespace

const Operation* find_operation(std::uint32_t number) noexcept {
    return number < operations.size() && operations[number].number != 0 ? &operations[number]
                                                                        : nullptr;
}

std::uint32_t max_attribute(std::uint64_t number) noexcept {
    return number < attribute_sizes.size() ? attribute_sizes[number] : 0;
}

}  // namespace xprtrdma::rpc::nfs
