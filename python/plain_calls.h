#pragma once

#include <lanefuse/python/tensors.h>

namespace lanefuse::python::detail {

/// Tells whether a call may skip torch's dispatcher: whether nothing but the kernel has to see it. In Python
/// this would take as long as a short row does.
class PlainCalls {
 public:
  PlainCalls() {
    const nb::module_ package = nb::module_::import_("torch");
    const auto kept = [](nb::object object) { return object.release(); };
    parameter_type_ = kept(package.attr("nn").attr("Parameter"));
    dispatch_modes_ = kept(package.attr("_C").attr("_len_torch_dispatch_stack"));
    jit_trace_ = kept(package.attr("_C").attr("_get_tracing_state"));
    is_grad_enabled_ = kept(package.attr("is_grad_enabled"));
    forward_ad_ = kept(nb::module_::import_("torch.autograd.forward_ad"));
    current_level_ = PyUnicode_InternFromString("_current_level");
    is_neg_ = kept(torch.tensor_type.attr("is_neg"));
    is_meta_ = PyUnicode_InternFromString("is_meta");
    requires_grad_ = PyUnicode_InternFromString("requires_grad");
  }

  bool operator()(const nb::tuple& arguments) const {
    if (nb::cast<int>(dispatch_modes_()) > 0 || !jit_trace_().is_none() ||
        nb::cast<int>(nb::getattr(forward_ad_, current_level_)) >= 0)
      return false;
    const bool records = is_grad_enabled_().is(Py_True);
    bool is_first = true;
    for (const nb::handle value : arguments) {
      if (value.type().is(torch.tensor_type) || value.type().is(parameter_type_)) {
        // A negated view keeps its sign in a flag, which DLPack doesn't pass on.
        if (is_neg_(value).is(Py_True) || (records && nb::getattr(value, requires_grad_).is(Py_True)) ||
            (std::exchange(is_first, false) && nb::getattr(value, is_meta_).is(Py_True)))
          return false;
      } else if (!is_option(value) && nb::hasattr(value, "__torch_function__")) {
        return false;
      }
    }
    return true;
  }

 private:
  static bool is_option(nb::handle value) {
    return value.is_none() || PyFloat_CheckExact(value.ptr()) || PyLong_Check(value.ptr()) ||
           PyUnicode_CheckExact(value.ptr());
  }

  nb::handle parameter_type_;
  nb::handle dispatch_modes_;
  nb::handle jit_trace_;
  nb::handle is_grad_enabled_;
  nb::handle forward_ad_;
  nb::handle current_level_;
  nb::handle is_neg_;
  nb::handle is_meta_;
  nb::handle requires_grad_;
};

}  // namespace lanefuse::python::detail
