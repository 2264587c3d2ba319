// Any text is refused with EINVAL and a whole sentence, or gives values that are within their
// ranges and can be typed back in.

#include <cerrno>

#include "rpc/options/table.hpp"
#include "tests/fuzz/fuzz.hpp"

using namespace xprtrdma;
using namespace xprtrdma::rpc;

void fuzz(Bytes input) {
    const std::string text(reinterpret_cast<const char*>(input.data()), input.size());
    Options options;
    try {
        options = parse_options(text.c_str());
    } catch (const Error& error) {
        HOLDS(error.fault().code() == EINVAL);
        HOLDS(std::strlen(error.what()) < 511);
        return;
    }
    static const Options defaults;
    for (const Option& option : option_table()) {
        const Values& values = option.values;
        if (values.form == Form::addresses) {
            HOLDS((options.*option.place.list).size() <= values.most);
            continue;
        }
        const std::uint64_t value = option.place.get(options);
        if (value == option.place.get(defaults)) {
            continue;
        }
        HOLDS(values.most == 0 || (value >= values.least && value <= values.most));
        if (values.form != Form::flag) {
            const std::string typed = std::string(option.name) + "=" + option.value(options);
            HOLDS(option.place.get(parse_options(typed.c_str())) == value);
        }
    }
}
