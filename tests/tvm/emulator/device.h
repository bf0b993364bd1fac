// What TVM's CUDA C needs in order to run on the CPU. See launch.py.
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

typedef unsigned char uchar;
typedef _Float16 half;
#define CUDART_INF_F __builtin_inff()
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_INF __builtin_inf()
#define CUDART_NAN __builtin_nan("")
#define __float2half_rn(x) ((half)(x))

#define VECTORS(T, name)                                                    \
  struct alignas(sizeof(T)) name##1 { T x; };                               \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                        \
  struct name##3 { T x, y, z; };                                            \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##1 make_##name##1(T x) { return {x}; }                        \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }        \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(half, half) VECTORS(int, int)
VECTORS(uint, uint) VECTORS(short, short) VECTORS(ushort, ushort) VECTORS(signed char, char)
VECTORS(uchar, uchar) VECTORS(long long, longlong) VECTORS(unsigned long long, ulonglong)
inline uint __pack_half2(half x, half y) { union { half2 h; uint u; } p{{x, y}}; return p.u; }

// Arithmetic. As on a GPU, min and max drop a NaN.
template <class A, class B> auto max(A a, B b) { return a > b || b != b ? a : b; }
template <class A, class B> auto min(A a, B b) { return a < b || b != b ? a : b; }
#define EXACT(name) extern "C" { double name(double); float name##f(float); }
EXACT(floor) EXACT(ceil) EXACT(trunc) EXACT(fabs) EXACT(nearbyint) EXACT(sqrt) EXACT(erf) EXACT(exp)
EXACT(exp2) EXACT(log) EXACT(log2) EXACT(sin) EXACT(cos) EXACT(tan) EXACT(sinh) EXACT(cosh)
EXACT(tanh) EXACT(asin) EXACT(acos) EXACT(atan) EXACT(asinh) EXACT(acosh) EXACT(atanh)
extern "C" { double pow(double, double), fmod(double, double); float fmodf(float, float); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }

// TVM passes --use_fast_math. These follow the PTX that it gives, with errors of the documented size.
inline double reduced_angle(float x) { return 6.283185307179586 * (x * 0.15915494f); }
inline float in_12_bits(float x) { union { float f; uint u; } p{x}; p.u &= ~0xfffu; return p.f; }
#define powf(x, y) exp2f((y) * log2f(x))
#define expf(x) exp2f((x) * 1.442695041f)
#define sinf(x) float(sin(reduced_angle(x)))
#define cosf(x) float(cos(reduced_angle(x)))
#define tanf(x) float(tan(reduced_angle(x)))
#define tanhf(x) in_12_bits(tanhf(x))
// `a / b` is rewritten as `a * over / b`, for a float32 quotient is a product with the reciprocal.
static struct Over {} over;
template <class T> struct Dividend { T value; };
template <class T> Dividend<T> operator*(T a, Over) { return {a}; }
template <class A, class B> auto operator/(Dividend<A> a, B b) { return a.value / b; }
inline float operator/(Dividend<float> a, float b) { return a.value * (1 / b); }

#define HALF(name, f) inline half name(half x) { return f(float(x)); }
HALF(hfloor, floorf) HALF(hceil, ceilf) HALF(htrunc, truncf) HALF(__habs, fabsf) HALF(hsqrt, sqrtf)
HALF(hrint, nearbyintf) HALF(hrsqrt, rsqrtf) HALF(herf, erff) HALF(hexp, expf) HALF(hlog, logf)
HALF(hsin, sinf) HALF(hcos, cosf) HALF(htan, tanf) HALF(htanh, tanh) HALF(hatan, atanf)
inline half hpow(half x, half y) { return powf(float(x), float(y)); }

// Threads. Each is a coroutine that runs until it meets a barrier.
static uint3 threadIdx, blockIdx, blockDim;
enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
static struct { jmp_buf place; State state; bool exists; int barrier; } threads[1024];
static jmp_buf scheduler;
static int current;
static void (*kernel)();
alignas(1024) static uchar dynamic_shared[1 << 17];

inline void wait_at(State state) {
  threads[current].state = state;
  if (!_setjmp(threads[current].place)) _longjmp(scheduler, 1);
}
#define __syncthreads() (threads[current].barrier = __LINE__, wait_at(AT_BLOCK_BARRIER))
inline void __syncwarp() { wait_at(AT_WARP_BARRIER); }
inline uint __activemask() { return ~0u; }

template <class T> T exchange(T value, int lane) {
  static T slots[32];
  slots[current % 32] = value;
  __syncwarp();
  value = slots[lane];
  __syncwarp();
  return value;
}
template <class T> T __shfl_sync(uint, T value, int from, int width) {
  return exchange(value, current % 32 / width * width + from % width);
}
template <class T> T __shfl_down_sync(uint, T value, int by, int width) {
  return exchange(value, current % 32 + (current % width + by < width ? by : 0));
}

template <class T> T __shfl_xor_sync(uint, T value, int bits, int) {
  return exchange(value, current % 32 ^ bits);
}

// Tensor cores. The first lane of a warp holds the whole of each fragment.
namespace nvcuda::wmma {
struct matrix_a; struct matrix_b; struct accumulator;
struct row_major { enum { by_columns = 0 }; };
struct col_major { enum { by_columns = 1 }; };
enum layout_t { mem_row_major, mem_col_major };
template <class Use, int M, int N, int K, class T, class Layout = row_major>
struct fragment { T at[16][16]; typedef Layout layout; };
#define BY_THE_WARP(statement)                                       \
  __syncwarp();                                                      \
  for (int i = 0; i < 16 && current % 32 == 0; i++)                  \
    for (int j = 0; j < 16; j++) statement;                          \
  __syncwarp();
template <class T> void check_aligned(T* from, int stride) {
  if (uintptr_t(from) % 32 || stride * sizeof(T) % 16) abort();
}
template <class F, class T> void fill_fragment(F& f, T value) { BY_THE_WARP(f.at[i][j] = value) }
template <class F, class T> void load_matrix_sync(F& f, T* from, int stride) {
  check_aligned(from, stride);
  BY_THE_WARP(f.at[i][j] = from[F::layout::by_columns ? j * stride + i : i * stride + j])
}
template <class F, class T> void store_matrix_sync(T* to, F& f, int stride, layout_t layout) {
  check_aligned(to, stride);
  BY_THE_WARP(to[layout == mem_col_major ? j * stride + i : i * stride + j] = f.at[i][j])
}
template <class C, class A, class B> void mma_sync(C& d, A& a, B& b, C& c) {
  BY_THE_WARP({
    double sum = c.at[i][j];
    for (int k = 0; k < 16; k++) sum += double(a.at[i][k]) * double(b.at[k][j]);
    d.at[i][j] = sum;
  })
}
}  // namespace nvcuda::wmma

inline void select_thread(int t) {
  current = t;
  threadIdx = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
}

inline void thread_main() {
  for (;;) { kernel(); wait_at(DONE); }
}

inline void resume(int t) {
  select_thread(t);
  if (_setjmp(scheduler)) return;
  if (threads[t].exists) _longjmp(threads[t].place, 1);
  threads[t].exists = true;
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {malloc(1 << 20), 0, 1 << 20};
  makecontext(&start, thread_main, 0);
  setcontext(&start);
}

// A warp runs as far ahead of the others as it may, so that a missing barrier changes the result.
inline void run_block(int size, bool backwards) {
  int warps = (size + 31) / 32;
  for (int t = 0; t < size; t++) threads[t].state = READY;
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (int w = 0; w < warps; w++) {
      int first = 32 * (backwards ? warps - 1 - w : w), lanes = min(32, size - first);
      for (bool again = true; again;) {
        again = false;
        for (int lane = 0; lane < lanes; lane++) {
          int t = first + (backwards ? lanes - 1 - lane : lane);
          if (threads[t].state <= AT_WARP_BARRIER) resume(t);
          again |= threads[t].state == AT_WARP_BARRIER;
        }
      }
    }
    for (int t = 0, barrier = 0; t < size; t++) {
      if (threads[t].state != AT_BLOCK_BARRIER) continue;
      if (waiting && threads[t].barrier != barrier) abort();  // the threads have diverged
      threads[t].state = READY, barrier = threads[t].barrier, waiting = true;
    }
  }
}

struct Argument { int32_t type, unused; union { int64_t integer; double real; void* pointer; }; };
static const Argument* arguments;
extern "C" void TVMFFIErrorSetRaisedFromCStr(const char* kind, const char* message);

// `size` is the grid, the block and the bytes of dynamic shared memory. The limits are every GPU's.
inline int launch(void (*body)(), bool has_barriers, const int64_t (&size)[7]) {
  const int64_t limits[] = {INT32_MAX, 65535, 65535, 1024, 1024, 64, 64 << 10};
  int64_t n[7];
  bool fits = true;
  for (int i = 0; i < 7; i++) n[i] = size[i] ? size[i] : 1, fits &= 0 < n[i] && n[i] <= limits[i];
  int block = n[3] * n[4] * n[5];
  if (!fits || block > 1024) {
    TVMFFIErrorSetRaisedFromCStr("RuntimeError", "the launch is beyond a GPU's limits");
    return -1;
  }
  static bool backwards;
  kernel = body, blockDim = {uint(n[3]), uint(n[4]), uint(n[5])};
  for (int64_t b = n[0] * n[1] * n[2] - 1; b >= 0; b--, backwards = !backwards) {
    blockIdx = {uint(b % n[0]), uint(b / n[0] % n[1]), uint(b / n[0] / n[1])};
    if (has_barriers) run_block(block, backwards);
    else for (int t = 0; t < block; t++) select_thread(backwards ? block - 1 - t : t), body();
  }
  return 0;
}
