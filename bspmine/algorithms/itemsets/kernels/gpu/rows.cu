// Kernels that scan the rows. `places` turns a code into an item, or into `items` if it is dead.

#define PRIVATE_CODES 4096
#define LANE_WORDS 8

__device__ inline i64 pair_row(i64 first, i64 items) { return first * items - (first + 1) * (first + 2) / 2; }

// Codes are given out in order of first appearance, so the commonest are low, and are counted by block.
KERNEL count_items(const int* codes, i64 length, int distinct, int* counts) {
    __shared__ int own[PRIVATE_CODES];
    int held = distinct < PRIVATE_CODES ? distinct : PRIVATE_CODES;
    for (int code = threadIdx.x; code < held; code += BLOCK) own[code] = 0;
    __syncthreads();
    EACH_THREAD(i, length) {
        if (codes[i] < held) atomicAdd(&own[codes[i]], 1); else atomicAdd(&counts[codes[i]], 1);
    }
    __syncthreads();
    for (int code = threadIdx.x; code < held; code += BLOCK)
        if (own[code]) atomicAdd(&counts[code], own[code]);
}

// `starts` has the first word of each code's bitmap, or -1.
KERNEL set_bits(const int* offsets, const int* codes, int rows, const i64* starts, i64 first, u64* words) {
    EACH_WARP(row, rows) {
        for (int i = offsets[row] + lane(); i < offsets[row + 1]; i += 32)
            if (starts[codes[i]] >= 0)
                atomicOr(&words[starts[codes[i]] + ((first + row) >> 6)], 1ull << ((first + row) & 63));
    }
}

// A warp holds a tile of one dense item's bitmap in registers, and runs the later items past it.
KERNEL count_dense_pairs(const u64* words, i64 width, i64 tiles, int sparse, int items, int* pairs) {
    int dense = items - sparse;
    EACH_WARP(task, tiles * dense) {
        int a = task % dense;
        i64 word = task / dense * (32 * LANE_WORDS) + lane();
        u64 held[LANE_WORDS];
        for (int i = 0; i < LANE_WORDS; i++) held[i] = word + 32 * i < width ? words[a * width + word + 32 * i] : 0;
        for (int b = a + 1; b < dense; b++) {
            int ones = 0;
            for (int i = 0; i < LANE_WORDS; i++)
                if (held[i]) ones += __popcll(held[i] & words[b * width + word + 32 * i]);
            ones = warp_sum(ones);
            if (lane() == 0 && ones) atomicAdd(&pairs[pair_row(sparse + a, items) + sparse + b], ones);
        }
    }
}

// A warp takes a row, and its lanes the partners of one item at a time.
KERNEL count_sparse_pairs(const int* offsets, const int* codes, int rows, const int* places, int sparse, int items,
                          int* pairs, u64* work) {
    i64 counted = 0;
    EACH_WARP(row, rows) {
        int begin = offsets[row], end = offsets[row + 1];
        for (int j = begin + lane(); j < end; j += 32) {
            int b = places[codes[j]];
            if (b == items) continue;
            for (int i = begin; i < end; i++) {
                int a = places[codes[i]];
                if (a < sparse && a < b) {
                    atomicAdd(&pairs[pair_row(a, items) + b], 1);
                    counted++;
                }
            }
        }
    }
    tally(work, counted);
}

// A row takes the next bit of a class on finding its first partner there, so a dead row takes none.
// A pair's slot comes `by_table` from `wanted` and `before`, or else from a search among its class's partners.
// `starts` has each slot's first word.
KERNEL project(const int* offsets, const int* codes, int rows, const int* places, int sparse, int items,
               int by_table, const u64* wanted, const int* before, const int* first, const int* partner,
               const i64* starts, u64* bits, u64* words, u64* work) {
    i64 visited = 0, bits_set = 0;
    EACH_WARP(row, rows) {
        int begin = offsets[row], end = offsets[row + 1], live = 0;
        for (int base = begin; base < end && live < 3; base += 32)
            live += __popc(__ballot_sync(ALL_LANES, base + lane() < end && places[codes[base + lane()]] < items));
        for (int i = begin; i < end && live >= 3; i++) {
            int a = places[codes[i]];
            if (a >= sparse || (!by_table && first[a] == first[a + 1])) continue;
            i64 bit = -1;
            for (int base = begin; base < end; base += 32) {
                int b = base + lane() < end ? places[codes[base + lane()]] : items;
                bool is_pair = a < b && b < items;
                i64 pair = is_pair && by_table ? pair_row(a, items) + b : 0;
                i64 slot = by_table ? 0 : last_at_most(partner, first[a], first[a + 1], b);
                bool hit = is_pair && (by_table ? wanted[pair >> 6] >> (pair & 63) & 1
                                                : slot >= first[a] && partner[slot] == b);
                visited += is_pair;
                if (!__ballot_sync(ALL_LANES, hit)) continue;
                if (bit < 0) {
                    if (lane() == 0) bit = atomicAdd(&bits[a], 1ull);
                    bit = __shfl_sync(ALL_LANES, bit, 0);
                }
                if (hit) {
                    if (by_table) slot = before[pair >> 6] + __popcll(wanted[pair >> 6] & ((1ull << (pair & 63)) - 1));
                    atomicOr(&words[starts[slot] + (bit >> 6)], 1ull << (bit & 63));
                    bits_set++;
                }
            }
        }
    }
    tally(&work[0], visited);
    tally(&work[1], bits_set);
}
