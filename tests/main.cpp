#include <fstream>
#include <map>

#include <lanefuse/core/testing/trial.h>

#include "support.h"

// Holds each test's outputs to those that a GPU gave, so that a run without one still compares the two.
// Each line of recorded_bits.txt is a test's name, and the hashes of its inputs and its outputs.

namespace {

using lanefuse::detail::Fingerprint;

class RecordedBits : public testing::EmptyTestEventListener {
 public:
  RecordedBits() {
    const char* const moved = std::getenv("LANEFUSE_RECORDED_BITS");
    std::ifstream file(moved != nullptr ? moved : LANEFUSE_RECORDED_BITS);
    if (!file && record_to_ == nullptr) throw std::runtime_error("can't read recorded_bits.txt");
    for (std::string line; std::getline(file, line);) {
      std::string name;
      Fingerprint hashes;
      if (!line.starts_with('#') &&
          std::istringstream(line) >> name >> std::hex >> hashes.inputs >> hashes.outputs)
        recorded_[name] = hashes;
    }
  }

  void OnTestStart(const testing::TestInfo& /*test*/) override {
    ours_ = {};
    lanefuse::detail::fingerprint = &ours_;
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    const std::string whole = lanefuse::detail::join(test.test_suite_name(), '.', test.name());
    const bool on_gpu = whole.ends_with("_cuda");
    if (wants_few_lengths()) return;  // The record is of the whole tests.
    if (ours_ == Fingerprint{} || !test.result()->Passed() || !(on_gpu || whole.ends_with("_cpu"))) return;
    const std::string name = whole.substr(0, whole.rfind('_'));
    if (record_to_ != nullptr) {
      if (on_gpu)
        std::ofstream(record_to_, std::ios::app)
            << name << ' ' << std::hex << ours_.inputs << ' ' << ours_.outputs << '\n';
      return;
    }
    if (!recorded_.contains(name) || recorded_[name].inputs != ours_.inputs) {
      const char* const cause = "no GPU's bits are recorded for these inputs: run ./dev record on one.";
      ASSERT_EQ(std::getenv("LANEFUSE_REQUIRE_RECORD"), nullptr) << cause;
      GTEST_SKIP() << "It passed, but " << cause;
    }
    EXPECT_EQ(ours_.outputs, recorded_[name].outputs) << "The outputs differ from those recorded on a GPU.";
  }

 private:
  const char* record_to_ = std::getenv("LANEFUSE_RECORD_TO");
  std::map<std::string, Fingerprint> recorded_;
  Fingerprint ours_;
};

}  // namespace

int main(int argc, char** argv) try {
  testing::InitGoogleMock(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new RecordedBits);
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// NOLINTBEGIN: the sanitizers look for these names.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1";
}  // Tests ask for too much.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:libomp.so";
}  // For each thread that ends.
// NOLINTEND
