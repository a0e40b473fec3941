#include <ranges>

#include <lanefuse/core/data/checks.h>

#include "scene.h"

namespace {

template <class Body>
void with_typed(lf::DType dtype, const Body& body) {
  lf::detail::DTypeSet<float, fp16, bf16, lf::e4m3, int32_t, int64_t, uint8_t>::dispatch(dtype, body);
}

}  // namespace

reference::Format format_of(lf::DType dtype) {
  return dtype == lf::DType::bf16  ? reference::kBf16
         : dtype == lf::DType::f16 ? reference::kF16
                                   : reference::kF32;
}

int64_t Draws::length(int64_t most) {
  const int64_t limit =
      int64_t{1} << below(static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(most))));
  const int64_t drawn = limit + below(limit);
  return one_in(2) && drawn > 8 ? drawn / 8 * 8 : drawn;
}

lf::Dims Draws::shape(int64_t most_elements) {
  std::vector<int64_t> sizes(1 + below(one_in(3) ? lf::detail::kMaxRank : 3));
  for (int64_t& size : sizes | std::views::reverse) {
    size = length(&size == &sizes.back() || one_in(3) ? most_elements : std::min<int64_t>(most_elements, 3));
    most_elements = std::max<int64_t>(1, most_elements / size);
  }
  if (one_in(16)) sizes[below(std::ssize(sizes))] = 0;
  return lf::Dims(sizes);
}

Scene::Scene(Trial& trial, unsigned seed, Mischief mischief)
    : draws(seed),
      trial_(trial),
      mischief_(mischief),
      until_spoiled_(mischief.spoiled ? draws.below(6) : INT64_MAX) {}

Array Scene::input(lf::DType dtype, const lf::Dims& shape, const std::function<double()>& value) {
  return make(dtype, shape, [&](lf::Position /*at*/) { return value(); });
}

Array Scene::input(lf::DType dtype, const lf::Dims& shape, double low, double high) {
  return input(dtype, shape, [&] { return draws.between(low, high); });
}

Array Scene::activations(lf::DType dtype, const lf::Dims& shape, const std::function<double()>& value) {
  if (!mischief_.salted) return input(dtype, shape, value);
  const int64_t width = shape[shape.rank() - 1];
  const double smallest_normal = std::ldexp(1.0, format_of(dtype).min_exponent);
  const int64_t first_kind = draws.below(5);
  return make(dtype, shape, [&](lf::Position at) {
    const int64_t kind = (first_kind + at.y + at.z) % 5;
    if (kind == 1 || draws.one_in(8)) return draws.one_in(4) ? -0.0 : smallest_normal * draws.between(-1, 1);
    if (kind < 2 || (at.x != width * 2 / 3 && !draws.one_in(width))) return value();
    return kind == 2 ? -reference::kInfinity : kind == 3 ? reference::kInfinity : reference::kNan;
  });
}

Array Scene::output(lf::DType dtype, const lf::Dims& shape) {
  return outputs_.emplace_back(make(dtype, shape, nullptr));
}

Array Scene::make(lf::DType dtype, const lf::Dims& shape, const std::function<double(lf::Position)>& value) {
  const auto sometimes = [&](int64_t limit) {
    return static_cast<int>(mischief_.scattered && draws.one_in(4) ? draws.below(limit) : 0);
  };
  const Placement placement{sometimes(16), sometimes(17), 1 + sometimes(3)};
  const std::array swapped{sometimes(shape.rank()), sometimes(shape.rank())};
  const int flipped = sometimes(shape.rank() + 1) - 1;
  lf::Dims stored = shape;
  std::swap(stored[swapped[0]], stored[swapped[1]]);
  const auto arranged = [&](auto view) {
    view = view.transpose(swapped[0], swapped[1]);
    return flipped < 0 ? view : view.flip(flipped);
  };

  Values numbers(value ? count_of(shape) : 0);
  if (!numbers.empty()) {
    const auto logical = arranged(lf::View(numbers.data(), stored));
    const auto [width, height, depth] = logical.extent();
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      const lf::Position at{i % width, i / width % height, i / width / height};
      logical[at] = value(at);
    }
  }
  Array array;
  with_typed(dtype, [&]<class T>(T) {
    if (value) {
      const auto view = arranged(trial_.input(stored, as<T>(numbers), placement));
      array.view = lf::View(const_cast<T*>(view.data()), view.shape(), view.strides(), view.device());
    } else {
      array.view = arranged(trial_.output<T>(stored, placement));
    }
  });
  array.values = values(array);
  array.given = until_spoiled_-- == 0 ? spoiled(array.view) : array.view;
  if (mischief_.far_apart) array.given = far_apart(array.view);
  return array;
}

lf::AnyView Scene::far_apart(const lf::AnyView& view) {
  constexpr int64_t kSpan = int64_t{1} << 32;
  constexpr int64_t kWindow = 1 << 22;  // Each stride is a multiple, and each array has its own part of it.
  constexpr int64_t kMostSlices = 64;
  const int64_t slices = view.shape()[0];
  if (view.shape().rank() < 2 || slices < 2 || slices > kMostSlices) return view;
  if (!arena_) {
    trial_.run([&](auto stream) {
      arena_ = std::make_unique<lf::Buffer<std::byte>>(stream, lf::Dims{kSpan + kMostSlices * kWindow});
    });
  }
  const auto size = static_cast<int64_t>(lf::size_of(view.dtype()));
  lf::Dims strides = view.strides();
  std::byte* const first = arena_->data() + arena_used_;
  arena_used_ += (strides[0] * size / 256 + 1) * 256;
  if (arena_used_ > kWindow) throw std::length_error("the far-apart arrays don't fit their window");
  strides[0] = (kSpan / (slices - 1) / kWindow + 1) * kWindow / size;
  const lf::AnyView far(first, view.dtype(), view.shape(), strides, view.device());
  copy_slices(far, view);
  return far;
}

void Scene::copy_slices(const lf::AnyView& to, const lf::AnyView& from) {
  const auto size = static_cast<int64_t>(lf::size_of(to.dtype()));
  const int64_t bytes = to.extent().elements() / to.shape()[0] * size;
  const auto start = [&](const lf::AnyView& view, int64_t slice) {
    return static_cast<std::byte*>(view.data()) + slice * view.strides()[0] * size;
  };
  trial_.run([&](auto stream) {
    for (int64_t slice = 0; slice < to.shape()[0]; ++slice)
      lf::detail::copy_bytes(stream, start(to, slice), start(from, slice), bytes);
  });
}

lf::AnyView Scene::spoiled(const lf::AnyView& view) {
  auto* const data = static_cast<std::byte*>(view.data());
  const bool is_empty = view.extent().elements() == 0;
  const auto with = [&](void* first, lf::DType dtype, lf::Device device) {
    return lf::AnyView(first, dtype, view.shape(), view.strides(), device);
  };
  switch (is_empty ? 0 : draws.below(lf::size_of(view.dtype()) > 1 ? 4 : 3)) {
    case 0:
      return with(data, lf::DType::i8, view.device());
    case 1:
      return with(data, view.dtype(), lf::Device::cuda(7));
    case 2:
      return with(nullptr, view.dtype(), view.device());
    default:
      return with(data + 1, view.dtype(), view.device());
  }
}

bool Scene::runs(const char* op, const std::function<void(Trial&)>& call) {
  if (until_spoiled_ >= 0) {
    call(trial_);
    for (const Array& array : std::exchange(outputs_, {})) {
      if (array.given.data() != array.view.data()) copy_slices(array.view, array.given);
    }
    return true;
  }
  expect_refusal([&] { call(trial_); }, lf::detail::join(op, ": "));
  for (const Array& array : outputs_) expect_equal(array, array.values);
  return false;
}

Values Scene::values(const Array& array, int dim) const {
  Values result;
  with_typed(array.view.dtype(),
             [&]<class T>(T) { result = to_doubles(trial_.values(array.view.as<T>().transpose(dim, -1))); });
  return result;
}

void Scene::expect_equal(const Array& array, const Values& exact) const {
  with_typed(array.view.dtype(), [&]<class T>(T) { trial_.expect_equal(array.view.as<T>(), exact); });
}

void Scene::expect_close(const Array& array, const Values& exact, int dim, int64_t factors) const {
  with_typed(array.view.dtype(),
             [&]<class T>(T) { trial_.expect_close(array.view.as<T>().transpose(dim, -1), exact, factors); });
}

void Scene::expect_close_after_gemm(const Array& array, const Values& exact) const {
  lf::detail::DTypeSet<float, fp16, bf16>::dispatch(
      array.view.dtype(), [&]<class T>(T) { trial_.expect_close_after_gemm(array.view.as<T>(), exact); });
}
