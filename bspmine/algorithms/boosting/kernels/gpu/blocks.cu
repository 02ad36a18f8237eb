// Boosting's passes over a block of rows on a GPU. Each gives the same bits as its CPU form in the folder above.
//
// Several nodes share one launch. `spans` has the start and the stop of each node's rows in the order. Those rows are
// cut into tasks, and `first_tasks` has the number of tasks before each node, and then the number of all.

#define GRADIENT_ONE 1073741824.0  // 2^30
#define HESSIAN_ONE 67108864.0     // 2^26
#define LOSS_ONE 2147483648.0      // 2^31
#define MOST_LOG_LOSS 64.0
#define LOG_2 0.6931471805599453
#define ROUNDER 6755399441055744.0  // 1.5 * 2^52
#define N_SUMS 3
#define MOST_CELLS 256
#define MARK_BITS 64
#define N_DIGITS 256
#define TASK_ATTRIBUTES 4
#define TASK_ROWS 16384

// These three take the same steps as those of elementary.py.
__device__ inline i64 rounded(double value) {
    return __double_as_longlong(value + ROUNDER) - __double_as_longlong(ROUNDER);
}

__device__ inline double exponential(double x) {
    x = x > -700.0 ? x : -700.0;
    double shifted = x * (1 / LOG_2) + ROUNDER;
    double rest = x - (shifted - ROUNDER) * LOG_2;
    double square = rest * rest;
    double even = 1 + square * (1.0 / 2 + square * (1.0 / 24 + square * (1.0 / 720 + square * (1.0 / 40320))));
    double odd = 1 + square * (1.0 / 6 + square * (1.0 / 120 + square * (1.0 / 5040 + square * (1.0 / 362880))));
    u64 exponent_bits = (u64)__double_as_longlong(shifted) << 52;
    return __longlong_as_double((u64)__double_as_longlong(even + rest * odd) + exponent_bits);
}

__device__ inline double logarithm(double x) {
    i64 bits = __double_as_longlong(x);
    i64 exponent = (bits - 0x3FE6A09E667F3BCDll) >> 52;
    double mantissa = __longlong_as_double((u64)bits - ((u64)exponent << 52));
    double ratio = (mantissa - 1) / (mantissa + 1);
    double square = ratio * ratio;
    double tail = 2.0 / 7 + square * (2.0 / 9 + square * (2.0 / 11));
    double series = 2 + square * (2.0 / 3 + square * (2.0 / 5 + square * tail));
    return (double)exponent * LOG_2 + ratio * series;
}

__device__ inline double magnitude(double value) { return value < 0 ? -value : value; }

__device__ inline void store_pair(int* pair, double gradient, double hessian, double weight) {
    i64 whole_hessian = rounded(hessian * weight * HESSIAN_ONE);
    pair[0] = weight > 0 ? rounded(gradient * weight * GRADIENT_ONE) : 0;
    pair[1] = weight > 0 ? (whole_hessian > 1 ? whole_hessian : 1) : 0;
}

// One thread's sums of the loss of the training rows and of the validation rows.
struct Losses {
    i64 training = 0;
    i64 validation = 0;

    __device__ void add(double loss, double weight) {
        i64 whole = rounded(loss * weight * LOSS_ONE);
        training += whole > 0 ? whole : 0;
        validation -= whole < 0 ? whole : 0;
    }

    __device__ void add_log_loss(double loss, double weight) {
        add((loss < MOST_LOG_LOSS ? loss : MOST_LOG_LOSS) * (1 / MOST_LOG_LOSS), weight);
    }

    __device__ void add_to(i64* totals) const {
        tally((u64*)totals, training);
        tally((u64*)totals + 1, validation);
    }
};

KERNEL logistic(i64 n_rows, const double* scores, const double* targets, const float* weights, int* gradients,
                i64* totals) {
    Losses losses;
    EACH_THREAD(row, n_rows) {
        double sign = 2 * targets[row] - 1;
        double margin = sign * scores[row];
        double odds = exponential(-magnitude(margin));
        double larger = 1 / (1 + odds);
        double smaller = odds * larger;
        store_pair(gradients + 2 * row, -sign * (margin > 0 ? smaller : larger), smaller * larger, weights[row]);
        losses.add_log_loss(logarithm(1 + odds) + (margin > 0 ? 0.0 : -margin), weights[row]);
    }
    losses.add_to(totals);
}

KERNEL softmax(i64 n_rows, const double* scores, const double* targets, const float* weights, int* gradients,
               i64 n_classes, i64* totals) {
    double redundancy = (double)n_classes / (n_classes > 1 ? n_classes - 1 : 1);
    Losses losses;
    EACH_THREAD(row, n_rows) {
        double largest = scores[row];
        for (i64 output = 1; output < n_classes; output++) {
            double score = scores[output * n_rows + row];
            largest = score > largest ? score : largest;
        }
        double total = 0;
        for (i64 output = 0; output < n_classes; output++) total += exponential(scores[output * n_rows + row] - largest);

        for (i64 output = 0; output < n_classes; output++) {
            i64 place = output * n_rows + row;
            double probability = exponential(scores[place] - largest) / total;
            double gradient = probability - (targets[row] == output ? 1.0 : 0.0);
            store_pair(gradients + 2 * place, gradient, redundancy * probability * (1 - probability), weights[row]);
        }
        double own_score = scores[(i64)targets[row] * n_rows + row];
        losses.add_log_loss(logarithm(total) + (largest - own_score), weights[row]);
    }
    losses.add_to(totals);
}

KERNEL regression(i64 n_rows, const double* scores, const double* targets, const float* weights, int* gradients,
                  double training_scale, double validation_scale, int is_squared, i64* totals) {
    Losses losses;
    EACH_THREAD(row, n_rows) {
        double weight = weights[row];
        double scale = weight > 0 ? training_scale : validation_scale;
        double residual = weight != 0 ? (scores[row] - targets[row]) * scale : 0.0;
        double gradient = is_squared ? residual : (double)((residual > 0) - (residual < 0));
        store_pair(gradients + 2 * row, gradient, 1.0, weight);
        losses.add(residual * gradient, weight);
    }
    losses.add_to(totals);
}

// As integers, the bits of floats that are not negative sort as the floats do.
KERNEL largest_residuals(i64 n_rows, const double* scores, const double* targets, const float* weights, i64* largest) {
    i64 own[2] = {};
    EACH_THREAD(row, n_rows) {
        i64 bits = __double_as_longlong(magnitude(scores[row] - targets[row]));
        int kind = weights[row] < 0;
        if (weights[row] != 0 && bits > own[kind]) own[kind] = bits;
    }
    for (int kind = 0; kind < 2; kind++) {
        if (own[kind] > 0) atomicMax(largest + kind, own[kind]);
    }
}

// This draws as `uniform` of numerics/splitmix.py does.
KERNEL subsample(i64 n_rows, i64 n_outputs, int* gradients, const int* row_numbers, i64 key, double fraction) {
    EACH_THREAD(row, n_rows) {
        u64 bits = (u64)key + (u64)row_numbers[row] * 0x9E3779B97F4A7C15ull;
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
        bits ^= bits >> 31;
        if ((double)(bits >> 11) / 9007199254740992.0 < fraction) continue;
        for (i64 output = 0; output < n_outputs; output++) {
            gradients[2 * (output * n_rows + row)] = 0;
            gradients[2 * (output * n_rows + row) + 1] = 0;
        }
    }
}

KERNEL total_gradients(i64 n_rows, i64 n_outputs, const int* gradients, i64* totals) {
    for (i64 output = 0; output < n_outputs; output++) {
        i64 sums[N_SUMS] = {};
        EACH_THREAD(row, n_rows) {
            const int* pair = gradients + 2 * (output * n_rows + row);
            sums[0] += pair[0];
            sums[1] += pair[1];
            sums[2] += pair[1] > 0;
        }
        for (int kind = 0; kind < N_SUMS; kind++) tally((u64*)totals + N_SUMS * output + kind, sums[kind]);
    }
}

// A task's node, and the part of the order that it covers.
struct Task {
    i64 node;
    i64 start;
    i64 stop;
};

__device__ inline Task find_task(i64 task, i64 task_rows, i64 n_nodes, const i64* spans, const i64* first_tasks) {
    i64 node = last_at_most(first_tasks, 0, n_nodes, task);
    i64 start = spans[2 * node] + (task - first_tasks[node]) * task_rows;
    i64 node_stop = spans[2 * node + 1];
    return {node, start, start + task_rows < node_stop ? start + task_rows : node_stop};
}

// A split has the column that it tests, or -1 if that is not here, and then four words of the bins that go left.
KERNEL mark(i64 n_nodes, const i64* spans, const i64* first_tasks, const i64* splits, const u8* columns,
            i64 column_length, const int* order, u64* marks) {
    EACH_WARP(word, first_tasks[n_nodes]) {
        Task task = find_task(word, MARK_BITS, n_nodes, spans, first_tasks);
        const i64* split = splits + 5 * task.node;
        u64 bits = 0;
        for (int half = 0; half < 2; half++) {
            i64 place = task.start + 32 * half + lane();
            bool goes_left = false;
            if (split[0] >= 0 && place < task.stop) {
                int bin = columns[split[0] * column_length + order[place]];
                goes_left = split[1 + bin / 64] >> (bin % 64) & 1;
            }
            bits |= (u64)__ballot_sync(ALL_LANES, goes_left) << (32 * half);
        }
        if (lane() == 0) marks[word] = bits;
    }
}

KERNEL count_marks(i64 n_words, const u64* marks, i64* n_marked) {
    EACH_THREAD(word, n_words) n_marked[word] = __popcll(marks[word]);
}

// `moved` has an entry for each bit of the marks, so a node's rows begin where its marks do.
KERNEL move(i64 n_nodes, const i64* spans, const i64* first_tasks, const u64* marks, const i64* marked_before,
            const int* order, int* moved, i64* n_left) {
    EACH_THREAD(mark, MARK_BITS * first_tasks[n_nodes]) {
        i64 word = mark / MARK_BITS;
        int bit = mark % MARK_BITS;
        Task task = find_task(word, MARK_BITS, n_nodes, spans, first_tasks);
        if (task.start + bit >= task.stop) continue;

        i64 first_word = first_tasks[task.node];
        i64 place = mark - MARK_BITS * first_word;
        i64 all_left = marked_before[first_tasks[task.node + 1]] - marked_before[first_word];
        i64 left_before = marked_before[word] - marked_before[first_word] + __popcll(marks[word] & ((1ull << bit) - 1));
        i64 new_place = marks[word] >> bit & 1 ? left_before : all_left + place - left_before;
        moved[MARK_BITS * first_word + new_place] = order[task.start + bit];
        if (place == 0) n_left[task.node] = all_left;
    }
}

KERNEL copy_back(i64 n_nodes, const i64* spans, const i64* first_tasks, const int* moved, int* order) {
    EACH_THREAD(mark, MARK_BITS * first_tasks[n_nodes]) {
        Task task = find_task(mark / MARK_BITS, MARK_BITS, n_nodes, spans, first_tasks);
        i64 place = task.start + mark % MARK_BITS;
        if (place < task.stop) order[place] = moved[mark];
    }
}

// The leaves cover the whole order, so this also leaves every row in its own place.
KERNEL add_values(i64 n_leaves, const i64* spans, const i64* first_tasks, const double* values, int* order,
                  double* scores) {
    EACH_THREAD(number, first_tasks[n_leaves]) {
        Task task = find_task(number, 1, n_leaves, spans, first_tasks);
        scores[order[task.start]] += values[task.node];
        order[task.start] = task.start;
    }
}

// A block of threads sums a few attributes of one task's rows in shared memory, and then adds those cells to `sums`.
// `first_cells` has each attribute's first cell in the histogram of the first node.
KERNEL histograms(i64 n_nodes, const i64* spans, const i64* first_tasks, i64 n_attributes, const i64* first_cells,
                  i64 node_cells, const u64* bins, const int* gradients, const int* order, i64* sums) {
    __shared__ u64 cells[TASK_ATTRIBUTES * MOST_CELLS * N_SUMS];
    i64 n_groups = (n_attributes + TASK_ATTRIBUTES - 1) / TASK_ATTRIBUTES;
    i64 row_bytes = (n_attributes + 7) / 8 * 8;
    for (i64 number = blockIdx.x; number < first_tasks[n_nodes] * n_groups; number += gridDim.x) {
        Task task = find_task(number / n_groups, TASK_ROWS, n_nodes, spans, first_tasks);
        i64 first_attribute = number % n_groups * TASK_ATTRIBUTES;
        int width = n_attributes - first_attribute < TASK_ATTRIBUTES ? n_attributes - first_attribute : TASK_ATTRIBUTES;
        int n_words = width * MOST_CELLS * N_SUMS;
        for (int word = threadIdx.x; word < n_words; word += BLOCK) cells[word] = 0;
        __syncthreads();

        for (i64 place = task.start + threadIdx.x; place < task.stop; place += BLOCK) {
            i64 row = order[place];
            i64 gradient = gradients[2 * row];
            i64 hessian = gradients[2 * row + 1];
            if (hessian == 0) continue;
            const u8* row_bins = (const u8*)bins + row * row_bytes + first_attribute;
            for (int attribute = 0; attribute < width; attribute++) {
                u64* cell = cells + (attribute * MOST_CELLS + row_bins[attribute]) * N_SUMS;
                atomicAdd(cell, (u64)gradient);
                atomicAdd(cell + 1, (u64)hessian);
                atomicAdd(cell + 2, 1ull);
            }
        }
        __syncthreads();

        // A bin that the attribute does not have is 0 here, and so is never written.
        for (int word = threadIdx.x; word < n_words; word += BLOCK) {
            if (cells[word] == 0) continue;
            i64 first_cell = first_cells[first_attribute + word / (MOST_CELLS * N_SUMS)] + task.node * node_cells;
            atomicAdd((u64*)sums + first_cell * N_SUMS + word % (MOST_CELLS * N_SUMS), cells[word]);
        }
        __syncthreads();
    }
}

KERNEL weigh_digits(i64 n_leaves, const i64* spans, const i64* first_tasks, const i64* prefixes, const int* order,
                    const double* scores, const double* targets, const int* gradients, double scale, int shift,
                    i64* weights) {
    EACH_THREAD(number, first_tasks[n_leaves]) {
        Task task = find_task(number, 1, n_leaves, spans, first_tasks);
        i64 row = order[task.start];
        i64 bits = __float_as_int((float)((targets[row] - scores[row]) * scale));
        i64 key = bits >= 0 ? bits + 2147483648ll : -1 - bits;
        if ((key >> shift) / N_DIGITS == prefixes[task.node]) {
            atomicAdd((u64*)weights + task.node * N_DIGITS + (key >> shift) % N_DIGITS, (u64)gradients[2 * row + 1]);
        }
    }
}
