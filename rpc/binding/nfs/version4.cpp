// RFC 8267 §6.

#include <bit>

#include "rpc/binding/nfs/fields.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc::nfs {
namespace {

/// One walk through a COMPOUND's arguments.
class Compound {
public:
    Compound(Cursor& arguments, CallShape& shape) noexcept : arguments_(arguments), shape_(shape) {}

    void describe() noexcept {
        const std::uint32_t tag = arguments_.word();
        arguments_.skip_padded(tag);
        add_padded(tag);
        const auto [minor_version, count] = arguments_.words<2>();
        if (minor_version > last_minor_version) {
            return;
        }
        for (std::uint32_t left = count; left > 0 && arguments_.ok(); --left) {
            take_operation();
        }
        if (!arguments_.ok() || !bounded_) {
            return;
        }
        // Linux's server gives a Write chunk to the wrong READ when an earlier one is empty, and
        // starts READLINK's at the length word. Such results travel in the reply instead.
        if (reads_ == 1 && placeable_) {
            shape_.max_result = read_count_;
            shape_.result_requested = true;
        } else {
            add_padded(read_count_);
        }
        shape_.max_reply = reply_bound(results_);
    }

private:
    void take_operation() noexcept {
        const Operation* operation = find_operation(arguments_.word());
        if (operation == nullptr) {
            arguments_.fail();
            return;
        }
        for (const Field field : operation->arguments) {
            if (field.kind == Kind::end) {
                break;
            }
            take_field(field);
        }
        results_ += operation->max_results;
        bounded_ = bounded_ && operation->bounded;
        if (operation->number == op_exchange_id) {
            shape_.introduces_client = true;
        } else if (operation->number == op_create_session) {
            shape_.confirms_client = shape_.reports_limits = true;
        }
        if (operation->number == op_readlink || (reads_ == 0 && !operation->walkable)) {
            placeable_ = false;
        }
    }

    void take_field(Field field) noexcept {
        switch (field.kind) {
        case Kind::write_data:
            take_item();
            break;
        case Kind::create_type:
            if (Cursor(arguments_).word() == type_link) {
                arguments_.skip(4);
                take_item();
            } else {
                skip_field(arguments_, field);
            }
            break;
        case Kind::read_count:
            add_padded(read_count_);
            read_count_ = take_count();
            ++reads_;
            break;
        case Kind::max_count:
            add_padded(std::uint64_t{take_count()} * field.size);
            break;
        case Kind::state_protection:
            results_ += std::uint64_t{skip_state_protection(arguments_)} * (4 + max_auth_bytes);
            break;
        case Kind::attribute_request:
            take_attribute_request();
            break;
        case Kind::stateids: {
            const std::uint64_t count = arguments_.word();
            arguments_.skip(16 * count);
            results_ += 4 * count;
            break;
        }
        default:
            skip_field(arguments_, field);
        }
    }

    std::uint32_t take_count() noexcept {
        const std::uint32_t count = arguments_.word();
        shape_.requested += count;
        return count;
    }

    void take_item() noexcept {
        const Extent item = arguments_.item();
        if (shape_.item.length == 0) {
            shape_.item = item;
        }
        arguments_.skip_padded(static_cast<std::uint32_t>(item.length));
    }

    void take_attribute_request() noexcept {
        const std::uint32_t words = arguments_.word();
        for (std::uint64_t word = 0; word < words && arguments_.ok(); ++word) {
            results_ += 4;  // A server may echo a bitmap of any length.
            const std::uint32_t wanted = arguments_.word();
            if (word == 0 && wanted >> attribute_maxread != 0) {
                shape_.reports_limits = true;
            }
            for (std::uint32_t bits = wanted; bits != 0 && bounded_; bits &= bits - 1) {
                const auto bit = static_cast<unsigned>(std::countr_zero(bits));
                const std::uint32_t size = max_attribute(32 * word + bit);
                results_ += size;
                bounded_ = size != 0;
            }
        }
    }

    void add_padded(std::uint64_t length) noexcept { results_ += (length + 3) / 4 * 4; }

    Cursor& arguments_;
    CallShape& shape_;
    /// Begins with the status, the tag's length and the count. Leaves out the latest READ's data.
    std::uint64_t results_ = 12;
    std::uint32_t read_count_ = 0;
    std::uint32_t reads_ = 0;
    bool bounded_ = true;
    /// Whether a lone READ's data may go to a Write chunk.
    bool placeable_ = true;
};

class Version4 final : public Binding {
public:
    [[nodiscard]] bool lists(std::uint32_t procedure) const noexcept override {
        return procedure <= proc_compound;
    }

    void describe(Cursor& arguments, CallShape& shape) const noexcept override {
        if (shape.procedure == proc_compound) {
            Compound(arguments, shape).describe();
        } else {
            shape.max_reply = reply_bound(0);
        }
    }

    bool seek_result(std::uint32_t procedure, Cursor& results) const noexcept override {
        return procedure == proc_compound && each_result(results, [&](std::uint32_t number) {
                   results.skip(number == op_read ? 4 : 0);  // eof
                   return number == op_read || number == op_readlink;
               });
    }
};

constexpr Version4 binding4;

}  // namespace

const Binding& version4() noexcept {
    return binding4;
}

}  // namespace xprtrdma::rpc::nfs
