#pragma once

#include <cstddef>

#include "base/immovable.hpp"

namespace xprtrdma {

/// A base for objects that are on at most one List or Stack at a time.
class Linked {
    template <typename>
    friend class List;
    template <typename>
    friend class Stack;
    Linked* previous_ = nullptr;
    Linked* next_ = nullptr;
};

/// A queue that links its members in place, so that moving one between lists allocates nothing.
/// It does not own them.
template <typename T>
class List : Immovable {
public:
    /// Stays valid when the member that it is at leaves the list.
    class Iterator {
    public:
        explicit Iterator(Linked* at) : at_(at), next_(at->next_) {}
        T& operator*() const { return static_cast<T&>(*at_); }
        Iterator& operator++() {
            at_ = next_;
            next_ = at_->next_;
            return *this;
        }
        bool operator==(const Iterator& other) const { return at_ == other.at_; }

    private:
        Linked* at_;
        Linked* next_;
    };

    List() { ends_.previous_ = ends_.next_ = &ends_; }

    [[nodiscard]] bool empty() const { return size_ == 0; }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] T& front() const { return static_cast<T&>(*ends_.next_); }
    [[nodiscard]] T& back() const { return static_cast<T&>(*ends_.previous_); }
    [[nodiscard]] Iterator begin() const { return Iterator(ends_.next_); }
    [[nodiscard]] Iterator end() const { return Iterator(&ends_); }

    void push_back(T& member) { insert(*ends_.previous_, member, ends_); }
    void push_front(T& member) { insert(ends_, member, *ends_.next_); }

    T& pop_front() { return remove(front()); }
    T& pop_back() { return remove(back()); }
    T& remove(T& member) {
        Linked& link = member;
        link.previous_->next_ = link.next_;
        link.next_->previous_ = link.previous_;
        --size_;
        return member;
    }

private:
    void insert(Linked& before, Linked& link, Linked& after) {
        link.previous_ = &before;
        link.next_ = &after;
        after.previous_ = &link;
        before.next_ = &link;
        ++size_;
    }

    mutable Linked ends_;
    std::size_t size_ = 0;
};

/// Idle objects, linked in place. The latest is reused first, while it is still in the cache.
template <typename T>
class Stack : Immovable {
public:
    [[nodiscard]] bool empty() const { return top_ == nullptr; }
    [[nodiscard]] T& top() const { return static_cast<T&>(*top_); }

    void push(T& member) {
        Linked& link = member;
        link.next_ = top_;
        top_ = &link;
    }
    T& pop() {
        T& member = top();
        top_ = top_->next_;
        return member;
    }

private:
    Linked* top_ = nullptr;
};

}  // namespace xprtrdma
