#include <algorithm>

#include "tests/xprt/fabric.hpp"

namespace model {

using xprt::Completion;

namespace {

Link::Break break_for(int code) {
    switch (code) {
    case ENODEV:
        return Link::Break::device_removed;
    case EOPNOTSUPP:
        return Link::Break::window_refused;
    case ENETDOWN:
        return Link::Break::port_down;
    case ESTALE:
        return Link::Break::stale_connection;
    default:
        return Link::Break::connection;
    }
}

}  // namespace

Link::Link(Fabric& fabric, const xprt::Route& route)
    : port(route.server.port()), serial(fabric.attempts), fabric_(fabric) {
    fabric_.links.push_back(this);
}

Link::~Link() {
    MUST(destroyed_);
}

std::shared_ptr<mr::ProtectionDomain> Link::share_protection_domain() const noexcept {
    MUST(nic && state() != State::resolving);
    return nic;
}

Bytes Link::peer_private_data() const noexcept {
    MUST(state() == State::established);
    return their_data;
}

xprt::QueueSizes Link::create(xprt::QueueSizes wanted) {
    MUST(state() == State::resolved && sizes_.send == 0);
    if (const int code = fabric_.fail(Step::create, port)) {
        throw Error(code, "cannot create");
    }
    if (!fabric_.queues_fit(wanted)) {
        throw Error(ENOMEM, "cannot pin the queues");
    }
    const xprt::QueueSizes& most = fabric_.limits;
    return sizes_ = {std::min(wanted.send, most.send), std::min(wanted.receive, most.receive),
                     std::min(wanted.inline_data, most.inline_data)};
}

void Link::connect(Bytes private_data) noexcept {
    if (state() != State::broken) {
        MUST(state() == State::resolved);
        our_data.assign(private_data.begin(), private_data.end());
        enter(State::connecting);
        far_state_ = far_state_ == State::broken ? far_state_ : State::connecting;
    }
}

void Link::receive(const xprt::Local& buffer) noexcept {
    MUST(!destroyed_ && receives() + staged_receives_.size() < sizes_.receive);
    nic->check_local(buffer);
    staged_receives_.push_back(buffer);
}

void Link::stage(Request request) {
    MUST(!destroyed_ && (state() == State::established || state() == State::broken));
    MUST(requests_.size() < sizes_.send);
    requests_.push_back(std::move(request));
}

void Link::send(const xprt::Send& send) noexcept {
    const Bytes message = send.message.memory;
    MUST(!send.invalidate && (!send.inline_data || message.size() <= sizes_.inline_data));
    nic->check_local(send.message);
    stage({.kind = send.inline_data ? 'n' : 's',
           .send = send,
           .contents = {message.begin(), message.end()}});
    fabric_.remote.staged(*this, message);
}

void Link::bind(const mr::Bind& bind) noexcept {
    stage({.kind = 'b', .bind = bind});
}

void Link::invalidate(std::uint32_t key) noexcept {
    stage({.kind = 'i', .key = key});
}

void Link::signal(std::uint64_t id) noexcept {
    MUST(requests_.size() > posted_ && !requests_.back().id);
    requests_.back().id = id;
}

void Link::flush() noexcept {
    MUST(!destroyed_);
    if (const int code = fabric_.fail(Step::post, port)) {
        // No descriptor announces this.
        broken_by().set(code, "cannot post");
        far_state_ = State::broken;
    }
    fabric_.receive_posts += staged_receives_.empty() ? 0 : 1;
    receives_.insert(receives_.end(), staged_receives_.begin(), staged_receives_.end());
    staged_receives_.clear();
    if (posted_ < requests_.size() && !fabric_.posts.empty()) {
        fabric_.posts += ' ';
    }
    for (; posted_ < requests_.size(); ++posted_) {
        const Request& request = requests_[posted_];
        fabric_.posts += static_cast<char>(request.id ? request.kind - 'a' + 'A' : request.kind);
    }
    fabric_.remote.flushed(*this);
}

std::size_t Link::poll(std::span<Completion> out, bool spinning) noexcept {
    MUST(!destroyed_);
    if (!std::exchange(fired_, false) && !pending_ && !spinning) {
        return 0;
    }
    if (far_state_ == State::broken) {
        set_break_kind(break_for(cause_));
        broken_by().set(cause_, "the link was cut");
    } else {
        enter(far_state_);
    }
    std::size_t count = 0;
    for (; count < out.size() && (acknowledged_ > 0 || !received_.empty()); ++count) {
        if (received_.empty() || (acknowledged_ > 0 && fabric_.sends_first())) {
            out[count] = retire();
        } else {
            out[count] = received_.front().first;
            fabric_.remote.seen(*this, received_.front().second);
            received_.pop_front();
        }
    }
    pending_ = count == out.size();
    return count;
}

Completion Link::retire() {
    for (;;) {
        const Request request = std::move(requests_.front());
        requests_.pop_front();
        --acknowledged_, --run_, --posted_;
        // Until now the device may have read it again, to retransmit. Some ignore the inline flag.
        MUST(std::ranges::equal(request.contents, request.send.message.memory));
        if (request.id) {
            return {.id = *request.id};
        }
    }
}

void Link::disconnect() noexcept {
    MUST(!destroyed_);
    if (state() == State::established) {
        fabric_.remote.dropped(*this);
    }
    broken_by().set(ECONNRESET, "disconnected");
    far_state_ = State::broken;
}

void Link::destroy() noexcept {
    MUST(!destroyed_ && state() == State::broken);
    for (const auto& [key, entry] : fabric_.exposed) {
        MUST(entry->link != this);
    }
    destroyed_ = true;
    std::erase(fabric_.links, this);
    fabric_.remote.destroyed(*this);
}

void Link::become(State state) {
    far_state_ = state;
    fired_ = true;
}

void Link::cut(int code) {
    if (far_state_ != State::broken) {
        cause_ = code;
        become(State::broken);
    }
}

bool Link::work() {
    if (far_state_ != State::broken && nic && nic->removed) {
        cut(ENODEV);
    } else if (far_state_ == State::resolving) {
        std::weak_ptr<Nic>& shared = fabric_.devices[port % fabric_.devices.size()];
        shared = nic = shared.expired() ? std::make_shared<Nic>(fabric_) : shared.lock();
        const int code = fabric_.fail(Step::resolve, port);
        code != 0 ? cut(code) : become(State::resolved);
    } else if (far_state_ == State::connecting && !fabric_.black_hole) {
        their_data = fabric_.private_data;
        const int code = fabric_.fail(Step::connect, port);
        code != 0 ? cut(code) : become(State::established);
    } else if (alive() && run_ < posted_ &&
               !(fabric_.silent_binds && requests_[run_].kind == 'b')) {
        run(requests_[run_]);
        run_ += alive() ? 1 : 0;
    } else {
        return false;
    }
    return true;
}

void Link::run(const Request& request) {
    if (request.kind == 'b') {
        const int code = fabric_.fail(Step::bind, port);
        code != 0 ? cut(code) : nic->bind(request.bind, *this);
    } else if (request.kind != 'i') {
        fabric_.remote.delivered(*this, request.contents);
    } else if (!nic->invalidate(request.key, *this)) {
        MUST(abused);
        cut(EOPNOTSUPP);
    }
}

bool Link::acknowledge() {
    for (std::size_t next = acknowledged_; alive() && next < run_; ++next) {
        if (requests_[next].id) {
            acknowledged_ = next + 1;
            return fired_ = true;
        }
    }
    return false;
}

bool Link::deliver(Bytes message, std::optional<std::uint32_t> invalidate) {
    if (!alive()) {
        return false;
    }
    if (receives_.empty() || message.size() > receives_.front().memory.size() ||
        (invalidate && !nic->invalidate(*invalidate, *this))) {
        MUST(abused);
        cut(EPROTO);
        return false;
    }
    const MutableBytes buffer = receives_.front().memory.first(message.size());
    receives_.pop_front();
    std::ranges::copy(message, buffer.begin());
    received_.emplace_back(
        Completion{Completion::Queue::receive, invalidate.has_value(), invalidate.value_or(0),
                   static_cast<std::uint32_t>(message.size())},
        buffer);
    return fired_ = true;
}

std::byte* Link::reach(std::uint32_t key, std::uint64_t address, std::size_t length,
                       mr::Access access) {
    const Nic::Entry* entry = alive() ? nic->find(key) : nullptr;
    if (entry == nullptr || !allows(entry->access, access) || !entry->covers(address, length) ||
        (entry->window && entry->link != this)) {
        cut(EACCES);
        return nullptr;
    }
    return pointer_to(address);
}

bool Link::uses(std::uint32_t region) const {
    // A bind that has run is judged by its window. A Send may be read again until it is retired.
    for (std::size_t i = 0; i < requests_.size(); ++i) {
        const Request& request = requests_[i];
        if (request.send.message.lkey == region ||
            (i >= run_ && request.bind.region.lkey == region)) {
            return true;
        }
    }
    return std::ranges::any_of(receives_, [&](const auto& each) { return each.lkey == region; });
}

std::unique_ptr<xprt::QueuePair> Fabric::connect(const xprt::Route& route) {
    ++attempts;
    if (const int code = fail(Step::dial, route.server.port())) {
        throw Error(code, "cannot dial");
    }
    return std::make_unique<Link>(*this, route);
}

void Fabric::remove_device(unsigned index) {
    if (const auto nic = std::exchange(devices.at(index), {}).lock()) {
        nic->removed = true;
    }
}

bool Fabric::has_request_in(std::uint32_t region) const {
    return std::ranges::any_of(links, [&](const Link* link) { return link->uses(region); });
}

}  // namespace model
