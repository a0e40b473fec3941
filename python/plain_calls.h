#pragma once

#include <lanefuse/python/tensors.h>

namespace lanefuse::python::detail {

/// Tells whether a call may skip torch's dispatcher: whether nothing but the kernel has to see it. In Python
/// this would take as long as a short row does.
class PlainCalls {
 public:
  [[nodiscard]] bool is_plain(const nb::tuple& arguments, bool heeds_autograd) const {
    if (is_intercepted() || nb::getattr(profiler_, is_profiler_enabled_).is(Py_True)) return false;
    const bool records = heeds_autograd && is_grad_enabled_().is(Py_True);
    return all_in(arguments, [&](nb::handle value) {
      if (!value.type().is(torch.tensor_type) && !value.type().is(parameter_type_))
        return !nb::hasattr(value, "__torch_function__");
      // A negated view keeps its sign in a flag, which DLPack doesn't pass on.
      return !is_neg_(value).is(Py_True) && !(records && nb::getattr(value, requires_grad_).is(Py_True)) &&
             has_aligned_memory(value);
    });
  }

  /// Whether a kernel can use the memory of each tensor in `value` where it lies.
  [[nodiscard]] bool is_addressable(nb::handle value) const {
    return all_in(value, [&](nb::handle each) {
      return !nb::isinstance(each, torch.tensor_type) || has_aligned_memory(each);
    });
  }

  /// Whether a tracer, a mode or a transform takes the ops that this thread calls.
  [[nodiscard]] bool is_intercepted() const {
    return nb::cast<int>(dispatch_modes_()) > 0 || has_function_mode() || has_transform_().is(Py_True) ||
           is_jit_tracing_().is(Py_True) || nb::cast<int>(nb::getattr(forward_ad_, current_level_)) >= 0;
  }

 private:
  /// Looks inside tuples and lists, and passes over numbers, strings and None.
  template <class Test>
  // NOLINTNEXTLINE(misc-no-recursion): torch's schemas nest one level at most, and so does this.
  static bool all_in(nb::handle value, const Test& test, int levels = 2) {
    PyObject* const object = value.ptr();
    if (value.is_none() || PyFloat_CheckExact(object) || PyLong_Check(object) || PyUnicode_CheckExact(object))
      return true;
    const bool is_tuple = PyTuple_Check(object);
    if (levels == 0 || (!is_tuple && !PyList_Check(object))) return test(value);
    for (Py_ssize_t i = 0; i < (is_tuple ? PyTuple_Size(object) : PyList_Size(object)); ++i) {
      if (!all_in(is_tuple ? PyTuple_GetItem(object, i) : PyList_GetItem(object, i), test, levels - 1))
        return false;
    }
    return true;
  }

  /// A default device is a mode too, but only factories heed it.
  [[nodiscard]] bool has_function_mode() const {
    const int modes = nb::cast<int>(function_modes_());
    return modes > 1 || (modes == 1 && !function_mode_at_(0).type().is(default_device_mode_));
  }

  /// DLPack gives an address even where the storage was freed or shrunk, or never existed.
  [[nodiscard]] bool has_aligned_memory(nb::handle object) const {
    dlpack::dltensor tensor;
    if (torch.table->describe(object.ptr(), &tensor) != 0) {
      PyErr_Clear();
      return false;
    }
    int64_t span = 1;
    for (int dim = 0; dim < tensor.ndim; ++dim) {
      if (tensor.shape[dim] == 0) return true;
      span += (tensor.shape[dim] - 1) * tensor.strides[dim];
    }
    const int64_t size = std::max(tensor.dtype.bits / 8, 1);
    const auto address = static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset);
    const int64_t offset = nb::cast<int64_t>(storage_offset_(object)) * size;
    return address != 0 && address != offset && address % size == 0 &&
           offset + span * size <= nb::cast<int64_t>(storage_bytes_(storage_(object)));
  }

  /// The handles are never released, since they would outlive the interpreter.
  static nb::handle imported(const char* module) { return nb::module_::import_(module).release(); }
  static nb::handle member(nb::handle owner, const char* name) { return nb::getattr(owner, name).release(); }

  nb::handle package_ = imported("torch");
  nb::handle bindings_ = imported("torch._C");
  nb::handle parameter_type_ = member(imported("torch.nn"), "Parameter");
  nb::handle dispatch_modes_ = member(bindings_, "_len_torch_dispatch_stack");
  nb::handle function_modes_ = member(bindings_, "_len_torch_function_stack");
  nb::handle function_mode_at_ = member(bindings_, "_get_function_stack_at");
  nb::handle default_device_mode_ = member(imported("torch.utils._device"), "DeviceContext");
  nb::handle has_transform_ = member(bindings_, "_are_functorch_transforms_active");
  nb::handle is_jit_tracing_ = member(bindings_, "_is_tracing");
  nb::handle is_grad_enabled_ = member(package_, "is_grad_enabled");
  nb::handle forward_ad_ = imported("torch.autograd.forward_ad");
  nb::handle current_level_ = PyUnicode_InternFromString("_current_level");
  nb::handle profiler_ = imported("torch.autograd.profiler");
  nb::handle is_profiler_enabled_ = PyUnicode_InternFromString("_is_profiler_enabled");
  nb::handle is_neg_ = member(torch.tensor_type, "is_neg");
  nb::handle requires_grad_ = PyUnicode_InternFromString("requires_grad");
  nb::handle storage_offset_ = member(torch.tensor_type, "storage_offset");
  nb::handle storage_ = member(torch.tensor_type, "untyped_storage");
  nb::handle storage_bytes_ = member(member(package_, "UntypedStorage"), "nbytes");
};

}  // namespace lanefuse::python::detail
