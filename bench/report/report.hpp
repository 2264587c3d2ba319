#pragma once

#include <string>

#include "bench/load/measure.hpp"
#include "bench/report/devices.hpp"

/// Each function gives one line, without its newline.
namespace rpcbench {

std::string result_heading();
std::string table_row(const Measurement& result);
std::string json_row(const Measurement& result);

std::string device_heading();
std::string table_row(const DeviceInfo& device);
std::string json_row(const DeviceInfo& device);

}  // namespace rpcbench
