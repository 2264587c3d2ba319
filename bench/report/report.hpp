#pragma once

#include <string>

#include "bench/load/measure.hpp"
#include "bench/report/devices.hpp"

/// Each function gives one line, without its newline.
namespace rpcbench {

std::string result_heading();
std::string table_row(const Result& result);
std::string json_row(const Result& result);

std::string device_heading();
std::string table_row(const Device& device);
std::string json_row(const Device& device);

}  // namespace rpcbench
