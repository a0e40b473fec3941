#include <algorithm>

#include <lanefuse/core/error.h>

#include "workloads.h"

namespace bench {
namespace {

namespace lf = lanefuse;

int64_t item_size(lf::DType dtype) { return static_cast<int64_t>(lf::size_of(dtype)); }

std::vector<Workload> from_manifest() {
  std::vector<Workload> all;
  const auto add = [&](const char* family, const char* op, const char* name, lf::DType dtype,
                       std::initializer_list<std::pair<const char*, int64_t>> sizes,
                       std::initializer_list<std::pair<const char*, const char*>> options, int64_t bytes,
                       int64_t flops) {
    all.push_back({family,
                   op,
                   name,
                   dtype,
                   {sizes.begin(), sizes.end()},
                   {options.begin(), options.end()},
                   bytes,
                   flops});
  };
#include "workloads.inc"
  return all;
}

}  // namespace

std::string Workload::label() const {
  std::string text;
  for (const auto& [key, size] : sizes) text += lf::detail::join(text.empty() ? "" : ",", key, '=', size);
  return lf::detail::join(family, '/', op, '/', name, '/', text, '/', dtype);
}

std::string Workload::option(const std::string& key, const std::string& fallback) const {
  return options.contains(key) ? options.at(key) : fallback;
}

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all = from_manifest();
  return all;
}

const Workload& find_workload(std::initializer_list<std::string> parts) {
  for (const Workload& workload : workloads()) {
    const std::string label = workload.label();
    if (std::ranges::all_of(parts,
                            [&](const std::string& part) { return label.find(part) != std::string::npos; }))
      return workload;
  }
  throw std::invalid_argument("the manifest has no such workload of " + *parts.begin());
}

}  // namespace bench
