// Runs CUDA kernels on the CPU. Each thread of a block is a fiber that runs until it has to wait for others,
// so the order of the fibers decides what a missing barrier does.

#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx, gridDim;

namespace emulator {

struct Barrier { int arrived = 0, round = 0; };
enum { THREADS = 128, STACK = 1 << 16 };

// Fibers are made once and then switched by jumps, as swapcontext makes a system call each time.
static jmp_buf scheduler, fibers[THREADS];
static bool are_idle;
static Barrier block, warps[THREADS / 32];
static unsigned long long lanes[2][THREADS];
static bool ended[THREADS], progress;
static std::function<void()> body;

__attribute__((noinline)) static void hand_over(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

static void wait_at(Barrier& barrier, int threads) {
    int round = barrier.round;
    progress = true;
    if (++barrier.arrived == threads) barrier.arrived = 0, barrier.round++;
    do hand_over(fibers[threadIdx.x], scheduler); while (barrier.round == round);
}

// Every lane's value. Rounds use the two rows in turn, so that a lane that runs ahead overwrites nothing.
template <typename T> static const unsigned long long* exchange(T value) {
    Barrier& warp = warps[threadIdx.x / 32];
    unsigned long long* row = lanes[warp.round & 1];
    memcpy(&row[threadIdx.x], &value, sizeof value);
    wait_at(warp, 32);
    return row + (threadIdx.x & ~31u);
}

static void live() {
    for (;;) {
        hand_over(fibers[threadIdx.x], scheduler);
        body();
        ended[threadIdx.x] = progress = true;
    }
}

static void make_fibers() {
    static std::vector<char> stacks(THREADS * STACK);
    for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
        ucontext_t fiber;
        getcontext(&fiber);
        fiber.uc_stack = {&stacks[threadIdx.x * STACK], 0, STACK};
        makecontext(&fiber, live, 0);
        if (!_setjmp(scheduler)) setcontext(&fiber);
    }
}

// `order`: 0 rising, 1 falling, else the seed of a shuffle. Returns 1 if threads wait for one that never comes.
static int run(int blocks, int order) {
    if (!std::exchange(are_idle, false)) make_fibers();
    std::mt19937 random(order);
    auto arrange = [&](std::vector<int>& turns) {
        std::iota(turns.begin(), turns.end(), 0);
        if (order == 1) std::reverse(turns.begin(), turns.end());
        if (order > 1) std::shuffle(turns.begin(), turns.end(), random);
    };
    std::vector<int> grid(blocks), warp_turns(THREADS / 32), lane_turns(32);
    arrange(grid);
    gridDim.x = blocks;
    for (int index : grid) {
        blockIdx.x = index;
        block = Barrier();
        for (int thread = 0; thread < THREADS; thread++) {
            warps[thread / 32] = Barrier();
            ended[thread] = false;
        }
        // A warp runs as far as it can before the next one starts, which is as unfair as hardware may be.
        for (bool moved = true; moved;) {
            moved = false;
            arrange(warp_turns);
            for (int warp : warp_turns) {
                do {
                    progress = false;
                    arrange(lane_turns);
                    for (int lane : lane_turns)
                        if (!ended[threadIdx.x = 32 * warp + lane]) hand_over(scheduler, fibers[threadIdx.x]);
                    moved |= progress;
                } while (progress);
            }
        }
        if (std::count(ended, ended + THREADS, false)) return 1;
    }
    are_idle = true;
    return 0;
}

template <typename... A, size_t... I> static void call(void (*kernel)(A...), void** given, std::index_sequence<I...>) {
    kernel(*static_cast<A*>(given[I])...);
}

template <typename... A> static int launch(void (*kernel)(A...), int blocks, int order, void** given) {
    body = [=] { call(kernel, given, std::index_sequence_for<A...>()); };
    return run(blocks, order);
}

}  // namespace emulator

static void __syncthreads() { emulator::wait_at(emulator::block, emulator::THREADS); }

template <typename T> static T __shfl_sync(unsigned, T value, int lane) {
    memcpy(&value, &emulator::exchange(value)[lane & 31], sizeof value);
    return value;
}

template <typename T> static T __shfl_down_sync(unsigned mask, T value, int step) {
    int lane = threadIdx.x & 31;
    return __shfl_sync(mask, value, lane + step < 32 ? lane + step : lane);
}

static unsigned __ballot_sync(unsigned, int vote) {
    const unsigned long long* votes = emulator::exchange<unsigned long long>(vote != 0);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; lane++) ballot |= votes[lane] << lane;
    return ballot;
}

template <typename T> static T atomicAdd(T* place, T value) { return std::exchange(*place, *place + value); }
template <typename T> static T atomicOr(T* place, T value) { return std::exchange(*place, *place | value); }
template <typename T> static T atomicMax(T* place, T value) { return std::exchange(*place, std::max(*place, value)); }
static int __float_as_int(float value) { int bits; memcpy(&bits, &value, 4); return bits; }
static long long __double_as_longlong(double value) { long long bits; memcpy(&bits, &value, 8); return bits; }
static double __longlong_as_double(long long bits) { double value; memcpy(&value, &bits, 8); return value; }
static int __popc(unsigned word) { return __builtin_popcount(word); }
static int __popcll(unsigned long long word) { return __builtin_popcountll(word); }
