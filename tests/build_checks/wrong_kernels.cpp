#include <lanefuse/core/execution_model/attention/execute_attention.h>
#include <lanefuse/core/execution_model/gemm/execute_gemm.h>
#include <lanefuse/kernel.h>

// Each case is compiled alone, and must fail with one error: the message in its comment.
// With no case, the file must compile.

namespace lf = lanefuse;
using lf::PerThreadRead;
using lf::PerThreadWrite;

inline constexpr float kHalf = 0.5F;

struct PlainRelu {
  [[nodiscard]] LF_FN float exec(float x) const { return x > floor ? x : floor; }
  float floor;
};

struct StdLog {
  [[nodiscard]] LF_FN auto exec(auto x) const { return std::log(x); }
};

struct Program {
  LF_FN void exec(auto& row, auto x, auto y) const {
#if defined(StaleLoad)  // a load is lazy, so a later store could change a variable that holds one
    auto value = row.load(x);
    row.store(y, value);
#elif defined(StoreOfAnotherType)  // the value's type is not the one that this operand holds
    row.store(y, lf::cast<int32_t>(row.load(x)));
#elif defined(TopKWithoutKind)     // top_k() needs 'static constexpr auto kKind
    (void)row.top_k(row.load(x), 1);
#elif defined(StdFunctionOfARow)   // this value is a whole row, so it is no scalar
    row.store(y, std::log(row.load(x)));
#elif defined(BranchOnARow)        // this value is a whole row, so it is no scalar
    if (row.load(x) > 0.0F) row.store(y, 1.0F);
#elif defined(IndexIntoARow)       // a row value can't be indexed
    const auto kept = row.keep(row.load(x));
    row.store(y, kept - kept[0]);
#elif defined(UnnamedShift)        // those are the results of keep, scan, reduce_runs, sum_terms, shift
    row.store(y, 1.0F - row.neighbour(row.load(x)));
#elif defined(SineOfAnInteger)     // cast<float> an integer
    row.store(y, lf::cast<float>(lf::sin(int32_t{2})));
#elif defined(NoLoadInAStore)      // an operand is not a value
    row.store(y, x);
#elif defined(NoLoadInArithmetic)  // an operand is not a value
    row.store(y, 2.0F * x - x);
#elif defined(NoLoadInFunctions)   // an operand is not a value
    row.store(y, lf::exp(x) / row.sum(x) + lf::select(x > 0.0F, -x, 0.0F));
#else
    // Named constants must compile for the device too.
    row.store(y, lf::select(lf::max(row.load(x), kHalf) * kHalf > kHalf, lf::kInfinity, lf::exp(kHalf)));
#endif
  }
};

void run(lf::Stream stream, const lf::View<float>& floats, const lf::View<lf::bf16>& halves,
         [[maybe_unused]] const lf::View<lf::Pixel<uint8_t, 3>>& rgb) {
  const PerThreadRead read{floats};
  const PerThreadWrite write{floats};
#if defined(SilentNarrowing)  // put a Cast<T> before the Write
  lf::execute_operations(stream, read, lf::Mul{2.0F}, PerThreadWrite{halves});
#elif defined(NoRead)                 // a chain must begin with a Read
  lf::execute_operations(stream, floats, write);
#elif defined(NoWrite)                // a chain must end with a Write
  lf::execute_operations(stream, read, lf::Mul{2.0F});
#elif defined(UncombinedReads)        // several Reads need an Operation that combines them
  lf::execute_operations(stream, read, read, write);
#elif defined(MissingInput)           // has no const exec() that takes the values given to it
  lf::execute_operations(stream, read, lf::Add{}, write);
#elif defined(PlainExec)              // an exec() of plain scalars runs lane by lane
  lf::execute_operations(stream, read, PlainRelu{}, write);
#elif defined(ConvertingExec)         // would convert its input silently
  lf::execute_operations(stream, read, lf::Cast<int64_t>{}, PlainRelu{}, write);
#elif defined(ConvertingExecInARead)  // would convert its input silently
  (void)read.then(lf::Cast<int64_t>{}, PlainRelu{}, lf::Resize{2, 2});
#elif defined(DoubleConstant)         // write constants as 0.5f
  lf::execute_operations(stream, read, lf::Mul{2.0}, lf::Cast<float>{}, write);
#elif defined(ScanOfAnotherType)      // a Scan takes one value, of the type of its Operation's identity()
  lf::execute_scan(stream, {}, read, lf::Scan{lf::Sum<int32_t>{}}, write);
#elif defined(NarrowingPixels)        // put a Cast<T> before the Write
  lf::execute_operations(stream, PerThreadRead{rgb}, lf::Resize{2, 2}, PerThreadWrite{rgb});
#elif defined(NarrowingInMidChain)    // put a Cast<T> before the Write
  lf::execute_operations(stream, read.then(PerThreadWrite{halves}).then(write));
#elif defined(NarrowingInABatch)      // put a Cast<T> before the Write
  lf::execute_operations(stream, read,
                         lf::BatchWrite{std::array{lf::chain(lf::Relu{}, PerThreadWrite{halves})}});
#elif defined(NarrowingInARow)        // put a Cast<T> before the Write
  lf::execute_rows(stream, Program{}, read, lf::chain(lf::Relu{}, PerThreadWrite{halves}));
#elif defined(NarrowingIntoACircularTensor)  // end it with a Cast<T>
  lf::CircularTensor<lf::bf16>(stream, {2, 2}).update(stream, read);
#elif defined(NarrowingFill)                 // an image of integers takes a fill of integers
  (void)PerThreadRead{rgb}.then(lf::Border{{}, 0.5F});
#elif defined(MissingChannel)                // has no const exec() that takes the values given to it
  lf::execute_operations(stream, PerThreadRead{rgb}, lf::Reorder<3, 2, 1>{}, PerThreadWrite{rgb});
#elif defined(UnequalPixels)                 // these pixels differ in their number of channels
  (void)(lf::Pixel{1, 2, 3} + lf::Pixel{1, 2});
#elif defined(CropAfterAWrite)               // a Crop, Resize or Border can follow only Reads
  lf::execute_operations(stream, read, write, lf::Crop{}, write);
#elif defined(NarrowingAfterAGemm)           // put a Cast<T> before the Write
  lf::execute_grouped_gemm(stream, lf::GroupedGemm<lf::bf16>{}, PerThreadWrite{halves});
#elif defined(TableAfterAGemm)               // a GEMM is followed by Reads, Operations and Writes alone
  lf::execute_gemm(stream, lf::Gemm<float>{}, lf::Table{read}, lf::Add{}, write);
#elif defined(StepWithoutPositions)          // a step of attention needs a const exec(score, query, key)
  lf::execute_attention(stream, {}, lf::Attention<float>{}, lf::Relu{});
#elif defined(StdFunctionInAChain)           // a std:: function can't take an exec()'s values
  lf::execute_operations(stream, read, StdLog{}, write);
#elif defined(TooFewOperands)   // needs a const exec() with a parameter for the row and one for each operand
  lf::execute_rows(stream, Program{}, write);
#elif defined(TooManyOperands)  // needs a const exec() with a parameter for the row and one for each operand
  lf::execute_rows(stream, Program{}, read, read, write);
#elif defined(HugeBatch)        // a launch's Operations must fit in 32 KB
  lf::execute_operations(stream, lf::BatchRead{std::array<PerThreadRead<float>, 200>{}}, write);
#else
  lf::execute_operations(stream, read, lf::Cast<lf::bf16>{}, PerThreadWrite{halves});
  lf::execute_rows(stream, Program{}, read, write);
#endif
}
