#pragma once

#include <rpc/rpc.h>

namespace rpcbench {

/// Answers NFSv3's NULL, READ and WRITE on a synthetic file, the same way on any transport.
///
/// Nothing is stored, so a restart loses nothing and clients cannot disturb each other. The handle
/// is a pattern's stamp: READ returns that pattern, and WRITE fails unless it carries it. With a
/// stamp of 0, the data is neither made nor looked at.
void register_service(SVCXPRT* listener);

}  // namespace rpcbench
