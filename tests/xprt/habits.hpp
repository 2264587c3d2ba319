#pragma once

// How other servers differ from RFC 8166 and from Linux's. docs/hardware.md describes each.

#include <cstddef>
#include <cstdint>

namespace model {

/// How many bytes follow an item of a given length.
enum class Pad : std::uint8_t { none, right, length_modulo_4 };

constexpr std::size_t pad_after(std::size_t length, Pad pad) {
    return pad == Pad::none ? 0 : pad == Pad::right ? (4 - length % 4) % 4 : length % 4;
}

enum class LongCalls : std::uint8_t { served, first_segment_only, refused, dropped };

/// The defaults are those of Linux's server.
struct Habits {
    const char* name = "Linux";
    /// The inline size in its private data, in KiB; 0 if it sends none.
    unsigned announced_kib = 4;
    /// What a server that sends no private data can in fact send and receive.
    std::size_t unannounced_size = 1024;
    std::uint32_t grant = 64;
    /// A longer one in a Write chunk or the Reply chunk aborts it.
    std::size_t longest_segment = SIZE_MAX;
    /// More draw ERR_CHUNK.
    std::size_t most_write_segments = 16;
    std::size_t most_other_segments = 16;
    LongCalls long_calls = LongCalls::served;
    Pad inline_pad = Pad::right;
    Pad placed_pad = Pad::none;
    /// Whether a Write chunk with no room for that pad aborts it. If not, the pad is cut short.
    bool needs_pad_room = false;
    /// Given a Reply chunk too, it leaves the Write chunk out and puts the item in the reply.
    bool ignores_write_chunk = false;
    /// If not 0, a message of up to this size comes inline with no chunk lists, whatever was
    /// offered. A longer reply never does.
    std::size_t always_inline = 0;
    /// A longer Read list makes it close the connection.
    std::size_t longest_read_list = SIZE_MAX;
};

constexpr Habits linux_nfsd{};
constexpr Habits ganesha{.name = "Ganesha",
                         .announced_kib = 0,
                         .unannounced_size = 4096,
                         .longest_segment = 1 << 20,
                         .inline_pad = Pad::length_modulo_4,
                         .placed_pad = Pad::length_modulo_4,
                         .ignores_write_chunk = true};
constexpr Habits vitastor{.name = "Vitastor",
                          .announced_kib = 256,
                          .grant = 15,
                          .most_write_segments = 1,
                          .long_calls = LongCalls::refused,
                          .inline_pad = Pad::none};
constexpr Habits chimera{.name = "Chimera",
                         .announced_kib = 0,
                         .unannounced_size = 4096,
                         .grant = 128,
                         .long_calls = LongCalls::dropped};
constexpr Habits illumos{.name = "illumos",
                         .announced_kib = 0,
                         .grant = 32,
                         .long_calls = LongCalls::first_segment_only,
                         .placed_pad = Pad::right,
                         .needs_pad_room = true};
constexpr Habits freebsd{.name = "FreeBSD",
                         .announced_kib = 0,
                         .unannounced_size = 4096,
                         .always_inline = 1024,
                         .longest_read_list = 1 << 20};

}  // namespace model
