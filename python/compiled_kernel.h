#pragma once

#include <dlfcn.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <lanefuse/python/kernel_binding.h>
#include <lanefuse/python/kernel_entry.h>

namespace lanefuse::python::detail {

/// A library that the package has compiled for one backend, as a kernel for a torch op. It stays loaded,
/// since a CUDA graph may hold its code.
class CompiledKernel {
 public:
  /// A parameter's name, and "Tensor", "float", "int" or "bool".
  using Declared = std::pair<std::string, std::string>;

  static void define(nb::module_& module) {
    nb::class_<CompiledKernel>(module, "CompiledKernel")
        .def(nb::init<const nb::bytes&, std::string, std::vector<Declared>>())
        .def("__call__", &CompiledKernel::run);
  }

  CompiledKernel(const nb::bytes& path, std::string op, std::vector<Declared> parameters)
      : op_(std::move(op)), parameters_(std::move(parameters)) {
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    entry_ = library != nullptr ? dlsym(library, "lanefuse_entry") : nullptr;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own message.
    if (entry_ == nullptr) throw std::runtime_error(op_ + ": its library can't be loaded: " + dlerror());
  }

 private:
  /// The caller has chosen this library by the first tensor's device.
  void run(const nb::args& arguments) const {
    check_count(op_.c_str(), parameters_.size(), arguments.size());
    std::vector<Value> values;
    values.reserve(parameters_.size());
    const Value* first = nullptr;
    for (const Declared& parameter : parameters_) {
      const Value& value = values.emplace_back(converted(parameter, arguments[values.size()]));
      if (parameter.second != "Tensor") continue;
      if (first == nullptr) first = &value;
      if (value.view.device() != first->view.device()) {
        refuse(op_.c_str(), value.name, " is on ", value.view.device(), ", but ", first->name, " is on ",
               first->view.device());
      }
    }
    struct Owner {
      Device device;
      std::optional<TorchScratch> scratch;
    } owner{first != nullptr ? first->view.device() : Device::cpu(), std::nullopt};
    const Call call{op_.c_str(), values, &owner, [](void* erased, size_t bytes) {
                      auto& [device, scratch] = *static_cast<Owner*>(erased);
                      return scratch.emplace(device, bytes).view();
                    }};
    on_current_stream(op_.c_str(), owner.device, [&]<class Stream>(Stream stream) {
      reinterpret_cast<Entry<Stream>*>(entry_)(stream, call);
    });
  }

  [[nodiscard]] Value converted(const Declared& declared, nb::handle object) const {
    const Parameter parameter{op_.c_str(), declared.first.c_str()};
    Value value;
    value.name = parameter.name;
    if (declared.second == "Tensor") {
      value.view = view_of(parameter, object);
    } else if (declared.second == "float") {
      value.real = FromPython<double>::convert(parameter, object);
    } else if (declared.second == "int") {
      value.integer = FromPython<int64_t>::convert(parameter, object);
    } else {
      value.integer = FromPython<bool>::convert(parameter, object) ? 1 : 0;
    }
    return value;
  }

  std::string op_;
  std::vector<Declared> parameters_;
  void* entry_;
};

}  // namespace lanefuse::python::detail
