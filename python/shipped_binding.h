#pragma once

#include <ranges>

#include "conversions.h"

// How a shipped op and its object reach Python. Both take the fields of the op's arguments in order, less the
// scratch, which comes from torch's allocator.

namespace lanefuse::python::detail {

/// Some fields of a struct: their names, and a function that ties them.
template <class Struct, class Tie>
struct Fields {
  const char* names;
  Tie tie;

  [[nodiscard]] Signature signature(const char* op) const {
    Signature result{op, {}};
    for (const auto name : std::views::split(std::string_view(names), std::string_view(", ")))
      result.names.emplace_back(name.begin(), name.end());
    return result;
  }

  /// Calls `use(struct, device)`.
  void fill(const Signature& signature, const auto& arguments, const auto& use) const {
    Struct whole;
    const auto values = [&]<class... Types>(std::tuple<Types&...> /*fields*/) {
      return signature.convert<Types...>(arguments);
    }(tie(whole));
    tie(whole) = values;
    use(whole, device_among(values));
  }
};

template <class Struct, class Tie>
Fields<Struct, Tie> fields_of(const char* names, Tie tie) {
  return {names, tie};
}

// A structured binding, so that a field that is added or removed breaks the build.
#define LANEFUSE_DETAIL_FIELDS(Struct, ...)         \
  fields_of<Struct>(#__VA_ARGS__, [](Struct& all) { \
    auto& [__VA_ARGS__] = all;                      \
    return std::tie(__VA_ARGS__);                   \
  })
#define LANEFUSE_DETAIL_FIELDS_AND_SCRATCH(Struct, ...) \
  fields_of<Struct>(#__VA_ARGS__, [](Struct& all) {     \
    auto& [__VA_ARGS__, scratch] = all;                 \
    return std::tie(__VA_ARGS__);                       \
  })

template <class Args, class Tie>
class BoundOp {
 public:
  /// `call(stream, args)` is the op's function.
  BoundOp(nb::module_& module, const char* name, const Fields<Args, Tie>& fields, const auto& call)
      : module_(module), fields_(fields), signature_(fields.signature(name)) {
    module.def(name, [self = *this, call](const nb::args& arguments) { self.run(arguments, call); });
  }

  /// Adds a class that is made from its config's fields by name. `forward(object, stream, args)` runs it.
  template <class Object>
  void object(const char* name, const auto& config, const auto& forward) const {
    nb::class_<Object>(module_, name)
        .def("__init__",
             [config, signature = config.signature(name)](Object* object, const nb::kwargs& by_name) {
               nb::list in_order;
               for (const std::string& field : signature.names) in_order.append(by_name[field.c_str()]);
               config.fill(signature, in_order,
                           [&](const auto& own, Device /*none*/) { new (object) Object(own); });
             })
        .def("__call__",
             [self = *this, forward](const Object& object, const nb::args& arguments) {
               self.run(arguments, [&](auto stream, const Args& args) { forward(object, stream, args); });
             })
        .def("plan_count", [](const Object& object) { return object.plan_count(); });
  }

 private:
  void run(const nb::args& arguments, const auto& call) const {
    fields_.fill(signature_, arguments, [&](Args& args, Device device) {
      const auto launch = [&](auto stream) { call(stream, args); };
      if constexpr (requires { args.scratch; }) {
        const TorchScratch scratch(device, scratch_bytes(args));
        args.scratch = scratch.view();
        on_current_stream(signature_.op.c_str(), device, launch);
      } else {
        on_current_stream(signature_.op.c_str(), device, launch);
      }
    });
  }

  nb::handle module_;
  Fields<Args, Tie> fields_;
  Signature signature_;
};

}  // namespace lanefuse::python::detail
