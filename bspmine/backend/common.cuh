// The definitions that every .cu file is compiled after.
//
// A block has BLOCK threads, and a warp has 32, which are called its lanes. A launch may have fewer threads than there
// are tasks, so a kernel loops over its tasks in strides of the whole grid.

typedef unsigned char u8;
typedef long long i64;
typedef unsigned long long u64;

#define BLOCK 128
#define ALL_LANES 0xffffffffu

// Declares a kernel. The launcher finds it, and its parameters, by this word at the start of a line.
#define KERNEL extern "C" __global__ void

// Loop over the tasks i from 0 up to n, with one thread for each task, or with one whole warp for each.
#define EACH_THREAD(i, n) \
    for (i64 i = (i64)blockIdx.x * BLOCK + threadIdx.x; i < (n); i += (i64)gridDim.x * BLOCK)
#define EACH_WARP(i, n) \
    for (i64 i = ((i64)blockIdx.x * BLOCK + threadIdx.x) / 32; i < (n); i += (i64)gridDim.x * (BLOCK / 32))

// Return this thread's number within its warp.
__device__ inline int lane() { return threadIdx.x & 31; }

// Return the sum of the warp's values in lane 0. All lanes of the warp must call this.
template <typename T> __device__ inline T warp_sum(T value) {
    for (int distance = 16; distance > 0; distance >>= 1) {
        value += __shfl_down_sync(ALL_LANES, value, distance);
    }
    return value;
}

// Add every thread's value to a counter, with one atomic for each warp. All lanes of the warp must call this.
__device__ inline void tally(u64* counter, i64 value) {
    i64 sum = warp_sum(value);
    if (lane() == 0 && sum != 0) atomicAdd(counter, (u64)sum);
}

// Return the last index in [low, high) of a rising array whose entry is at most `value`, or low - 1 if there is none.
template <typename T> __device__ inline i64 last_at_most(const T* sorted, i64 low, i64 high, i64 value) {
    while (low < high) {
        i64 middle = (low + high) >> 1;
        if (sorted[middle] <= value) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low - 1;
}

// A number in fixed point: (high + low / size) / size. Sums of such integers are exact, and so the same in any order.
struct Limbs {
    i64 high;
    i64 low;
};

// Return a value from -1 to 1 as two integers, each of at most `size` in magnitude.
__device__ inline Limbs limbs(double value, double size) {
    // Adding 1.5 * 2^52 rounds a double to an integer, and leaves that integer in the low bits of the sum.
    double rounder = 6755399441055744.0;
    double scaled = value * size;
    double high = scaled + rounder;
    double remainder = scaled - (high - rounder);
    double low = remainder * size + rounder;
    i64 zero = __double_as_longlong(rounder);
    return {__double_as_longlong(high) - zero, __double_as_longlong(low) - zero};
}

// Count the threads that run. A rank launches this once, to see that its GPU works.
KERNEL probe(int* n_threads) { atomicAdd(n_threads, 1); }
