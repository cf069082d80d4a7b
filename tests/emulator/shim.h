// Lets g++ run CUDA kernels whose warps are independent. A warp's 32 lanes are fibres that switch at each shuffle.
#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline

struct alignas(16) float4 { float x, y, z, w; };
struct Index { unsigned x, y; };
static Index threadIdx, blockIdx, blockDim;

namespace shim {
struct Lane {
    jmp_buf resume;
    bool finished;
    int shuffles;
    float offered[2];  // a lane is at most one shuffle ahead of its partner
};
static Lane lanes[32];
static jmp_buf scheduler;
static std::function<void()> body;

// _longjmp and not swapcontext, which makes a system call at each switch.
static __attribute__((noinline)) void pause() { if (!_setjmp(lanes[threadIdx.x].resume)) _longjmp(scheduler, 1); }
static __attribute__((noinline)) void resume() { if (!_setjmp(scheduler)) _longjmp(lanes[threadIdx.x].resume, 1); }
static __attribute__((noinline)) void start(ucontext_t* context) { if (!_setjmp(scheduler)) setcontext(context); }

static void live() {
    for (;;) {
        pause();
        body();
        lanes[threadIdx.x].finished = true;
    }
}

static void make_lanes() {
    static std::vector<char> stacks(32 << 16);
    static ucontext_t contexts[32];
    for (threadIdx.x = 0; threadIdx.x < 32; ++threadIdx.x) {
        ucontext_t* context = contexts + threadIdx.x;
        getcontext(context);
        context->uc_stack.ss_sp = stacks.data() + (threadIdx.x << 16);
        context->uc_stack.ss_size = 1 << 16;
        makecontext(context, live, 0);
        start(context);
    }
}

// False if some lanes left the kernel while others waited in a shuffle, which a GPU leaves undefined.
static bool run_warp() {
    for (Lane& lane : lanes) lane.finished = false, lane.shuffles = 0;
    for (int finished = 0; finished < 32;) {
        for (threadIdx.x = 0; threadIdx.x < 32; ++threadIdx.x) resume(), finished += lanes[threadIdx.x].finished;
        if (finished % 32) return false;
    }
    return true;
}

template <typename... Arguments, size_t... I>
bool launch(void (*kernel)(Arguments...), void** values, const unsigned* shape, std::index_sequence<I...>) {
    body = [=] { kernel(*static_cast<Arguments*>(values[I])...); };
    blockDim = {shape[2], shape[3]};
    make_lanes();
    for (blockIdx.x = 0; blockIdx.x < shape[0]; ++blockIdx.x)
        for (blockIdx.y = 0; blockIdx.y < shape[1]; ++blockIdx.y)
            for (threadIdx.y = 0; threadIdx.y < blockDim.y; ++threadIdx.y)
                if (!run_warp()) return false;
    return true;
}

template <typename... Arguments>
bool launch(void (*kernel)(Arguments...), void** values, const unsigned* shape) {
    return launch(kernel, values, shape, std::index_sequence_for<Arguments...>());
}

// A parameter as NumPy's code for its type, after a * if it is a pointer.
template <typename T>
std::string code() {
    if constexpr (std::is_pointer_v<T>) return "*" + code<std::remove_cv_t<std::remove_pointer_t<T>>>();
    else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, float4>) return "f4 ";
    else if constexpr (std::is_same_v<T, double>) return "f8 ";
    else return (std::is_signed_v<T> ? "i" : "u") + std::to_string(sizeof(T)) + " ";
}

template <typename... Arguments>
std::string signature(void (*)(Arguments...)) { return (code<Arguments>() + ...); }
}  // namespace shim

inline float __shfl_xor_sync(unsigned, float value, int partner) {
    const int turn = shim::lanes[threadIdx.x].shuffles++ % 2;
    shim::lanes[threadIdx.x].offered[turn] = value;
    shim::pause();
    return shim::lanes[threadIdx.x ^ partner].offered[turn];
}

inline void atomicAdd(double* total, double value) { *total += value; }

#define EXPORT(kernel)                                                                                       \
    extern "C" bool launch_##kernel(void** values, unsigned* shape) { return shim::launch(kernel, values, shape); } \
    extern "C" const char* signature_##kernel() { static auto text = shim::signature(kernel); return text.c_str(); }
