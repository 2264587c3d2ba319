#pragma once

#include <string>

#include "bench/load/measure.hpp"
#include "bench/report/devices.hpp"

/// Each function gives one line, without its newline.
namespace rpcbench {

/// The column of threads comes last, and only if it is asked for.
std::string result_heading(bool with_threads);
std::string table_row(const Measurement& result, bool with_threads);
std::string json_row(const Measurement& result);

std::string device_heading();
std::string table_row(const DeviceInfo& device);
std::string json_row(const DeviceInfo& device);

}  // namespace rpcbench
