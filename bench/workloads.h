#pragma once

#include <map>
#include <string>
#include <vector>

#include <lanefuse/core/data/dtype.h>

namespace bench {

/// One of ops/manifest's named workloads, in one of its dtypes.
struct Workload {
  std::string family;
  std::string op;
  std::string name;
  lanefuse::DType dtype;
  std::map<std::string, int64_t> sizes;
  std::map<std::string, std::string> options;  ///< A true one is "ON".
  int64_t bytes;
  int64_t flops;

  /// As in "norm/rms_norm/llama-3.1-8b-decode/M=1,N=4096/bf16".
  [[nodiscard]] std::string label() const;
  [[nodiscard]] std::string option(const std::string& key, const std::string& fallback = "") const;
};

const std::vector<Workload>& workloads();

/// The first whose label() holds all of these parts.
const Workload& find_workload(std::initializer_list<std::string> parts);

}  // namespace bench
