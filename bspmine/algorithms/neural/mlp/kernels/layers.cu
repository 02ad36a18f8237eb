// All that a layer does beside its matrix products. Each kernel is there for float and for double.

enum { IDENTITY, RELU, TANH, SIGMOID };

template <typename T> __device__ void activate(T* values, const T* biases, i64 rows, i64 width, int kind) {
    EACH_THREAD(i, rows * width) {
        T x = values[i] + biases[i % width];
        values[i] = kind == TANH ? tanh(x) : kind == SIGMOID ? 1 / (1 + exp(-x)) : kind == RELU && x < 0 ? (T)0 : x;
    }
}

KERNEL activate_float(float* values, const float* biases, i64 rows, i64 width, int kind) {
    activate(values, biases, rows, width, kind);
}
KERNEL activate_double(double* values, const double* biases, i64 rows, i64 width, int kind) {
    activate(values, biases, rows, width, kind);
}

// Slopes by a layer's outputs become slopes by what its activation was given.
template <typename T> __device__ void derive(T* slopes, const T* outputs, i64 count, int kind) {
    EACH_THREAD(i, count) {
        T y = outputs[i];
        slopes[i] = kind == RELU ? (y > 0 ? slopes[i] : (T)0) : slopes[i] * (1 - y) * (y + (kind == TANH));
    }
}

KERNEL derive_float(float* slopes, const float* outputs, i64 count, int kind) { derive(slopes, outputs, count, kind); }
KERNEL derive_double(double* slopes, const double* outputs, i64 count, int kind) {
    derive(slopes, outputs, count, kind);
}

template <typename T> __device__ void move(
    T* whole, T* parts, i64 rows, i64 width, const i64* neurons, const i64* bounds, i64 ranks, int joins) {
    EACH_THREAD(i, rows * width) {
        i64 row = i / width, place = i % width, rank = last_at_most(bounds, 0, ranks, place), first = bounds[rank];
        i64 in_parts = rows * first + row * (bounds[rank + 1] - first) + place - first;
        i64 in_whole = row * width + neurons[place];
        if (joins) whole[in_whole] = parts[in_parts]; else parts[in_parts] = whole[in_whole];
    }
}

KERNEL move_float(
    float* whole, float* parts, i64 rows, i64 width, const i64* neurons, const i64* bounds, i64 ranks, int joins) {
    move(whole, parts, rows, width, neurons, bounds, ranks, joins);
}
KERNEL move_double(
    double* whole, double* parts, i64 rows, i64 width, const i64* neurons, const i64* bounds, i64 ranks, int joins) {
    move(whole, parts, rows, width, neurons, bounds, ranks, joins);
}
