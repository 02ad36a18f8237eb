// A batch's rows, its loss, and the step of the weights. Each kernel is there for float and for double.

// A warp copies a row.
template <typename T> __device__ void pick(
    const T* values, const T* beside, const int* picked, i64 rows, i64 width, T* inputs, T* targets) {
    EACH_WARP(i, rows) {
        i64 row = picked[i];
        for (i64 j = lane(); j < width; j += 32) inputs[i * width + j] = values[row * width + j];
        if (lane() == 0) targets[i] = beside[row];
    }
}

KERNEL pick_float(
    const float* values, const float* beside, const int* picked, i64 rows, i64 width, float* inputs, float* targets) {
    pick(values, beside, picked, rows, width, inputs, targets);
}
KERNEL pick_double(
    const double* values, const double* beside, const int* picked, i64 rows, i64 width, double* inputs,
    double* targets) {
    pick(values, beside, picked, rows, width, inputs, targets);
}

// A thread takes a row, and adds its loss to its own entry, so that no atomic decides the order of a sum.
template <typename T> __device__ void score(
    const T* outputs, const T* targets, i64 rows, i64 width, T* slopes, double* losses) {
    EACH_THREAD(i, rows) {
        const T* scores = outputs + i * width;
        T* own = slopes + i * width;
        if (width == 1) {
            own[0] = scores[0] - targets[i];
            losses[i] += 0.5 * own[0] * own[0];
            continue;
        }
        T largest = scores[0], whole = 0;
        for (i64 j = 1; j < width; ++j) largest = scores[j] > largest ? scores[j] : largest;
        for (i64 j = 0; j < width; ++j) whole += own[j] = exp(scores[j] - largest);
        for (i64 j = 0; j < width; ++j) own[j] /= whole;
        i64 truth = (i64)targets[i];
        own[truth] -= 1;
        losses[i] += log(whole) - (scores[truth] - largest);
    }
}

KERNEL score_float(const float* outputs, const float* targets, i64 rows, i64 width, float* slopes, double* losses) {
    score(outputs, targets, rows, width, slopes, losses);
}
KERNEL score_double(const double* outputs, const double* targets, i64 rows, i64 width, double* slopes, double* losses) {
    score(outputs, targets, rows, width, slopes, losses);
}

// Adam if `epsilon` is not 0, and else Nesterov's momentum.
template <typename T> __device__ void step(
    T* weights, const T* sums, T* first, T* second, i64 count, i64 decayed, double share, double decay, double boost,
    double rate, double momentum, double second_momentum, double epsilon) {
    EACH_THREAD(i, count) {
        T slope = sums[i] * (T)share + (i < decayed ? (T)decay * weights[i] : (T)0);
        T own_rate = (T)(i < decayed ? boost * rate : rate);
        if (epsilon != 0) {
            T mean = first[i] = (T)momentum * first[i] + (T)(1 - momentum) * slope;
            T square = second[i] = (T)second_momentum * second[i] + (T)(1 - second_momentum) * slope * slope;
            weights[i] -= own_rate * mean / (sqrt(square) + (T)epsilon);
        } else {
            T velocity = first[i] = (T)momentum * first[i] - own_rate * slope;
            weights[i] += (T)momentum * velocity - own_rate * slope;
        }
    }
}

KERNEL step_float(
    float* weights, const float* sums, float* first, float* second, i64 count, i64 decayed, double share, double decay,
    double boost, double rate, double momentum, double second_momentum, double epsilon) {
    step(weights, sums, first, second, count, decayed, share, decay, boost, rate, momentum, second_momentum, epsilon);
}
KERNEL step_double(
    double* weights, const double* sums, double* first, double* second, i64 count, i64 decayed, double share,
    double decay, double boost, double rate, double momentum, double second_momentum, double epsilon) {
    step(weights, sums, first, second, count, decayed, share, decay, boost, rate, momentum, second_momentum, epsilon);
}

template <typename T> __device__ void add_parts(const T* parts, i64 count, i64 size, T* out) {
    EACH_THREAD(i, size) {
        T total = parts[i];
        for (i64 part = 1; part < count; ++part) total += parts[part * size + i];
        out[i] = total;
    }
}

KERNEL add_parts_float(const float* parts, i64 count, i64 size, float* out) { add_parts(parts, count, size, out); }
KERNEL add_parts_double(const double* parts, i64 count, i64 size, double* out) { add_parts(parts, count, size, out); }
