#pragma once

// Containers that link their members in place, so that moving one between them allocates nothing.
// They do not own their members.

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/slist.hpp>

#include "base/immovable.hpp"

namespace xprtrdma {

using UncheckedLinks = boost::intrusive::link_mode<boost::intrusive::normal_link>;

/// A base for objects that are on at most one List at a time.
using Linked = boost::intrusive::list_base_hook<UncheckedLinks>;

/// Boost's list, except that whatever takes a member out also returns it.
template <typename T>
class List : public boost::intrusive::list<T, boost::intrusive::base_hook<Linked>> {
public:
    T& remove(T& member) noexcept {
        this->erase(this->iterator_to(member));
        return member;
    }
    T& pop_front() noexcept { return remove(this->front()); }
    T& pop_back() noexcept { return remove(this->back()); }
};

/// A base for objects that are on at most one Stack at a time.
using Stacked = boost::intrusive::slist_base_hook<UncheckedLinks>;

/// Idle objects. The latest is reused first, while it is still in the cache.
template <typename T>
class Stack : public boost::intrusive::slist<T, boost::intrusive::base_hook<Stacked>,
                                             boost::intrusive::constant_time_size<false>,
                                             boost::intrusive::linear<true>> {
public:
    void push(T& member) noexcept { this->push_front(member); }
    T& pop() noexcept {
        T& member = this->front();
        this->pop_front();
        return member;
    }
};

}  // namespace xprtrdma
