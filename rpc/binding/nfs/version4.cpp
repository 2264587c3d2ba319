// RFC 8267 §6.

#include <bit>

#include "rpc/binding/nfs/fields.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc::nfs {
namespace {

constexpr std::uint32_t proc_compound = 1;
constexpr std::uint32_t last_minor_version = 2;
constexpr std::uint32_t op_readlink = 27;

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
            take_create_type();
            break;
        case Kind::read_count:
            add_padded(read_count_);
            read_count_ = arguments_.word();
            ++reads_;
            break;
        case Kind::max_count:
            add_padded(std::uint64_t{arguments_.word()} * field.size);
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

    void take_item() noexcept {
        const Extent item = arguments_.item();
        if (shape_.item.length == 0) {
            shape_.item = item;
        }
        arguments_.skip_padded(static_cast<std::uint32_t>(item.length));
    }

    void take_create_type() noexcept {
        constexpr std::uint32_t block_device = 3;
        constexpr std::uint32_t character_device = 4;
        constexpr std::uint32_t link = 5;
        const std::uint32_t type = arguments_.word();
        if (type == link) {
            take_item();
        } else if (type == block_device || type == character_device) {
            arguments_.skip(8);
        }
    }

    void take_attribute_request() noexcept {
        const std::uint32_t words = arguments_.word();
        for (std::uint64_t word = 0; word < words && arguments_.ok(); ++word) {
            results_ += 4;  // A server may echo a bitmap of any length.
            for (std::uint32_t bits = arguments_.word(); bits != 0 && bounded_; bits &= bits - 1) {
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
        if (procedure != proc_compound) {
            return false;
        }
        // The COMPOUND's status is that of its last operation, which may fail after a good READ.
        results.skip(4);
        results.skip_opaque();
        for (std::uint32_t left = results.word(); left > 0; --left) {
            const auto [number, code] = results.words<2>();
            const Operation* operation = find_operation(number);
            if (!results.ok() || operation == nullptr || code != status_ok) {
                return false;
            }
            for (const Field field : operation->results) {
                if (field.kind == Kind::end) {
                    break;
                }
                if (field.kind == Kind::read_data || field.kind == Kind::link_text) {
                    return true;
                }
                skip_field(results, field);
            }
        }
        return false;
    }
};

constexpr Version4 binding4;

}  // namespace

const Binding& version4() noexcept {
    return binding4;
}

}  // namespace xprtrdma::rpc::nfs
