#pragma once

#include <dlfcn.h>

#include <boost/test/unit_test.hpp>
#include <string>

#include "tests/libnfs/stand_in.hpp"

namespace test {

/// A process can have only one libnfs, so each variant needs a run of its own.
inline const StandIn& load_stand_in(const std::string& variant) {
    const std::string path = XPRTRDMA_BINARY_DIR "/tests/libnfs/" + variant + "/libnfs.so";
    void* const library = dlopen(path.c_str(), RTLD_NOW);
    BOOST_REQUIRE_MESSAGE(library != nullptr, "cannot load " << path);
    return *static_cast<const StandIn*>(dlsym(library, "stand_in"));
}

}  // namespace test
