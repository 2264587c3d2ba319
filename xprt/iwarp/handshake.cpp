#include "xprt/iwarp/handshake.hpp"

#include <cerrno>

namespace xprtrdma::xprt::iwarp {

void Handshake::request(const Address& server, Bytes private_data) noexcept {
    if (connect(socket_.get(), server.get(), server.size()) != 0 && errno != EINPROGRESS &&
        errno != EINTR) {
        fail(errno);
        return;
    }
    ours_.crc = want_crc_;
    queue(private_data);
}

void Handshake::accept(Bytes private_data) noexcept {
    ours_ = reply_to(theirs_, want_crc_);
    queue(private_data);
}

void Handshake::reject() noexcept {
    if (role_ == Role::responder && heard_ && out_size_ == 0) {
        ours_ = reply_to(theirs_, want_crc_);
        ours_.rejected = true;
        queue({});
        write();
    }
}

void Handshake::queue(Bytes private_data) noexcept {
    if (private_data.size() > max_private_data - enhanced_size) {
        fail(EINVAL, "the private data is longer than MPA allows");
        return;
    }
    Startup frame = ours_;
    frame.private_data = private_data;
    out_size_ = encode_startup(out_, frame, role_);
}

// While TCP is still connecting, a write has to wait; afterwards it reports how that went.
void Handshake::write() noexcept {
    if (writing()) {
        iovec rest{&out_[written_], out_size_ - written_};
        const Transfer sent = write_some(socket_, {&rest, 1}, true);
        written_ += sent.count;
        if (sent.error != 0) {
            fail(sent.error);
        }
    }
}

void Handshake::read() noexcept {
    if (heard_) {
        expect_silence();
        return;
    }
    const Role sender = role_ == Role::initiator ? Role::responder : Role::initiator;
    for (;;) {
        const StartupCheck check = check_startup({in_.data(), in_size_}, sender);
        switch (check.problem) {
        case StartupCheck::Problem::not_mpa:
            return fail(EPROTO, role_ == Role::initiator
                                    ? "a plain TCP service answered; give the port on which "
                                      "the server listens for iWARP"
                                    : "it is a plain TCP client; this port takes only iWARP");
        case StartupCheck::Problem::revision:
            return fail(EPROTO, "it uses an MPA revision other than 1 and 2");
        case StartupCheck::Problem::length:
            return fail(EPROTO, "its MPA frame has an impossible length");
        case StartupCheck::Problem::none:
            break;
        }
        if (in_size_ == check.size) {
            return judge();
        }
        iovec rest{&in_[in_size_], check.size - in_size_};
        const Transfer got = read_some(socket_, {&rest, 1});
        if (got.error != 0) {
            return fail(got.error);
        }
        if (got.count == 0) {
            return;
        }
        in_size_ += got.count;
    }
}

void Handshake::judge() noexcept {
    theirs_ = decode_startup({in_.data(), in_size_});
    heard_ = true;
    if (role_ == Role::initiator && theirs_.rejected) {
        fail(ECONNREFUSED, "the server rejected the request; see its log and its connection limit");
    } else if (theirs_.markers) {
        fail(EPROTO, "it needs MPA markers, which are not supported; turn them off there");
    } else if (role_ == Role::initiator && !acceptable_reply(theirs_)) {
        fail(EPROTO, "its MPA reply asks for a mode or a Read depth that was not offered");
    }
}

// An initiator sends nothing between its request and our reply (RFC 5044 §7.1.2).
void Handshake::expect_silence() noexcept {
    std::byte extra{};
    iovec room{&extra, 1};
    const Transfer got = read_some(socket_, {&room, 1});
    if (got.error != 0) {
        fail(got.error);
    } else if (got.count != 0) {
        fail(EPROTO, "it sent data before the MPA reply");
    }
}

void Handshake::fail(int code) noexcept {
    if (code == ECONNRESET || code == EPIPE) {
        fail(ECONNRESET, role_ == Role::initiator
                             ? "it hung up without an MPA reply; either the server is out of "
                               "connections or descriptors (see its log), or that port is not iWARP"
                             : "it hung up during start-up");
    } else if (code == ECONNREFUSED) {
        fail(code, "connection refused; is the server listening for iWARP there?");
    } else if (!fault_) {
        fault_.set(code, "cannot start iWARP with %s: %s; check the address and the route to it",
                   peer_, describe(code));
    }
}

void Handshake::fail(int code, const char* reason) noexcept {
    if (!fault_) {
        fault_.set(code, "cannot start iWARP with %s: %s", peer_, reason);
    }
}

}  // namespace xprtrdma::xprt::iwarp
