// All that an RBF network does beside its matrix products: h neurons, d inputs and c outputs.

#define FAINT -30

// A warp lifts a row, with its target where its 1 is to be.
template <typename T> __device__ void lift(
    const T* values, const T* beside, const int* picked, i64 rows, i64 d, T* lifted) {
    EACH_WARP(i, rows) {
        const T* source = values + picked[i] * d;
        T *row = lifted + i * (d + 2), norm = 0;
        for (i64 f = lane(); f < d; f += 32) {
            row[f] = source[f];
            norm += source[f] * source[f];
        }
        norm = warp_sum(norm);
        if (lane() == 0) row[d] = norm, row[d + 1] = beside[picked[i]];
    }
}

KERNEL lift_float(const float* values, const float* beside, const int* picked, i64 rows, i64 d, float* lifted) {
    lift(values, beside, picked, rows, d, lifted);
}
KERNEL lift_double(const double* values, const double* beside, const int* picked, i64 rows, i64 d, double* lifted) {
    lift(values, beside, picked, rows, d, lifted);
}

template <typename T> __device__ void take_targets(T* lifted, i64 rows, i64 d, T* targets) {
    EACH_THREAD(i, rows) {
        T* last = lifted + i * (d + 2) + d + 1;
        targets[i] = *last;
        *last = 1;
    }
}

KERNEL take_targets_float(float* lifted, i64 rows, i64 d, float* targets) { take_targets(lifted, rows, d, targets); }
KERNEL take_targets_double(double* lifted, i64 rows, i64 d, double* targets) { take_targets(lifted, rows, d, targets); }

// A thread takes a neuron. Its log s follows its centre.
template <typename T> __device__ void lift_neurons(const T* centres, i64 d, i64 h, T* neurons) {
    EACH_THREAD(j, h) {
        T logarithm = centres[d * h + j], top = 0;
        T fall = -exp(logarithm < -50 ? (T)-50 : logarithm > 50 ? (T)50 : logarithm);
        for (i64 i = j; i < d * h; i += h) {
            neurons[i] = -2 * fall * centres[i];
            top += fall * centres[i] * centres[i];
        }
        neurons[d * h + j] = fall, neurons[(d + 1) * h + j] = top;
    }
}

KERNEL lift_neurons_float(const float* centres, i64 d, i64 h, float* neurons) { lift_neurons(centres, d, h, neurons); }
KERNEL lift_neurons_double(const double* centres, i64 d, i64 h, double* neurons) {
    lift_neurons(centres, d, h, neurons);
}

template <typename T> __device__ void ring(T* bells, i64 count) {
    EACH_THREAD(i, count) bells[i] = bells[i] < FAINT ? (T)0 : exp(bells[i] > 0 ? (T)0 : bells[i]);
}

KERNEL ring_float(float* bells, i64 count) { ring(bells, count); }
KERNEL ring_double(double* bells, i64 count) { ring(bells, count); }

// From the slopes by the lifted neurons, in `sums`, to those by the centres and by log s.
template <typename T> __device__ void lower_slopes(
    const T* centres, const T* neurons, const T* sums, i64 d, i64 h, T* gradient, int adds) {
    EACH_THREAD(j, h) {
        T fall = neurons[d * h + j], mass = sums[(d + 1) * h + j], by_width = 0;
        for (i64 i = j; i < d * h; i += h)
            gradient[i] = (adds ? gradient[i] : (T)0) + 2 * fall * (centres[i] * mass - sums[i]);
        for (i64 i = j; i < (d + 2) * h; i += h) by_width += neurons[i] * sums[i];
        gradient[d * h + j] = (adds ? gradient[d * h + j] : (T)0) + by_width;
    }
}

KERNEL lower_slopes_float(
    const float* centres, const float* neurons, const float* sums, i64 d, i64 h, float* gradient, int adds) {
    lower_slopes(centres, neurons, sums, d, h, gradient, adds);
}
KERNEL lower_slopes_double(
    const double* centres, const double* neurons, const double* sums, i64 d, i64 h, double* gradient, int adds) {
    lower_slopes(centres, neurons, sums, d, h, gradient, adds);
}
