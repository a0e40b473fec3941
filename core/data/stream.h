#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <stdexcept>
#include <string>

struct CUstream_st;  // What a cudaStream_t points to.

namespace lanefuse {

/// Where memory lives: the host, or one CUDA device.
class Device {
 public:
  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) {
    Device device;
    device.is_cuda_ = true;
    device.index_ = index;
    return device;
  }

  [[nodiscard]] constexpr bool is_cuda() const { return is_cuda_; }
  [[nodiscard]] constexpr int index() const { return index_; }
  bool operator==(const Device&) const = default;

 private:
  bool is_cuda_ = false;
  int index_ = 0;
};

std::ostream& operator<<(std::ostream& out, Device device);

/// The GPU whose tensor cores a CPU's matrix products add like.
enum class Matching : uint8_t {
  kNone,  ///< The CPU's own order, which is quicker.
  kHopper,
  kAmpere,     ///< And Ada.
  kBlackwell,  ///< As Hopper, but that it widens rows of e4m3.
};

/// Runs work on the CPU; a call returns when its work is done.
struct CpuStream {
  /// The most threads that a call may use; 0 follows OpenMP's setting. Results don't depend on it.
  int threads = 0;
  Matching matching = Matching::kNone;

  [[nodiscard]] static Device device() { return Device::cpu(); }
  void synchronize() const {}
};

/// Queues work on a cudaStream_t that the caller owns.
struct CudaStream {
  CUstream_st* handle = nullptr;
  int device_index = 0;

  [[nodiscard]] Device device() const { return Device::cuda(device_index); }
  void synchronize() const;
};

template <class S>
concept AnyStream = std::same_as<S, CpuStream> || std::same_as<S, CudaStream>;

/// A failure that the CUDA runtime reported. Wrong calls throw std::invalid_argument instead.
class CudaError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The number of usable GPUs: 0 without a driver, or without the CUDA backend.
int cuda_device_count();

/// What the shipped ops run on: an instruction set such as "avx2", or a GPU's name.
std::string hardware_name(CpuStream stream);
std::string hardware_name(CudaStream stream);

namespace detail {

// Each backend's runtime defines these.
void* allocate(CpuStream stream, size_t bytes);
void* allocate(CudaStream stream, size_t bytes);
void release(CpuStream stream, void* memory) noexcept;
void release(CudaStream stream, void* memory) noexcept;
void copy_bytes(CpuStream stream, void* to, const void* from, size_t bytes);
void copy_bytes(CudaStream stream, void* to, const void* from, size_t bytes);
/// Whether kernels on the stream can use this address, whatever its view claims.
bool can_reach(CpuStream stream, const void* address);
bool can_reach(CudaStream stream, const void* address);

}  // namespace detail
}  // namespace lanefuse
