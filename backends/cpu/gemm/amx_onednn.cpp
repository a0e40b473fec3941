#include <map>
#include <utility>

#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>

#include <lanefuse/backends/cpu/gemm/amx.h>
#include <lanefuse/core/data/buffer.h>
#include <lanefuse/core/fork_safe_mutex.h>

namespace lanefuse::detail::cpu {
namespace {

// Below this the weights' bandwidth is all that counts, and Highway's kernel prefetches them better.
constexpr int64_t kMinMeanRows = 4;

/// Keeps oneDNN on the calling thread. It would otherwise plan for all of them, and its bits might then
/// depend on their number.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  ~OneThread() { omp_set_num_threads(before_); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  int before_ = omp_get_max_threads();
};

/// oneDNN takes locks of its own while it starts and plans, which a forked child must not find held.
std::mutex& planning = fork_safe_mutex();

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// One shape of product, ready to run.
class Product {
 public:
  using Shape = std::array<int64_t, 4>;  // Rows, columns, depth and the weights' pitch.

  explicit Product(const Shape& shape) {
    using Type = dnnl::memory::data_type;
    const auto [rows, columns, depth, pitch] = shape;
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const dnnl::matmul::primitive_desc plan(engine(), {{rows, depth}, Type::bf16, {depth, 1}},
                                            {{depth, columns}, Type::bf16, {1, pitch}},
                                            {{rows, columns}, Type::f32, {columns, 1}}, attributes);
    matmul_ = dnnl::matmul(plan);
    scratch_bytes_ = plan.scratchpad_desc().get_size();
    for (const int argument : kArguments)
      memories_[argument] = {plan.query_md(dnnl::query::exec_arg_md, argument), engine(), DNNL_MEMORY_NONE};
  }

  void run(dnnl::stream& stream, bf16* rows, const bf16* weights, float* sums,
           std::vector<std::byte>& scratch) {
    scratch.resize(std::max(scratch.size(), scratch_bytes_));
    const std::array<void*, kArguments.size()> pointers{rows, const_cast<bf16*>(weights), sums,
                                                        scratch.data()};
    for (size_t i = 0; i < pointers.size(); ++i) memories_[kArguments[i]].set_data_handle(pointers[i]);
    matmul_.execute(stream, memories_);
    stream.wait();
  }

 private:
  static constexpr std::array kArguments{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD};

  dnnl::matmul matmul_;
  std::unordered_map<int, dnnl::memory> memories_;
  size_t scratch_bytes_;
};

/// What a thread keeps between calls. It is too large for a stack, and planning a product takes longer than
/// running it.
struct Workspace {
  static constexpr size_t kMostProducts = 256;

  Workspace(int64_t row_elements, int64_t sum_elements)
      : rows(CpuStream{}, {row_elements}), sums(CpuStream{}, {sum_elements}) {
    const std::scoped_lock lock(planning);
    stream = dnnl::stream(engine());
  }

  Product& product(const Product::Shape& shape) {
    if (const auto known = products.find(shape); known != products.end()) return known->second;
    const std::scoped_lock lock(planning);
    if (products.size() == kMostProducts) products.clear();
    return products.try_emplace(shape, shape).first->second;
  }

  Buffer<bf16> rows;
  Buffer<float> sums;
  std::vector<std::byte> scratch;
  dnnl::stream stream;
  std::map<Product::Shape, Product> products;
};

}  // namespace

bool AmxProducts::suits(const Factors<bf16>& factors, int64_t mean_rows) {
  constexpr auto kAmx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  const std::scoped_lock lock(planning);
  static const bool has_amx = (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kAmx) == kAmx;
  const Pitches pitches = factors.weights.pitches;
  return has_amx && mean_rows >= kMinMeanRows && factors.depth > 0 && blocking(factors.depth).most > 0 &&
         factors.rows.pitches.x == 1 && pitches.x == 1 && pitches.y >= factors.depth &&
         std::cmp_less_equal(pitches.y, kMostElements);
}

void AmxProducts::multiply(const Factors<bf16>& factors, const GemmTile& tile, int columns, int halves) {
  const OneThread one_thread;
  thread_local Workspace workspace(kMostElements, int64_t{kMostRows} * kMostSums);
  sums_ = workspace.sums.data();
  rows_ = int64_t{ceil_div(tile.rows.size, kGranule)} * kGranule;  // So that there are few shapes to plan.
  columns_ = columns;
  if (std::exchange(gathered_from_, tile.rows.start) != tile.rows.start) {
    for (int64_t y = 0; y < rows_; ++y) {
      const bf16* const from =
          y < tile.rows.size ? factors.row(static_cast<int32_t>(tile.rows.start + y)) : nullptr;
      bf16* const to = workspace.rows.data() + y * factors.depth;
      from != nullptr ? std::copy_n(from, factors.depth, to) : std::fill_n(to, factors.depth, bf16{});
    }
  }
  Product& product = workspace.product({rows_, columns, factors.depth, factors.weights.pitches.y});
  for (int half = 0; half < halves; ++half) {
    product.run(workspace.stream, workspace.rows.data(),
                factors.weights.row(tile.column + half * factors.width, tile.group),
                workspace.sums.data() + half * rows_ * columns, workspace.scratch);
  }
}

}  // namespace lanefuse::detail::cpu
