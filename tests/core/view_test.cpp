#include <set>

#include <lanefuse/core/data/checks.h>

#include "../support.h"

namespace {

using lf::detail::Footprint;
using lf::detail::Layout;

TEST(View, IndexesThroughSlicesFlipsAndTransposes) {
  std::vector<int> memory(2UL * 3 * 4 * 5);
  std::iota(memory.begin(), memory.end(), 0);
  const lf::View view(memory.data(), {2, 3, 4, 5});
  EXPECT_EQ(view.extent(), (lf::Extent{5, 4, 6}));
  EXPECT_EQ((view[{1, 2, 4}]), 91);
  EXPECT_EQ((view.transpose(0, 1)[{1, 2, 1}]), 71);
  EXPECT_EQ((view.slice(-1, 2, 4).flip(2)[{1, 0, 0}]), 18);
  EXPECT_EQ(view.slice(1, 1, 2).broadcast_to({7, 2, 3, 4, 5}).strides(), (lf::Dims{0, 60, 0, 5, 1}));
}

static_assert(!std::is_assignable_v<lf::Scratch&, lf::Buffer<std::byte>>,
              "a view of a temporary buffer would dangle");
static_assert(!std::is_convertible_v<lf::Buffer<float>, lf::AnyView>);
static_assert(!std::is_convertible_v<lf::Buffer<float>, lf::View<const float>>);
static_assert(std::is_convertible_v<const lf::Buffer<float>&, lf::View<const float>>);

TEST(View, TakesStridesWithoutADevice) {
  std::array<float, 6> memory{0, 1, 2, 3, 4, 5};
  EXPECT_EQ((lf::View(memory.data(), {2, 2}, {3, 1})[{1, 1}]), 4);
  EXPECT_EQ(lf::AnyView(memory.data(), lf::DType::f32, {2, 2}, {3, 1}).device(), lf::Device::cpu());
}

TEST(View, ReshapesWhereStridesAllow) {
  std::vector<int> memory(120);
  const lf::View view(memory.data(), {2, 3, 4, 5});
  EXPECT_EQ(view.reshape({-1, 10}).shape(), (lf::Dims{12, 10}));
  EXPECT_EQ(view.slice(-1, 0, 4).reshape({3, 8, 2, 2}).strides(), (lf::Dims{40, 5, 2, 1}));
  EXPECT_EQ(view.transpose(2, 3).flip(3).reshape({6, 5, 2, 2}).strides(), (lf::Dims{20, 1, -10, -5}));
  EXPECT_EQ(view.slice(0, 0, 1).broadcast_to({4, 3, 4, 5}).reshape({2, 2, 60}).strides(),
            (lf::Dims{0, 0, 1}));
  EXPECT_EQ(view.slice(1, 0, 0).reshape({7, -1}).shape(), (lf::Dims{7, 0}));
  expect_refusal([&] { (void)view.reshape({7, -1}); },
                 "reshape: shape [7, -1] does not hold the 120 elements of [2, 3, 4, 5]");
  expect_refusal([&] { (void)view.reshape({-1, -1}); }, "does not hold");
  expect_refusal([&] { (void)view.slice(-1, 0, 4).reshape({12, 8}); },
                 "shape [2, 3, 4, 4] with strides [60, 20, 5, 1] can't become [12, 8] without a copy");
}

TEST(View, RefusesImpossibleShapes) {
  float value = 0;
  const lf::View view(&value, {1, 1});
  expect_refusal([&] { lf::View(&value, {2, -1}); }, "shape [2, -1] has a negative size");
  expect_refusal([&] { lf::View(&value, {1, 1, 1, 1, 1, 1, 1, 1, 1}); }, "at most 8 dimensions");
  expect_refusal([&] { lf::View(&value, {2, 2}, {1}); }, "differ in rank");
  expect_refusal([&] { lf::View(&value, {int64_t{1} << 40, int64_t{1} << 40}); }, "more than 2^56 elements");
  expect_refusal([&] { lf::View(&value, {4}, {INT64_MAX}); }, "spans more than 2^56 elements");
  expect_refusal([&] { (void)view.slice(0, 0, 2); }, "the range [0, 2) is outside dim 0");
  expect_refusal([&] { (void)view.transpose(0, -3); }, "dim -3 is out of range");
  expect_refusal([&] { (void)view.broadcast_to({3}); }, "does not broadcast");
  expect_refusal([&] { (void)lf::AnyView(view).as<bf16>(); }, "holds f32, not bf16");
}

TEST(DType, NamesAndSizes) {
  EXPECT_EQ(
      lf::detail::join(lf::kDTypeOf<fp16>, ' ', lf::kDTypeOf<const uint8_t>, ' ', lf::kDTypeOf<int64_t>),
      "f16 u8 i64");
  EXPECT_EQ(lf::size_of(lf::DType::bf16), 2);
  EXPECT_EQ(lf::size_of(lf::DType::u32), 4);
}

TEST(Buffer, CopiesInAndOut) {
  const std::vector<int32_t> values{1, 2, 3, 4, 5, 6};
  const lf::CpuStream stream;
  EXPECT_EQ(lf::Buffer<int32_t>(stream, {2, 3}, values).to_vector(stream), values);
  EXPECT_TRUE(lf::Buffer<float>(stream, {0, 3}).to_vector(stream).empty());
  expect_refusal([&] { lf::Buffer<int32_t>(stream, {2, 2}, values); },
                 "shape [2, 2] needs 4 values, but 6 were given");
}

std::multiset<const std::byte*> bytes_of(const Footprint& view) {
  std::multiset<const std::byte*> bytes;
  const lf::Extent extent = view.layout->extent();
  const int64_t size = view.unit_size * view.layout->channels();
  for (int64_t i = 0; i < extent.elements() * size; ++i) {
    const int64_t element = i / size;
    const lf::Position at{element % extent.width, element / extent.width % extent.height,
                          element / extent.width / extent.height};
    bytes.insert(static_cast<const std::byte*>(view.data) + view.layout->offset(at) * view.unit_size +
                 i % size);
  }
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 engine(1);
  const auto draw = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  };
  const auto random_layout = [&] {
    return Layout({draw(1, 3), draw(1, 4), draw(1, 4)}, {draw(-40, 40), draw(-12, 12), draw(-3, 3)},
                  static_cast<int>(draw(1, 3)));
  };
  const std::vector<std::byte> memory(2048);
  for (int attempt = 0; attempt < 5000; ++attempt) {
    const Layout first = random_layout();
    const Layout second = random_layout();
    const Footprint a{&memory[1024], &first, 4};
    const Footprint b{&memory[1024 + 2 * draw(-20, 20)], &second, 2};
    const auto in_a = bytes_of(a);
    const bool shared =
        std::ranges::any_of(bytes_of(b), [&](const std::byte* byte) { return in_a.contains(byte); });
    ASSERT_EQ(lf::detail::provably_overlap(a, b), shared) << attempt;
    ASSERT_EQ(lf::detail::provably_overlaps_itself(first), std::ranges::adjacent_find(in_a) != in_a.end())
        << attempt;
  }
}

TEST(Overlap, TellsLargeColumnSlicesApart) {
  const Layout columns({1'000'000, 4096}, {12288, 1});
  const std::vector<bf16> first_row(12288);
  EXPECT_FALSE(
      lf::detail::provably_overlap({first_row.data(), &columns, 2}, {&first_row[4096], &columns, 2}));
  EXPECT_TRUE(lf::detail::provably_overlap({first_row.data(), &columns, 2}, {&first_row[4095], &columns, 2}));
  EXPECT_TRUE(lf::detail::provably_overlap({first_row.data(), &columns, 2}, {&first_row[8193], &columns, 2}));
}

}  // namespace
