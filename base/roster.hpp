#pragma once

#include <algorithm>
#include <memory>
#include <vector>

namespace xprtrdma {

/// Finds shared objects for as long as they have an owner. It keeps none alive.
template <typename T>
class Roster {
public:
    /// The member that `matches`, or else a new one made from `arguments`.
    template <typename Matches, typename... Arguments>
    std::shared_ptr<T> share(Matches matches, Arguments&&... arguments) {
        std::erase_if(members_, [](const auto& member) { return member.expired(); });
        for (const auto& known : members_) {
            if (auto member = known.lock(); member && matches(*member)) {
                return member;
            }
        }
        auto member = std::make_shared<T>(std::forward<Arguments>(arguments)...);
        members_.push_back(member);
        return member;
    }

    template <typename Visit>
    void each(Visit visit) const {
        for (const auto& known : members_) {
            if (const auto member = known.lock()) {
                visit(*member);
            }
        }
    }

private:
    std::vector<std::weak_ptr<T>> members_;
};

}  // namespace xprtrdma
