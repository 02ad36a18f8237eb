// A whole level in each launch. The host cuts every node's part of every list into chunks, and a thread takes a
// chunk: entries from `begin` up to `end`, of the segment `slot`.

#define MISSING 0x7fffffffLL
#define NO_SCORE (-__longlong_as_double(0x7ff0000000000000LL))
enum { GINI, ENTROPY, SQUARED_ERROR };
enum { GOES_RIGHT, GOES_LEFT, NONE_MISSING };

__device__ inline i64 row_of(i64 entry) { return (entry & 0xffffffffLL) >> 1; }

// The bits of `has` say which of the arrays are there. A chunk's sums are `stride` apart.
struct Targets {
    const int *labels, *weights;
    const i64* amounts;
    int has;

    template <typename Add> __device__ void each_sum(i64 entry, Add add) const {
        i64 row = row_of(entry), weight = has & 2 ? weights[row] : 1;
        add(0, 1);
        if (has & 4) add(1, weight), add(2, amounts[row]);
        else add(1 + (has & 1 ? labels[row] : (int)(entry & 1)), weight);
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

__device__ inline double term(int criterion, double weight) {
    return criterion == GINI ? weight * weight : weight > 0 ? weight * fixed_log(weight) : 0.0;
}

__device__ inline double score(int criterion, double lightest, const i64* left, i64 stride, const i64* total, int width) {
    if (criterion == SQUARED_ERROR) {
        double a = left[stride], b = left[2 * stride], c = total[1] - left[stride], d = total[2] - left[2 * stride];
        double difference = b * c - d * a;
        return a < lightest || c < lightest ? NO_SCORE : difference * difference / (a * c);
    }
    double terms = 0, other_terms = 0, weight = 0, other_weight = 0;
    for (int column = 1; column < width; column++) {
        double own = left[column * stride], other = total[column] - left[column * stride];
        terms += term(criterion, own), other_terms += term(criterion, other);
        weight += own, other_weight += other;
    }
    if (weight < lightest || other_weight < lightest) return NO_SCORE;
    if (criterion == ENTROPY) return (terms - term(criterion, weight)) + (other_terms - term(criterion, other_weight));
    return (terms * other_weight + other_terms * weight) / (weight * other_weight);
}

// `present` has a row for each sum and a column for each chunk, so that one scan runs through all of it.
KERNEL sum_chunks(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks, const int* labels,
                  const int* weights, const i64* amounts, int has, int width, i64* present, i64* missing, i64* last) {
    Targets targets = {labels, weights, amounts, has};
    EACH_THREAD(chunk, chunks) {
        for (i64 i = begin[chunk]; i < end[chunk]; i++)
            targets.each_sum(entries[i], [&](int column, i64 amount) {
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
                   const int* weights, const i64* amounts, int has, int width, const i64* scanned, const i64* first,
                   const i64* totals, const i64* before, const i64* last, const i64* missing, int criterion, i64 least,
                   double lightest, i64* left, double* scores, i64* found) {
    Targets targets = {labels, weights, amounts, has};
    EACH_THREAD(chunk, chunks) {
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
                    double value = score(criterion, lightest, own, chunks, total, width);
                    if (value > high) {
                        high = value;
                        found[3 * chunk] = absent[0] ? sweep : NONE_MISSING;
                        found[3 * chunk + 1] = entries[i], found[3 * chunk + 2] = previous;
                    }
                }
                targets.each_sum(previous = entries[i], [&](int column, i64 amount) { own[column * chunks] += amount; });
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

// With `fill` 0, `place` gets each chunk's runs; with 1, it says where they go, as (segment, key, sums…).
KERNEL chunk_runs(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks, const int* labels,
                  const int* weights, const i64* amounts, int has, int width, int fill, i64* place, i64* runs) {
    Targets targets = {labels, weights, amounts, has};
    EACH_THREAD(chunk, chunks) {
        i64 count = 0;
        for (i64 i = begin[chunk]; i < end[chunk]; i++) {
            count += i == begin[chunk] || (entries[i] ^ entries[i - 1]) >> 32;
            if (!fill) continue;
            i64* run = runs + (place[chunk] + count - 1) * (2 + width);
            run[0] = slot[chunk], run[1] = entries[i] >> 32;
            targets.each_sum(entries[i], [&](int column, i64 amount) { run[2 + column] += amount; });
        }
        if (!fill) place[chunk] = count;
    }
}

// A segment's `key` is -1 if it is split by category. `right` is laid out as `present`.
KERNEL mark_chunks(const i64* entries, const i64* begin, const i64* end, const i64* slot, i64 chunks, const int* labels,
                   const int* weights, const i64* amounts, int has, const i64* node, const i64* key, const i64* side,
                   const i64* listed, i64 listed_count, u64* probe, i64* right) {
    Targets targets = {labels, weights, amounts, has};
    EACH_THREAD(chunk, chunks) {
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
            targets.each_sum(entries[i], [&](int column, i64 amount) { right[column * chunks + chunk] += amount; });
        }
    }
}

__device__ inline bool goes_right(const u64* probe, i64 entry) { return probe[row_of(entry) >> 6] >> (row_of(entry) & 63) & 1; }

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
