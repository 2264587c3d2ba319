// Whatever a peer says gives usable thresholds, and they are the ones that it said (RFC 8797 §4).

#include "xprt/wire/private_data.hpp"

#include <string_view>

#include "tests/fuzz/fuzz.hpp"

using namespace xprtrdma;
using xprt::PrivateData;

void fuzz(Bytes input) {
    const std::optional<PrivateData> said = PrivateData::find(input);
    const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
    const std::size_t at = text.find("\xf6\xab\x0e\x18\x01");
    if (at == text.npos || at + 8 > text.size()) {
        HOLDS(!said);
        return;
    }
    const auto byte = [&](std::size_t i) { return std::to_integer<std::size_t>(input[at + i]); };
    HOLDS(said && said->remote_invalidation == (byte(5) % 2 == 1) &&
          said->send_size == byte(6) * 1024 + 1024 && said->receive_size == byte(7) * 1024 + 1024);
}
