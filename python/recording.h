#pragma once

#include <functional>
#include <utility>
#include <vector>

#include <lanefuse/python/tensors.h>

namespace lanefuse::python::detail {

/// What a CUDA graph is to a GPU: the shipped ops that a function calls on the CPU, to be run again on the
/// same memory. Python between small ops costs most here, since the weights push it out of the caches.
class Recording {
 public:
  using Call = std::function<void(CpuStream)>;

  static void define(nb::module_& module) {
    nb::class_<Recording>(module, "Recording")
        .def(nb::init<>())
        .def("record", &Recording::record)
        .def("replay", &Recording::replay);
  }

  /// The one that the calling thread adds to, if any.
  static Recording*& active() {
    static thread_local Recording* recording = nullptr;
    return recording;
  }

  /// `call` may use the memory of the tensors in `arguments`.
  void add(nb::object arguments, Call call) {
    arguments_.push_back(std::move(arguments));
    calls_.push_back(std::move(call));
  }

 private:
  nb::object record(const nb::callable& function) {
    struct Restore {
      Recording* before;
      ~Restore() { active() = before; }
    };
    const Restore restore{std::exchange(active(), this)};
    return function();
  }

  /// With the thread count and the matching of this moment.
  void replay() const {
    on_current_stream("Recording", Device::cpu(), [&]<class Stream>(Stream stream) {
      if constexpr (std::is_same_v<Stream, CpuStream>) {
        for (const Call& call : calls_) call(stream);
      }
    });
  }

  std::vector<nb::object> arguments_;
  std::vector<Call> calls_;
};

}  // namespace lanefuse::python::detail
