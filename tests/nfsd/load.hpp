#pragma once

#include <cstring>
#include <deque>
#include <future>

#include "tests/nfsd/server.hpp"

namespace test {

/// Verified I/O through the non-blocking interface. Each slot has its own stretch of one file, to
/// which it writes new bytes, and which it then reads back, for as long as the load is run.
class Load {
public:
    Load(xprtrdma_transport* transport, Handle file, std::size_t depth, std::size_t size)
        : transport_(transport), file_(std::move(file)) {
        for (std::size_t i = 0; i < depth; ++i) {
            slots_.push_back({this, i * size, pattern(size, i), Data(size), {}, false});
        }
    }
    /// Closing the transport would otherwise call back into slots that are gone.
    ~Load() {
        going_ = false;
        for (const Slot& slot : slots_) {
            xprtrdma_cancel(transport_, slot.xid);
        }
    }

    void register_memory() {
        for (Slot& slot : slots_) {
            BOOST_REQUIRE_EQUAL(xprtrdma_register(transport_, slot.out.data(), slot.out.size()), 0);
            BOOST_REQUIRE_EQUAL(xprtrdma_register(transport_, slot.in.data(), slot.in.size()), 0);
        }
    }
    void deregister_memory() {
        for (Slot& slot : slots_) {
            BOOST_CHECK_EQUAL(xprtrdma_deregister(transport_, slot.out.data()), 0);
            BOOST_CHECK_EQUAL(xprtrdma_deregister(transport_, slot.in.data()), 0);
        }
    }

    /// The limit only keeps a broken build from hanging.
    void run_until(const std::function<bool()>& enough) {
        if (!std::exchange(going_, true)) {
            for (Slot& slot : slots_) {
                submit(slot);
            }
        }
        process_until(enough);
    }
    void run(std::size_t calls) {
        run_until([this, target = completed_ + calls] { return completed_ >= target; });
    }
    /// Keeps going while a fault is made or mended.
    void run_during(const std::string& command) {
        auto result = std::async(std::launch::async, labctl, command);
        run_until(
            [&] { return result.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
        result.get();
    }

    /// Lets the calls end, and returns what the file must now hold.
    Data finish() {
        going_ = false;
        process_until([&] { return in_flight_ == 0; });
        Data whole;
        for (const Slot& slot : slots_) {
            whole.insert(whole.end(), slot.out.begin(), slot.out.end());
        }
        return whole;
    }

private:
    struct Slot {
        Load* load;
        std::uint64_t offset;
        Data out;
        Data in;
        Data head;
        bool reading;
        std::uint32_t xid = 0;
    };

    void process_until(const std::function<bool()>& enough) {
        const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(120);
        while (!enough()) {
            BOOST_REQUIRE_GE(xprtrdma_process(transport_, 20), 0);
            BOOST_REQUIRE_MESSAGE(failure_.empty(), failure_);
            BOOST_REQUIRE_MESSAGE(std::chrono::steady_clock::now() < limit,
                                  "stuck: " << status_of(transport_).last_error);
        }
    }

    void submit(Slot& slot) {
        const auto size = static_cast<std::uint32_t>(slot.out.size());
        slot.xid = xprtrdma_next_xid(transport_);
        if (!slot.reading) {
            // A stamp in every 512 bytes tells this pass from the last.
            for (std::size_t at = 0; at + 4 <= size; at += 512) {
                std::memcpy(slot.out.data() + at, &slot.xid, 4);
            }
        } else {
            std::memset(slot.in.data(), 0, size);
        }
        slot.head = encoded([&](XDR* xdr) {
            const std::uint32_t procedure = slot.reading ? NFSPROC3_READ : NFSPROC3_WRITE;
            return put(xdr, {slot.xid, CALL, 2, NFS_PROGRAM, 3, procedure}) &&
                   put(xdr, {AUTH_SYS, 20, 0, 0, getuid(), getgid(), 0, AUTH_NONE, 0}) &&
                   put_opaque(xdr, file_.bytes) &&
                   put(xdr, {0, static_cast<std::uint32_t>(slot.offset), size}) &&
                   (slot.reading || put(xdr, {FILE_SYNC, size}));
        });
        static char pad[3];
        const iovec message[] = {{slot.head.data(), slot.head.size()},
                                 {slot.out.data(), size},
                                 {pad, (4 - size % 4) % 4}};
        const iovec destination{slot.in.data(), size};
        const xprtrdma_call call{
            sizeof call, message, slot.reading ? 1U : 3U, &destination, 1, 0, 0, done, &slot};
        if (xprtrdma_submit(transport_, &call) != 0) {
            failure_ = xprtrdma_last_error();
        }
        ++in_flight_;
    }

    static void done(void* context, const xprtrdma_reply* reply) {
        Slot& slot = *static_cast<Slot*>(context);
        Load& load = *slot.load;
        --load.in_flight_;
        ++load.completed_;
        const std::uint32_t ok = 0;
        if (reply->error != 0) {
            load.failure_ = reply->error_text;
        } else if (reply->results == 0 ||
                   std::memcmp(static_cast<const char*>(reply->message) + reply->results, &ok, 4) !=
                       0) {
            load.failure_ = "the server refused a call";
        } else if (slot.reading &&
                   (reply->placed != slot.in.size() ||
                    std::memcmp(slot.in.data(), slot.out.data(), reply->placed) != 0)) {
            load.failure_ = "wrong bytes at offset " + std::to_string(slot.offset);
        }
        slot.reading = !slot.reading;
        if (load.failure_.empty() && (load.going_ || slot.reading)) {
            load.submit(slot);
        }
    }

    xprtrdma_transport* transport_;
    Handle file_;
    std::deque<Slot> slots_;
    bool going_ = false;
    std::size_t in_flight_ = 0;
    std::size_t completed_ = 0;
    std::string failure_;
};

}  // namespace test
