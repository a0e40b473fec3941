#pragma once

#include "case_parts.h"

namespace bench {

/// [outer, length, inner] as [outer, inner, length].
inline Values as_rows(const Values& values, size_t length, size_t inner) {
  Values rows(values.size());
  for (size_t plane = 0; plane < values.size(); plane += length * inner) {
    for (size_t y = 0; y < length; ++y) {
      for (size_t x = 0; x < inner; ++x) rows[plane + x * length + y] = values[plane + y * inner + x];
    }
  }
  return rows;
}

/// Near 1, so that a long product stays a normal number.
template <class T>
Shared<T> factors(int64_t count) {
  std::vector<T> values = *random<T>(count, 1, 1.0F / 256);
  for (T& value : values) value = static_cast<T>(std::exp(static_cast<float>(value)));
  return share(std::move(values));
}

/// A template, so that a program links only the scan that it names.
template <class Args>
Case scan_case(const Workload& workload) {
  const lf::Dims shape{workload.sizes.at("B"), workload.sizes.at("M"), workload.sizes.at("N")};
  const int dim = std::stoi(workload.option("dim", "2"));
  const int64_t length = shape[dim];
  const int64_t inner = dim == 2 ? 1 : dim == 1 ? shape[2] : shape[1] * shape[2];
  const int64_t segments = workload.sizes.at("segments");
  const reference::ScanOptions base{std::same_as<Args, lf::CumprodArgs>, workload.option("exclusive") == "ON",
                                    workload.option("reverse") == "ON"};
  return case_of(workload, [=]<class T>(T) {
    const int64_t count = shape[0] * shape[1] * shape[2];
    const auto x = base.product ? factors<T>(count) : random<T>(count, 1);
    std::vector<int32_t> numbers(segments > 0 ? length : 0);
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      numbers[i] = static_cast<int32_t>(i * segments / length);
    const auto ids = share(std::move(numbers));
    const auto prepare = [=](auto& arena) {
      Args args{arena.input(shape, x), arena.template result<T>(shape), dim, base.exclusive, base.reverse};
      if (segments > 0) args.segment_ids = arena.input({length}, ids);
      return [all = arena.with_scratch(args), stream = arena.stream] { call_op(stream, all); };
    };
    return Problem{call_maker(prepare), [=](const Values& got) {
                     reference::ScanOptions options = base;
                     options.segment_ids = to_doubles(*ids);
                     const Values exact =
                         reference::scan(as_rows(to_doubles(*x), length, inner), length, options);
                     return lf::detail::worst_error<T>(as_rows(got, length, inner), exact, length,
                                                       base.product ? length : 0)
                         .over_bound;
                   }};
  });
}

}  // namespace bench
