// A whole level in each launch. The host cuts every node's part of every list into chunks, and a thread takes a
// chunk: entries from `begin` up to `end`, of the segment `slot`.

#define MISSING 0x7fffffffLL
#define NO_SCORE (-__longlong_as_double(0x7ff0000000000000LL))
enum { GINI, ENTROPY, SQUARED_ERROR };
enum { GOES_RIGHT, GOES_LEFT, NONE_MISSING };

__device__ inline i64 row_of(i64 entry) { return (entry & 0xffffffffLL) >> 1; }

// A node's frame has these entries, as in arrays.py.
enum { ORIGIN, TARGET_SCALE, WEIGHT_SCALE, UNIT, LEAST_WEIGHT, FRAME };
#define REMAINDER 2147483648.0

// The bits of `has` say which of the arrays are there. A chunk's sums are `stride` apart.
struct Targets {
    const int *labels, *weights;
    const double *values, *real_weights;
    int has;

    __device__ int label(i64 entry) const { return has & 1 ? labels[row_of(entry)] : (int)(entry & 1); }

    // A weight and an amount before they are rounded.
    __device__ double weight(i64 entry, const double* frame) const {
        return has & 8 ? real_weights[row_of(entry)] * frame[WEIGHT_SCALE] : has & 2 ? weights[row_of(entry)] : 1;
    }
    __device__ double amount(i64 entry, double weight, const double* frame) const {
        return weight * ((values[row_of(entry)] - frame[ORIGIN]) * frame[TARGET_SCALE]);
    }
    __device__ static i64 whole(double weight) { return weight < 1 ? 1 : (i64)weight; }

    template <typename Add> __device__ void each_sum(i64 entry, const double* frame, Add add) const {
        double own = weight(entry, frame);
        add(0, 1);
        if (has & 4) add(1, whole(own)), add(2, (i64)amount(entry, own, frame));
        else add(1 + label(entry), whole(own));
    }
};

// The same operations, in the same order, as in scores.py.
__device__ inline double fixed_log(double value) {
    i64 bits = __double_as_longlong(value), exponent = (bits - 0x3FE6A09E667F3BCDLL) >> 52;
    double mantissa = __longlong_as_double(bits - exponent * (1LL << 52));
    double z = (mantissa - 1.0) / (mantissa + 1.0), series = 0.0;
    for (int odd = 21; odd > 0; odd -= 2) series = series * (z * z) + 2.0 / odd;
    return exponent * 0.6931471805599453 + z * series;
}

__device__ inline double times_log(double weight) { return weight > 0 ? weight * fixed_log(weight) : 0.0; }

__device__ inline double term(int criterion, double weight, double weight_before) {
    return criterion == GINI ? weight * weight_before : times_log(weight);
}

// `factors` is null if the classes have none.
__device__ inline double score(int criterion, const double* frame, const double* factors, const i64* left, i64 stride,
                               const i64* total, int width) {
    double lightest = frame[LEAST_WEIGHT], tiny = 0x1p-500;
    if (criterion == SQUARED_ERROR) {
        double a = left[stride], b = left[2 * stride], c = total[1] - left[stride], d = total[2] - left[2 * stride];
        double difference = b * c - d * a;
        return a < lightest || c < lightest ? NO_SCORE : difference * difference / (a * c);
    }
    double terms = 0, other_terms = 0, weight = 0, other_weight = 0;
    for (int column = 1; column < width; column++) {
        double factor = factors ? factors[column - 1] * frame[UNIT] : 1.0;
        double own = left[column * stride] * factor, other = (total[column] - left[column * stride]) * factor;
        terms += term(criterion, own, weight), other_terms += term(criterion, other, other_weight);
        weight += own, other_weight += other;
    }
    if (weight < lightest || other_weight < lightest) return NO_SCORE;
    if (criterion == ENTROPY) return (terms - times_log(weight)) + (other_terms - times_log(other_weight));
    weight = weight < tiny ? tiny : weight, other_weight = other_weight < tiny ? tiny : other_weight;
    return -(terms * other_weight + other_terms * weight) / (weight * other_weight);
}

// `present` has a row for each sum and a column for each chunk, so that one scan runs through all of it.
KERNEL sum_chunks(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks, const int* labels,
                  const int* weights, const double* values, const double* real_weights, int has, const double* frames,
                  int width, i64* present, i64* missing, i64* last) {
    Targets targets = {labels, weights, values, real_weights, has};
    EACH_THREAD(chunk, chunks) {
        const double* frame = frames + FRAME * slot[chunk];
        for (i64 i = begin[chunk]; i < end[chunk]; i++)
            targets.each_sum(entries[i], frame, [&](int column, i64 amount) {
                if (entries[i] >> 32 != MISSING) present[column * chunks + chunk] += amount;
                else atomicAdd((u64*)&missing[slot[chunk] * width + column], (u64)amount);
            });
        if (chunk + 1 == chunks || slot[chunk + 1] != slot[chunk]) last[slot[chunk]] = entries[end[chunk] - 1];
    }
}

// The scan's totals for each segment, whose chunks begin at `first`.
KERNEL sum_segments(const i64* scanned, const i64* first, i64 segments, i64 chunks, int width, i64* present) {
    EACH_THREAD(cell, segments * width) {
        const i64* column = scanned + cell % width * chunks;
        present[cell] = (u64)column[first[cell / width + 1]] - (u64)column[first[cell / width]];
    }
}

// The scan less its value at a segment's first chunk is a segmented scan. `left` is scratch, laid out as `present`.
KERNEL scan_chunks(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks, const int* labels,
                   const int* weights, const double* values, const double* real_weights, int has, const double* frames,
                   int width, const i64* scanned, const i64* first,
                   const i64* totals, const i64* before, const i64* last, const i64* missing, int criterion, i64 least,
                   const double* factors, int has_factors, i64* left, double* scores, i64* found) {
    Targets targets = {labels, weights, values, real_weights, has};
    EACH_THREAD(chunk, chunks) {
        const double* frame = frames + FRAME * slot[chunk];
        i64 segment = slot[chunk], *own = left + chunk;
        const i64 *total = totals + segment * width, *absent = missing + segment * width;
        double high = NO_SCORE;
        for (int sweep = 0; sweep < 1 + (absent[0] > 0); sweep++) {
            for (int column = 0; column < width; column++)
                own[column * chunks] = (u64)scanned[column * chunks + chunk] - (u64)scanned[column * chunks + first[segment]]
                                       + before[segment * width + column] + sweep * absent[column];
            i64 previous = chunk > first[segment] ? entries[begin[chunk] - 1]
                           : before[segment * width] ? last[segment] : entries[begin[chunk]];
            for (i64 i = begin[chunk]; i < end[chunk] && !(sweep && entries[i] >> 32 == MISSING); i++) {
                if ((entries[i] ^ previous) >> 32 && least <= own[0] && own[0] <= total[0] - least) {
                    double value = score(criterion, frame, has_factors ? factors : nullptr, own, chunks, total, width);
                    if (value > high) {
                        high = value;
                        found[3 * chunk] = absent[0] ? sweep : NONE_MISSING;
                        found[3 * chunk + 1] = entries[i], found[3 * chunk + 2] = previous;
                    }
                }
                targets.each_sum(previous = entries[i], frame, [&](int column, i64 amount) { own[column * chunks] += amount; });
            }
        }
        scores[chunk] = high;
    }
}

// A warp reduces a segment's chunks to the best: by score, then by side, then the first.
KERNEL best_chunks(const double* scores, const i64* found, const i64* first, i64 segments, double* best, i64* chosen) {
    EACH_WARP(segment, segments) {
        auto better = [&](i64 a, i64 b) {
            if (scores[a] != scores[b]) return scores[a] > scores[b] ? a : b;
            return found[3 * a] != found[3 * b] ? (found[3 * a] < found[3 * b] ? a : b) : a < b ? a : b;
        };
        i64 winner = first[segment];
        for (i64 chunk = first[segment] + lane(); chunk < first[segment + 1]; chunk += 32) winner = better(winner, chunk);
        for (int step = 16; step; step >>= 1) winner = better(winner, __shfl_down_sync(ALL_LANES, winner, step));
        if (lane() == 0) {
            best[segment] = scores[winner];
            for (int field = 0; field < 3; field++) chosen[3 * segment + field] = found[3 * winner + field];
        }
    }
}

// The lowest class above `last` in some entries, or one above all if they have none.
__device__ inline int next_label(const Targets& targets, const i64* entries, i64 begin, i64 end, int last) {
    int lowest = 0x7fffffff;
    for (i64 i = begin; i < end; i++) {
        int label = targets.label(entries[i]);
        if (label > last && label < lowest) lowest = label;
    }
    return lowest;
}

// With `fill` 0, `place` gets each chunk's rows of runs; with 1, it says where they go. A row has the segment, the key
// and the three words that categories.py describes.
KERNEL chunk_runs(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks, const int* labels,
                  const int* weights, const double* values, const double* real_weights, int has, const double* frames,
                  int width, int fill, i64* place, i64* runs) {
    Targets targets = {labels, weights, values, real_weights, has};
    EACH_THREAD(chunk, chunks) {
        const double* frame = frames + FRAME * slot[chunk];
        i64 count = 0;
        for (i64 i = begin[chunk]; i < end[chunk];) {
            i64 stop = i + 1;
            while (stop < end[chunk] && !((entries[stop] ^ entries[i]) >> 32)) stop++;
            // With more than two classes, each pass takes the lowest that is left.
            for (int label = width > 3 ? next_label(targets, entries, i, stop, -1) : 0; label < width;) {
                i64* run = runs + (fill ? place[chunk] + count : 0) * 5;
                if (fill) run[0] = slot[chunk], run[1] = entries[i] >> 32, run[3] = label;
                for (i64 k = i; fill && k < stop; k++) {
                    if (width > 3 && targets.label(entries[k]) != label) continue;
                    targets.each_sum(entries[k], frame, [&](int column, i64 amount) {
                        run[width > 3 && column ? 4 : 2 + column] += amount;
                    });
                }
                count++;
                label = width > 3 ? next_label(targets, entries, i, stop, label) : width;
            }
            i = stop;
        }
        if (!fill) place[chunk] = count;
    }
}

// A segment's `key` is -1 if it is split by category. `right` is laid out as `present`.
KERNEL mark_chunks(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks, const int* labels,
                   const int* weights, const double* values, const double* real_weights, int has, const double* frames,
                   const i64* node, const i64* key, const i64* side,
                   const i64* listed, i64 listed_count, u64* probe, i64* right) {
    Targets targets = {labels, weights, values, real_weights, has};
    EACH_THREAD(chunk, chunks) {
        const double* frame = frames + FRAME * slot[chunk];
        i64 segment = slot[chunk];
        for (i64 i = begin[chunk]; i < end[chunk]; i++) {
            i64 own = entries[i] >> 32, row = row_of(entries[i]);
            bool is_right = own >= key[segment] && !(own == MISSING && side[segment] == GOES_LEFT);
            if (key[segment] < 0) {
                i64 category = node[segment] << 32 | own, place = last_at_most(listed, 0, listed_count, category);
                is_right = place < 0 || listed[place] != category;
            }
            if (!is_right) continue;
            atomicOr(&probe[row >> 6], 1ull << (row & 63));
            targets.each_sum(entries[i], frame, [&](int column, i64 amount) { right[column * chunks + chunk] += amount; });
        }
    }
}

__device__ inline bool goes_right(const u64* probe, i64 entry) { return probe[row_of(entry) >> 6] >> (row_of(entry) & 63) & 1; }

// A segment has two `frames`, one for each side, and `is_wanted` says which sides to measure. `measured` is laid out as
// `present`, with the rows of the left side and then those of the right. A chunk has two `extremes` for each side.
KERNEL measure_chunks(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks, const int* labels,
                      const int* weights, const double* values, const double* real_weights, int has, const double* frames,
                      int width, const i64* is_wanted, const u64* probe, i64* measured, double* extremes) {
    Targets targets = {labels, weights, values, real_weights, has};
    EACH_THREAD(chunk, chunks) {
        for (int field = 0; field < 4; field++) extremes[4 * chunk + field] = NO_SCORE;
        for (i64 i = begin[chunk]; i < end[chunk]; i++) {
            i64 entry = entries[i], side = goes_right(probe, entry);
            if (!is_wanted[2 * slot[chunk] + side]) continue;
            const double* frame = frames + UNIT * (2 * slot[chunk] + side);
            i64* sums = measured + side * 2 * width * chunks + chunk;
            targets.each_sum(entry, frame, [&](int column, i64 amount) { sums[column * chunks] += amount; });
            double weight = targets.weight(entry, frame);
            int column = has & 4 ? 1 : 1 + targets.label(entry);
            sums[(width + column) * chunks] += (i64)((weight - Targets::whole(weight)) * REMAINDER);
            if (!(has & 4)) continue;
            double amount = targets.amount(entry, weight, frame), target = values[row_of(entry)];
            i64 whole = (i64)amount;
            sums[width * chunks] += whole < 0 ? -whole : whole;
            sums[(width + 2) * chunks] += (i64)((amount - whole) * REMAINDER);
            double* own = extremes + 4 * chunk + 2 * side;
            if (-target > own[0]) own[0] = -target;
            if (target > own[1]) own[1] = target;
        }
    }
}

KERNEL count_left(const i64* entries, const i64* begin, const i64* end, i64 chunks, const u64* probe, i64* lefts) {
    EACH_THREAD(chunk, chunks) {
        i64 count = 0;
        for (i64 i = begin[chunk]; i < end[chunk]; i++) count += !goes_right(probe, entries[i]);
        lefts[chunk] = count;
    }
}

// A stable partition of every segment: `lefts` is now the scan of what `count_left` gave.
KERNEL scatter_chunks(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks,
                      const u64* probe, const i64* lefts, const i64* first, i64* out) {
    EACH_THREAD(chunk, chunks) {
        i64 opening = first[slot[chunk]], ahead = lefts[chunk] - lefts[opening];
        i64 left = begin[opening] + ahead;
        i64 right = begin[chunk] - ahead + lefts[first[slot[chunk] + 1]] - lefts[opening];
        for (i64 i = begin[chunk]; i < end[chunk]; i++) out[goes_right(probe, entries[i]) ? right++ : left++] = entries[i];
    }
}
