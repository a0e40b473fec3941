#pragma once

#include <lanefuse/core/execution_model/op_object.h>

// What the norms' op objects are made with. M is the number of rows and N their length.

namespace lanefuse {

struct RmsNormConfig {
  Commitment<int64_t> M{};
  Commitment<int64_t> N{};
  Commitment<DType> dtype{};
  float eps = 1e-6F;
  float weight_offset = 0.0F;
};

struct LayerNormConfig {
  Commitment<int64_t> M{};
  Commitment<int64_t> N{};
  Commitment<DType> dtype{};
  float eps = 1e-5F;
};

namespace detail {

template <class Config>
class NormObject : public OpObject<Config> {
 public:
  using OpObject<Config>::OpObject;

 protected:
  void call(const char* op, AnyStream auto stream, const auto& args) const {
    const Inferred x{op, "x", args.x};
    x.expect("M", this->config().M, args.x.extent().rows());
    x.expect("N", this->config().N, args.x.extent().width);
    x.expect("dtype", this->config().dtype, args.x.dtype());
    OpObject<Config>::call(stream, args);
  }
};

}  // namespace detail
}  // namespace lanefuse
