#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/data/scratch.h>

// PyTorch's tensors, streams and allocator, through DLPack's C exchange table. That needs none of torch's
// headers or libraries, so one build serves every torch from 2.11 on.

namespace lanefuse::python::detail {

namespace nb = nanobind;
namespace dlpack = nanobind::dlpack;
using lanefuse::detail::refuse;

struct ManagedTensor {
  std::array<uint32_t, 2> version;
  void* manager;
  void (*deleter)(ManagedTensor*);
  uint64_t flags;
  dlpack::dltensor tensor;
};

/// As version 1 of DLPack lays it out. Each function returns 0 on success.
struct ExchangeTable {
  using SetError = void (*)(void* context, const char* kind, const char* message);

  std::array<uint32_t, 2> version;
  const ExchangeTable* older;
  int (*allocate)(dlpack::dltensor* prototype, ManagedTensor** out, void* context, SetError set_error);
  void* import_managed;
  void* export_managed;
  int (*describe)(void* object, dlpack::dltensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_index, void** out);
};

/// What is looked up once. The handles are never released, since they would outlive the interpreter.
struct Torch {
  nb::handle tensor_type;
  nb::handle get_num_threads;
  const ExchangeTable* table = nullptr;

  void load() {
    const nb::module_ torch = nb::module_::import_("torch");
    tensor_type = nb::object(torch.attr("Tensor")).release();
    get_num_threads = nb::object(torch.attr("get_num_threads")).release();
    const auto* found = static_cast<const ExchangeTable*>(
        nb::cast<nb::capsule>(tensor_type.attr("__dlpack_c_exchange_api__")).data());
    while (found != nullptr && found->version[0] != 1) found = found->older;
    if (found == nullptr) throw nb::import_error("lanefuse: this torch no longer offers version 1 of DLPack");
    table = found;
  }
};

inline Torch torch;

/// Where lanefuse.matching() keeps a thread's setting: in Python's own state, which users' modules share.
inline nb::handle matching_key() {
  static const nb::handle key = PyUnicode_InternFromString("lanefuse.matching");
  return key;
}

inline Matching current_matching() {
  PyObject* const value = PyDict_GetItem(PyThreadState_GetDict(), matching_key().ptr());
  return value != nullptr ? static_cast<Matching>(PyLong_AsLong(value)) : Matching::kNone;
}

struct TorchType {
  DType dtype;
  dlpack::dtype_code code;
  const char* name;

  [[nodiscard]] dlpack::dtype exchanged() const {
    return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
  }
};

inline constexpr auto kTorchTypes =
    std::to_array<TorchType>({{DType::bf16, dlpack::dtype_code::Bfloat, "torch.bfloat16"},
                              {DType::f32, dlpack::dtype_code::Float, "torch.float32"},
                              {DType::f16, dlpack::dtype_code::Float, "torch.float16"},
                              {DType::i32, dlpack::dtype_code::Int, "torch.int32"},
                              {DType::i64, dlpack::dtype_code::Int, "torch.int64"},
                              {DType::e4m3, dlpack::dtype_code::Float8_E4M3FN, "torch.float8_e4m3fn"},
                              {DType::u8, dlpack::dtype_code::UInt, "torch.uint8"},
                              {DType::i8, dlpack::dtype_code::Int, "torch.int8"},
                              {DType::i16, dlpack::dtype_code::Int, "torch.int16"},
                              {DType::u16, dlpack::dtype_code::UInt, "torch.uint16"},
                              {DType::u32, dlpack::dtype_code::UInt, "torch.uint32"}});

inline std::string text_of(nb::handle object) { return nb::str(object).c_str(); }

/// Whom an error names.
struct Parameter {
  const char* op;
  const char* name;
};

/// None is a view that was left out.
inline AnyView view_of(Parameter parameter, nb::handle object) {
  const auto [op, name] = parameter;
  if (object.is_none()) return {};
  if (!nb::isinstance(object, torch.tensor_type))
    refuse(op, name, " must be a tensor, but is of type ", nb::inst_name(object).c_str());
  dlpack::dltensor tensor;
  if (torch.table->describe(object.ptr(), &tensor) != 0) {
    const nb::python_error cause;
    const std::string why = text_of(cause.value());  // A backtrace follows its first line.
    refuse(op, name, " must be a dense tensor in CPU or CUDA memory: ", why.substr(0, why.find('\n')));
  }
  const bool is_cuda = tensor.device.device_type == nb::device::cuda::value;
  if (!is_cuda && tensor.device.device_type != nb::device::cpu::value)
    refuse(op, name, " must be on the CPU or a CUDA device, but is on ", text_of(object.attr("device")));
  const auto* const type = std::ranges::find(kTorchTypes, tensor.dtype, &TorchType::exchanged);
  if (type == kTorchTypes.end())
    refuse(op, name, " has dtype ", text_of(object.attr("dtype")), ", which lanefuse doesn't take");
  if (tensor.ndim > lanefuse::detail::kMaxRank)
    refuse(op, name, " may have at most ", lanefuse::detail::kMaxRank, " dimensions, but has ", tensor.ndim);
  const auto dims = [&](const int64_t* values) {
    return Dims(std::span(values, static_cast<size_t>(tensor.ndim)));
  };
  return {static_cast<std::byte*>(tensor.data) + tensor.byte_offset, type->dtype, dims(tensor.shape),
          dims(tensor.strides), is_cuda ? Device::cuda(tensor.device.device_id) : Device::cpu()};
}

/// Bytes from torch's allocator. On a GPU that keeps them for the stream's queued work after they are
/// released.
class TorchScratch {
 public:
  TorchScratch(Device device, size_t bytes) {
    if (bytes == 0) return;
    auto length = static_cast<int64_t>(bytes);
    dlpack::dltensor prototype{
        .device = {device.is_cuda() ? int32_t{nb::device::cuda::value} : nb::device::cpu::value,
                   device.index()},
        .ndim = 1,
        .dtype = nb::dtype<uint8_t>(),
        .shape = &length};
    std::string error;
    ManagedTensor* tensor = nullptr;
    const auto set_error = [](void* text, const char* /*kind*/, const char* message) {
      *static_cast<std::string*>(text) = message;
    };
    if (torch.table->allocate(&prototype, &tensor, &error, set_error) != 0)
      throw std::runtime_error(
          lanefuse::detail::join("lanefuse: can't get ", bytes, " bytes of scratch: ", error));
    owner_.reset(tensor);
    view_ = {static_cast<std::byte*>(tensor->tensor.data), {length}, device};
  }

  [[nodiscard]] const Scratch& view() const { return view_; }

 private:
  struct Release {
    void operator()(ManagedTensor* tensor) const { tensor->deleter(tensor); }
  };

  std::unique_ptr<ManagedTensor, Release> owner_;
  Scratch view_;
};

/// Calls `launch(stream)` with torch's current stream or thread count, and without the GIL.
template <class Launch>
void on_current_stream(const char* op, Device device, const Launch& launch) {
  const auto run = [&](auto stream) {
    const nb::gil_scoped_release unlocked;
    launch(stream);
  };
#if LANEFUSE_HAS_CPU
  if (!device.is_cuda()) return run(CpuStream{nb::cast<int>(torch.get_num_threads()), current_matching()});
#endif
#if LANEFUSE_HAS_CUDA
  if (device.is_cuda()) {
    void* handle = nullptr;
    if (torch.table->current_stream(nb::device::cuda::value, device.index(), &handle) != 0)
      throw nb::python_error();
    return run(CudaStream{static_cast<CUstream_st*>(handle), device.index()});
  }
#endif
  refuse(op, "the tensors are on ", device, ", but this lanefuse was built without that backend",
         device.is_cuda() ? "; install it again with nvcc on the PATH" : "");
}

}  // namespace lanefuse::python::detail
