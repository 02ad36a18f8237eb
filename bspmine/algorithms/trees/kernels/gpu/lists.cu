// The passes over a tree's attribute lists, with a whole level in each launch. lists.py launches them, and arrays.py
// defines entries, sums, frames and the probe.
//
// A segment is one node's part of one list. The host cuts the segments into chunks, and a thread takes one chunk: the
// entries from `begin[chunk]` up to `end[chunk]` of the segment `segment_of[chunk]`. A segment's chunks are numbered
// from `first_chunk[segment]`. Sums by chunk are stored by column, as `sums[column * n_chunks + chunk]`, so that one
// prefix sum runs through all of them.

#define KEY_SHIFT 32
#define MISSING 0x7fffffffLL
#define MINUS_INFINITY (-__longlong_as_double(0x7ff0000000000000LL))
#define REMAINDER_SCALE 2147483648.0
#define WARP_THREADS 32

enum { GINI, ENTROPY, SQUARED_ERROR };
enum { GOES_RIGHT, GOES_LEFT, NONE_MISSING };
enum { N_ROWS = 0, CLASS_0 = 1, WEIGHT = 1, AMOUNT = 2, NARROW = 3 };
enum { CUT_SIDE, CUT_RIGHT, CUT_LEFT, CUT_WORDS };
enum { ORIGIN, TARGET_SCALE, WEIGHT_SCALE, UNIT, MIN_WEIGHT, FRAME_COLUMNS, SCALE_COLUMNS = 3 };
enum { HAS_LABELS = 1, HAS_WEIGHTS = 2, HAS_VALUES = 4, HAS_REAL_WEIGHTS = 8 };

__device__ inline i64 key_of(i64 entry) { return entry >> KEY_SHIFT; }

__device__ inline i64 row_of(i64 entry) { return (entry & 0xffffffffLL) >> 1; }

__device__ inline bool goes_right(const u64* probe, i64 entry) {
    i64 row = row_of(entry);
    return (probe[row >> 6] >> (row & 63)) & 1;
}

// The rows' labels, weights and targets. The bits of `present` say which of the arrays are there.
struct RowLookup {
    const int *labels, *weights;
    const double *values, *real_weights;
    int present;

    __device__ int label(i64 entry) const { return present & HAS_LABELS ? labels[row_of(entry)] : (int)(entry & 1); }

    // Return an entry's weight in a frame, before it is rounded.
    __device__ double weight(i64 entry, const double* frame) const {
        if (present & HAS_REAL_WEIGHTS) return real_weights[row_of(entry)] * frame[WEIGHT_SCALE];
        return present & HAS_WEIGHTS ? weights[row_of(entry)] : 1;
    }

    // Return an entry's weighted target in a frame, before it is rounded.
    __device__ double amount(i64 entry, double weight, const double* frame) const {
        return weight * ((values[row_of(entry)] - frame[ORIGIN]) * frame[TARGET_SCALE]);
    }

    __device__ static i64 round_weight(double weight) { return weight < 1 ? 1 : (i64)weight; }

    // Call `add(column, value)` for each of the sums that an entry adds to.
    template <typename Add> __device__ void add_entry(i64 entry, const double* frame, Add add) const {
        double unrounded = weight(entry, frame);
        add(N_ROWS, 1);
        if (present & HAS_VALUES) {
            add(WEIGHT, round_weight(unrounded));
            add(AMOUNT, (i64)amount(entry, unrounded, frame));
        } else {
            add(CLASS_0 + label(entry), round_weight(unrounded));
        }
    }
};

// The scores take the same operations, in the same order, as those in scores.py, which explains them.

__device__ inline double portable_log(double value) {
    const i64 bits_of_root_half = 0x3FE6A09E667F3BCDLL;
    const double log_2 = 0.6931471805599453;
    i64 bits = __double_as_longlong(value);
    i64 exponent = (bits - bits_of_root_half) >> 52;
    double mantissa = __longlong_as_double(bits - exponent * (1LL << 52));
    double z = (mantissa - 1.0) / (mantissa + 1.0);
    double series = 0.0;
    for (int power = 21; power > 0; power -= 2) series = series * (z * z) + 2.0 / power;
    return exponent * log_2 + z * series;
}

__device__ inline double times_log(double weight) { return weight > 0 ? weight * portable_log(weight) : 0.0; }

__device__ inline double class_term(int criterion, double weight, double weight_of_earlier_classes) {
    return criterion == GINI ? weight * weight_of_earlier_classes : times_log(weight);
}

// Score a split from the sums on the left, which are `stride` apart, and in all. `class_factors` may be null.
__device__ inline double split_score(int criterion, const double* frame, const double* class_factors, const i64* left,
                                     i64 stride, const i64* total, int width) {
    double min_weight = frame[MIN_WEIGHT];
    if (criterion == SQUARED_ERROR) {
        double left_weight = left[WEIGHT * stride];
        double left_amount = left[AMOUNT * stride];
        double right_weight = total[WEIGHT] - left[WEIGHT * stride];
        double right_amount = total[AMOUNT] - left[AMOUNT * stride];
        if (left_weight < min_weight || right_weight < min_weight) return MINUS_INFINITY;
        double difference = left_amount * right_weight - right_amount * left_weight;
        return difference * difference / (left_weight * right_weight);
    }

    double left_terms = 0, right_terms = 0, left_weight = 0, right_weight = 0;
    for (int column = CLASS_0; column < width; column++) {
        double multiplier = class_factors ? class_factors[column - CLASS_0] * frame[UNIT] : 1.0;
        double on_left = left[column * stride] * multiplier;
        double on_right = (total[column] - left[column * stride]) * multiplier;
        left_terms += class_term(criterion, on_left, left_weight);
        right_terms += class_term(criterion, on_right, right_weight);
        left_weight += on_left;
        right_weight += on_right;
    }
    if (left_weight < min_weight || right_weight < min_weight) return MINUS_INFINITY;
    if (criterion == ENTROPY) return (left_terms - times_log(left_weight)) + (right_terms - times_log(right_weight));
    const double empty_side_weight = 0x1p-500;
    if (left_weight < empty_side_weight) left_weight = empty_side_weight;
    if (right_weight < empty_side_weight) right_weight = empty_side_weight;
    return -(left_terms * right_weight + right_terms * left_weight) / (left_weight * right_weight);
}

// Add up each chunk's present values into `sums`, and each segment's missing ones into `missing`. `last` gets each
// segment's last entry.
KERNEL sum_chunks(const i64* entries, const i64* begin, const i64* end, const i64* segment_of, i64 n_chunks,
                  const int* labels, const int* weights, const double* values, const double* real_weights, int present,
                  const double* frames, int width, i64* sums, i64* missing, i64* last) {
    RowLookup lookup = {labels, weights, values, real_weights, present};
    EACH_THREAD(chunk, n_chunks) {
        i64 segment = segment_of[chunk];
        const double* frame = frames + FRAME_COLUMNS * segment;
        for (i64 i = begin[chunk]; i < end[chunk]; i++) {
            lookup.add_entry(entries[i], frame, [&](int column, i64 value) {
                if (key_of(entries[i]) != MISSING) sums[column * n_chunks + chunk] += value;
                else atomicAdd((u64*)&missing[segment * width + column], (u64)value);
            });
        }
        bool ends_segment = chunk + 1 == n_chunks || segment_of[chunk + 1] != segment;
        if (ends_segment) last[segment] = entries[end[chunk] - 1];
    }
}

// Take each segment's sums from the prefix sums over all chunks. Those may wrap round, but their differences are right.
KERNEL sum_segments(const i64* prefix_sums, const i64* first_chunk, i64 n_segments, i64 n_chunks, int width,
                    i64* sums) {
    EACH_THREAD(cell, n_segments * width) {
        i64 segment = cell / width;
        const i64* column = prefix_sums + cell % width * n_chunks;
        sums[cell] = (u64)column[first_chunk[segment + 1]] - (u64)column[first_chunk[segment]];
    }
}

// Find each chunk's best threshold. `before` and `last_before` are the sums and the last entry of each segment's parts
// in earlier pieces and on lower ranks. `left_sums` is scratch space for sums by chunk.
KERNEL scan_chunks(const i64* entries, const i64* begin, const i64* end, const i64* segment_of, i64 n_chunks,
                   const int* labels, const int* weights, const double* values, const double* real_weights, int present,
                   const double* frames, int width, const i64* prefix_sums, const i64* first_chunk, const i64* totals,
                   const i64* before, const i64* last_before, const i64* missing, int criterion, i64 min_rows,
                   const double* class_factors, int has_factors, i64* left_sums, double* scores, i64* cuts) {
    RowLookup lookup = {labels, weights, values, real_weights, present};
    const double* factors = has_factors ? class_factors : nullptr;
    EACH_THREAD(chunk, n_chunks) {
        i64 segment = segment_of[chunk];
        const double* frame = frames + FRAME_COLUMNS * segment;
        const i64* total = totals + segment * width;
        const i64* sums_before = before + segment * width;
        const i64* missing_sums = missing + segment * width;
        i64* left = left_sums + chunk;
        i64* cut = cuts + CUT_WORDS * chunk;
        bool has_missing = missing_sums[N_ROWS] > 0;
        double best_score = MINUS_INFINITY;

        // The first sweep has the missing values on the right. If there are any, a second has them on the left.
        for (int side = GOES_RIGHT; side < 1 + has_missing; side++) {
            for (int column = 0; column < width; column++) {
                const i64* by_chunk = prefix_sums + column * n_chunks;
                u64 earlier_chunks = (u64)by_chunk[chunk] - (u64)by_chunk[first_chunk[segment]];
                i64 missing_on_left = side == GOES_LEFT ? missing_sums[column] : 0;
                left[column * n_chunks] = earlier_chunks + sums_before[column] + missing_on_left;
            }
            i64 previous = entries[begin[chunk]];
            if (chunk > first_chunk[segment]) previous = entries[begin[chunk] - 1];
            else if (sums_before[N_ROWS]) previous = last_before[segment];

            for (i64 i = begin[chunk]; i < end[chunk]; i++) {
                i64 entry = entries[i];
                if (side == GOES_LEFT && key_of(entry) == MISSING) break;
                bool has_enough_rows = min_rows <= left[N_ROWS] && left[N_ROWS] <= total[N_ROWS] - min_rows;
                if (key_of(entry) != key_of(previous) && has_enough_rows) {
                    double score = split_score(criterion, frame, factors, left, n_chunks, total, width);
                    if (score > best_score) {
                        best_score = score;
                        cut[CUT_SIDE] = has_missing ? side : NONE_MISSING;
                        cut[CUT_RIGHT] = entry;
                        cut[CUT_LEFT] = previous;
                    }
                }
                lookup.add_entry(entry, frame, [&](int column, i64 value) { left[column * n_chunks] += value; });
                previous = entry;
            }
        }
        scores[chunk] = best_score;
    }
}

// A warp reduces a segment's chunks to the best one: by score, then by the side of the missing values, then the first.
KERNEL best_chunks(const double* scores, const i64* cuts, const i64* first_chunk, i64 n_segments, double* best_scores,
                   i64* best_cuts) {
    EACH_WARP(segment, n_segments) {
        auto better = [&](i64 chunk, i64 other) {
            if (scores[chunk] != scores[other]) return scores[chunk] > scores[other] ? chunk : other;
            i64 side = cuts[CUT_WORDS * chunk + CUT_SIDE];
            i64 other_side = cuts[CUT_WORDS * other + CUT_SIDE];
            if (side != other_side) return side < other_side ? chunk : other;
            return chunk < other ? chunk : other;
        };
        i64 winner = first_chunk[segment];
        for (i64 chunk = first_chunk[segment] + lane(); chunk < first_chunk[segment + 1]; chunk += WARP_THREADS)
            winner = better(winner, chunk);
        for (int step = WARP_THREADS / 2; step; step >>= 1)
            winner = better(winner, __shfl_down_sync(ALL_LANES, winner, step));
        if (lane() == 0) {
            best_scores[segment] = scores[winner];
            for (int word = 0; word < CUT_WORDS; word++)
                best_cuts[CUT_WORDS * segment + word] = cuts[CUT_WORDS * winner + word];
        }
    }
}

// Return the lowest class above `last_label` in a range of entries, or a number above all classes if there is none.
__device__ inline int next_label(const RowLookup& lookup, const i64* entries, i64 start, i64 stop, int last_label) {
    int lowest = 0x7fffffff;
    for (i64 i = start; i < stop; i++) {
        int label = lookup.label(entries[i]);
        if (label > last_label && label < lowest) lowest = label;
    }
    return lowest;
}

// A run is one category's entries. Its rows are as in categories.py, but with the segment for the list and the node.
enum { RUN_SEGMENT, RUN_KEY, RUN_ROWS, RUN_LABEL, RUN_WEIGHT, RUN_UPPER_ROWS, RUN_WORDS };

// Return whether an entry is of class 1, or has a target above the mean of its node, whose sums are `total`.
__device__ inline bool is_upper(const RowLookup& lookup, i64 entry, const double* frame, const i64* total) {
    if (!(lookup.present & HAS_VALUES)) return entry & 1;
    return lookup.amount(entry, 1.0, frame) > (double)total[AMOUNT] / (double)total[WEIGHT];
}

// Unless it `fills`, this counts each chunk's rows of runs into `first_run`. If it does, it writes them from there on.
KERNEL chunk_runs(const i64* entries, const i64* begin, const i64* end, const i64* segment_of, i64 n_chunks,
                  const int* labels, const int* weights, const double* values, const double* real_weights, int present,
                  const double* frames, int width, const i64* totals, int fills, i64* first_run, i64* runs) {
    RowLookup lookup = {labels, weights, values, real_weights, present};
    bool is_by_class = width > NARROW;
    EACH_THREAD(chunk, n_chunks) {
        const double* frame = frames + FRAME_COLUMNS * segment_of[chunk];
        const i64* total = totals + width * segment_of[chunk];
        i64 n_runs = 0;
        for (i64 start = begin[chunk]; start < end[chunk];) {
            i64 stop = start + 1;
            while (stop < end[chunk] && key_of(entries[stop]) == key_of(entries[start])) stop++;

            // With more than two classes, each turn of this loop takes the lowest class that is left.
            int label = is_by_class ? next_label(lookup, entries, start, stop, -1) : 0;
            while (label < width) {
                if (fills) {
                    i64* run = runs + (first_run[chunk] + n_runs) * RUN_WORDS;
                    run[RUN_SEGMENT] = segment_of[chunk];
                    run[RUN_KEY] = key_of(entries[start]);
                    run[RUN_LABEL] = label;
                    for (i64 i = start; i < stop; i++) {
                        if (is_by_class && lookup.label(entries[i]) != label) continue;
                        lookup.add_entry(entries[i], frame, [&](int column, i64 value) {
                            if (is_by_class && column != N_ROWS) run[RUN_WEIGHT] += value;
                            else run[RUN_ROWS + column] += value;
                        });
                        if (!is_by_class) run[RUN_UPPER_ROWS] += is_upper(lookup, entries[i], frame, total);
                    }
                }
                n_runs++;
                label = is_by_class ? next_label(lookup, entries, start, stop, label) : width;
            }
            start = stop;
        }
        if (!fills) first_run[chunk] = n_runs;
    }
}

// Set the probe's bit of each row that goes right, and add those rows to `right_sums` by chunk. Each segment has its
// node, the first key on its right or -1 if it is split by category, and the side of its missing values.
KERNEL mark_chunks(const i64* entries, const i64* begin, const i64* end, const i64* segment_of, i64 n_chunks,
                   const int* labels, const int* weights, const double* values, const double* real_weights, int present,
                   const double* frames, const i64* node, const i64* split_key, const i64* missing_side,
                   const i64* left_categories, i64 n_left_categories, u64* probe, i64* right_sums) {
    RowLookup lookup = {labels, weights, values, real_weights, present};
    EACH_THREAD(chunk, n_chunks) {
        i64 segment = segment_of[chunk];
        const double* frame = frames + FRAME_COLUMNS * segment;
        for (i64 i = begin[chunk]; i < end[chunk]; i++) {
            i64 key = key_of(entries[i]);
            bool is_right;
            if (split_key[segment] < 0) {
                i64 category = (node[segment] << KEY_SHIFT) | key;
                i64 position = last_at_most(left_categories, 0, n_left_categories, category);
                is_right = position < 0 || left_categories[position] != category;
            } else {
                bool is_missing_on_left = key == MISSING && missing_side[segment] == GOES_LEFT;
                is_right = key >= split_key[segment] && !is_missing_on_left;
            }
            if (!is_right) continue;
            i64 row = row_of(entries[i]);
            atomicOr(&probe[row >> 6], 1ull << (row & 63));
            lookup.add_entry(entries[i], frame, [&](int column, i64 value) {
                right_sums[column * n_chunks + chunk] += value;
            });
        }
    }
}

// Measure both sides of each chunk, as frames.py describes. A segment has the scales of two `frames`, one for each
// side, and `is_wanted` says which sides to measure. `measured` has sums by chunk, with the left side's columns before
// the right's. For each side of a chunk, `extremes` gets the lowest target negated, and the highest.
KERNEL measure_chunks(const i64* entries, const i64* begin, const i64* end, const i64* segment_of, i64 n_chunks,
                      const int* labels, const int* weights, const double* values, const double* real_weights,
                      int present, const double* frames, int width, const i64* is_wanted, const u64* probe,
                      i64* measured, double* extremes) {
    RowLookup lookup = {labels, weights, values, real_weights, present};
    bool is_regression = present & HAS_VALUES;
    EACH_THREAD(chunk, n_chunks) {
        double* chunk_extremes = extremes + 2 * 2 * chunk;
        for (int i = 0; i < 2 * 2; i++) chunk_extremes[i] = MINUS_INFINITY;
        for (i64 i = begin[chunk]; i < end[chunk]; i++) {
            i64 entry = entries[i];
            i64 side = goes_right(probe, entry);
            i64 side_of_segment = 2 * segment_of[chunk] + side;
            if (!is_wanted[side_of_segment]) continue;
            const double* frame = frames + SCALE_COLUMNS * side_of_segment;
            i64* sums = measured + side * 2 * width * n_chunks + chunk;
            i64* remainders = sums + width * n_chunks;
            lookup.add_entry(entry, frame, [&](int column, i64 value) { sums[column * n_chunks] += value; });

            double weight = lookup.weight(entry, frame);
            int weight_column = is_regression ? WEIGHT : CLASS_0 + lookup.label(entry);
            remainders[weight_column * n_chunks] += (i64)((weight - RowLookup::round_weight(weight)) * REMAINDER_SCALE);
            if (!is_regression) continue;

            // The count of rows has no remainder, so that column takes the amounts' absolute values.
            double amount = lookup.amount(entry, weight, frame);
            i64 rounded = (i64)amount;
            remainders[N_ROWS] += rounded < 0 ? -rounded : rounded;
            remainders[AMOUNT * n_chunks] += (i64)((amount - rounded) * REMAINDER_SCALE);
            double target = values[row_of(entry)];
            double* side_extremes = chunk_extremes + 2 * side;
            if (-target > side_extremes[0]) side_extremes[0] = -target;
            if (target > side_extremes[1]) side_extremes[1] = target;
        }
    }
}

// Count each chunk's entries that go left.
KERNEL count_left(const i64* entries, const i64* begin, const i64* end, i64 n_chunks, const u64* probe, i64* counts) {
    EACH_THREAD(chunk, n_chunks) {
        i64 count = 0;
        for (i64 i = begin[chunk]; i < end[chunk]; i++) count += !goes_right(probe, entries[i]);
        counts[chunk] = count;
    }
}

// Partition every segment stably into `out`. `lefts_before` has the prefix sums of what `count_left` gave.
KERNEL scatter_chunks(const i64* entries, const i64* begin, const i64* end, const i64* segment_of, i64 n_chunks,
                      const u64* probe, const i64* lefts_before, const i64* first_chunk, i64* out) {
    EACH_THREAD(chunk, n_chunks) {
        i64 segment = segment_of[chunk];
        i64 first = first_chunk[segment];
        i64 earlier_lefts = lefts_before[chunk] - lefts_before[first];
        i64 all_lefts = lefts_before[first_chunk[segment + 1]] - lefts_before[first];
        i64 next_left = begin[first] + earlier_lefts;
        i64 next_right = begin[chunk] - earlier_lefts + all_lefts;
        for (i64 i = begin[chunk]; i < end[chunk]; i++) {
            i64 position = goes_right(probe, entries[i]) ? next_right++ : next_left++;
            out[position] = entries[i];
        }
    }
}
