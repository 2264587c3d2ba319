#include "rpc/options/options.hpp"

#include <cerrno>
#include <charconv>
#include <cstdlib>

#include "base/quantity.hpp"
#include "rpc/options/mount_options.hpp"
#include "rpc/options/table.hpp"

namespace xprtrdma::rpc {
namespace {

using Number = std::optional<std::uint64_t>;

constexpr const char* variable = "XPRTRDMA_OPTIONS";

Number index_of(std::string_view word, std::string_view words) {
    const auto list = list_items(words, '|');
    const auto found = std::find(list.begin(), list.end(), word);
    return found == list.end() ? Number() : Number(found - list.begin());
}

Number parse_whole(std::string_view text) {
    const bool hex = text.starts_with("0x");
    std::uint64_t value = 0;
    const auto [end, error] =
        std::from_chars(text.begin() + (hex ? 2 : 0), text.end(), value, hex ? 16 : 10);
    return error == std::errc() && end == text.end() ? Number(value) : Number();
}

Number parse_value(const Values& values, std::string_view text) {
    Number value;
    switch (values.form) {
    case Form::flag:
        value = index_of(text, "off|on|no|yes|0|1|false|true");
        return value ? Number(*value % 2) : value;
    case Form::word:
        return index_of(text, values.text);
    case Form::size:
    case Form::kibibytes:
        value = parse_size(text);
        break;
    case Form::seconds:
        if (const auto seconds = take_decimal(text); seconds && (text.empty() || text == "s")) {
            value = exactly(std::round(*seconds * 1000));
        }
        break;
    default:
        value = parse_whole(text);
    }
    const bool fits = value && *value >= values.least && *value <= values.most &&
                      (values.form != Form::kibibytes || *value % kib == 0);
    return fits ? value : Number();
}

/// False if the option does not take this value.
bool assign(Options& options, const Option& option, std::string_view text, bool negated) {
    if (option.values.form == Form::addresses) {
        const auto list = list_items(text, '+');
        (options.*option.place.list).assign(list.begin(), list.end());
        return list.size() >= option.values.least && list.size() <= option.values.most;
    }
    const Number value = parse_value(option.values, lower_case(text));
    if (value) {
        option.place.set(options, negated ? 1 - *value : *value);
    }
    return value.has_value();
}

std::string known_names(bool in_environment) {
    std::string names;
    for (const Option& option : option_table()) {
        if (option.from_environment || !in_environment) {
            names.append(names.empty() ? "" : ", ").append(option.name);
        }
    }
    return names;
}

/// False if the table has no such option, or none that the environment may set.
bool apply_item(Options& options, std::string_view item, bool in_environment) {
    const std::size_t equals = item.find('=');
    const std::string name = lower_case(trimmed(item.substr(0, equals)));
    for (const Option& option : option_table()) {
        const bool is_flag = option.values.form == Form::flag;
        const bool negated = is_flag && name.starts_with("no") && name.substr(2) == option.name;
        if ((name != option.name && !negated) || (in_environment && !option.from_environment)) {
            continue;
        }
        const std::string_view bare = is_flag ? "on" : "";
        if (!assign(options, option, equals == item.npos ? bare : trimmed(item.substr(equals + 1)),
                    negated)) {
            throw Error(EINVAL, "bad option '%s'%s%s: %s takes %s", shortened(item).c_str(),
                        in_environment ? " in " : "", in_environment ? variable : "", name.c_str(),
                        option.range().c_str());
        }
        return true;
    }
    return false;
}

void apply_environment(Options& options) {
    const char* const text = secure_getenv(variable);
    for (const std::string_view item : list_items(text == nullptr ? "" : text, ',')) {
        if (!apply_item(options, item, true)) {
            throw Error(EINVAL,
                        "%s cannot set '%s': it sets only %s; give other options to the program",
                        variable, shortened(item).c_str(), known_names(true).c_str());
        }
    }
}

}  // namespace

Options parse_options(const char* text) {
    Options options;
    options.publish = secure_getenv(launcher_folder_variable) != nullptr;
    MountOptions mount;
    for (const std::string_view item : MountOptions::items_of(text == nullptr ? "" : text)) {
        if (!apply_item(options, mount.in_our_words(item), false) && !mount.take(item, options)) {
            // The names take most of the room that a message has.
            throw Error(EINVAL, "unknown option '%s'; commas join any of %s",
                        shortened(item, 30).c_str(), known_names(false).c_str());
        }
    }
    apply_environment(options);
    mount.finish(options);
    options.provider_settings.route_timeout =
        std::chrono::ceil<std::chrono::milliseconds>(options.transport.connect_timeout);
    return options;
}

void refuse_tcp(const Options& options, const char* function) {
    if (options.asks_for_tcp() || options.fallback == Fallback::tcp) {
        throw Error(EINVAL,
                    "%s cannot use TCP, which only libnfs and a CLIENT have; leave out %s=tcp",
                    function, options.asks_for_tcp() ? "proto" : "fallback");
    }
}

}  // namespace xprtrdma::rpc
