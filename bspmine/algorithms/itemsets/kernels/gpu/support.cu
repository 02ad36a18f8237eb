// Kernels over the candidates and the bitmaps. Class z has the prefixes from `bounds[z]` up to `bounds[z + 1]`,
// and, if it is sparse, the slots from `first[z]` up to `first[z + 1]`, which are ordered by `partner`.

#define LANE_WORDS 8
#define MOST_NEEDED 16

// Each class's first prefix and first candidate, and the ANDs that its prefixes take if they share their starts.
KERNEL find_classes(const int* paths, int prefixes, int depth, const int* starts, int sparse, int items,
                    int* bounds, int* candidate_bounds, u64* ands) {
    EACH_THREAD(prefix, prefixes + 1) {
        int owner = prefix < prefixes ? paths[prefix * depth] : items;
        for (int z = prefix ? paths[(prefix - 1) * depth] + 1 : 0; z <= owner; z++) {
            bounds[z] = prefix;
            candidate_bounds[z] = starts[prefix];
        }
        if (prefix == prefixes || starts[prefix] == starts[prefix + 1]) continue;
        i64 previous = last_at_most(starts, 0, prefix, (i64)starts[prefix] - 1);
        int shared = 0, least = owner < sparse ? 2 : 1;
        while (previous >= 0 && paths[prefix * depth + shared] == paths[previous * depth + shared]) shared++;
        atomicAdd(&ands[owner], (u64)(depth - (shared > least ? shared : least)));
    }
}

// Set `live` for each slot that some candidate of a sparse class has.
KERNEL mark_live(const int* paths, int prefixes, int depth, const int* starts, const int* last, int sparse,
                 const int* first, const int* partner, int* live) {
    EACH_WARP(prefix, prefixes) {
        int owner = paths[prefix * depth], begin = starts[prefix], candidates = starts[prefix + 1] - begin;
        if (owner >= sparse || !candidates) continue;
        for (int i = lane(); i < candidates + depth - 1; i += 32) {
            int item = i < candidates ? last[begin + i] : paths[prefix * depth + 1 + i - candidates];
            live[last_at_most(partner, first[owner], first[owner + 1], item)] = 1;
        }
    }
}

// For each word of the classes that `word_bounds` gives any, the rows that are in `needed` live bitmaps.
KERNEL find_alive(const i64* word_bounds, int sparse, i64 total, const int* first, const int* live,
                  const i64* slot_start, const u64* words, int needed, u64* alive, i64* ones) {
    if (needed > MOST_NEEDED) needed = MOST_NEEDED;
    EACH_THREAD(task, total) {
        int owner = last_at_most(word_bounds, 0, sparse, task);
        u64 seen[MOST_NEEDED + 1] = {~0ull};  // entry n: the rows in at least n bitmaps so far
        for (int slot = first[owner]; slot < first[owner + 1]; slot++) {
            u64 rows = live[slot] ? words[slot_start[slot] + task - word_bounds[owner]] : 0;
            for (int n = needed; n && rows; n--) seen[n] |= seen[n - 1] & rows;
        }
        alive[task] = seen[needed];
        ones[task] = __popcll(seen[needed]);
    }
}

KERNEL count_alive(const i64* word_bounds, int sparse, const i64* ones_before, i64* kept) {
    EACH_THREAD(owner, sparse) kept[owner] = ones_before[word_bounds[owner + 1]] - ones_before[word_bounds[owner]];
}

// A block moves the living bits of one bitmap to its front, in place: bits only ever move down.
KERNEL squeeze(const i64* slot_start, const i64* task_start, const i64* widths, int bitmaps, const u64* alive,
               const i64* ones_before, u64* words) {
    for (int bitmap = blockIdx.x; bitmap < bitmaps; bitmap += gridDim.x) {
        u64* own = words + slot_start[bitmap];
        for (i64 base = 0; base < widths[bitmap]; base += BLOCK) {
            i64 word = base + threadIdx.x, task = task_start[bitmap] + word;
            u64 packed = 0;
            if (word < widths[bitmap]) {
                for (u64 rest = own[word] & alive[task]; rest; rest &= rest - 1)
                    packed |= 1ull << __popcll(alive[task] & ((rest & (0 - rest)) - 1));
                own[word] = 0;
            }
            __syncthreads();  // all of this stretch has been read and cleared
            if (packed) {
                i64 bit = ones_before[task] - ones_before[task_start[bitmap]];
                u64 over = packed >> 1 >> (63 - (bit & 63));
                atomicOr(&own[bit >> 6], packed << (bit & 63));
                if (over) atomicOr(&own[(bit >> 6) + 1], over);
            }
        }
    }
}

// A whole level in one launch. A warp ANDs a tile of one prefix into registers, and runs its candidates past it.
// Neighbouring warps take the same tile of one class, whose bitmaps therefore stay in the cache.
KERNEL count_support(const int* paths, int depth, const int* starts, const int* last, const int* bounds,
                     const i64* task_bounds, i64 tasks, int sparse, int items, const int* first, const int* partner,
                     const i64* slot_start, const i64* widths, const u64* words, const u64* dense, i64 dense_width,
                     int* counts) {
    EACH_WARP(task, tasks) {
        int owner = last_at_most(task_bounds, 0, items, task), prefixes = bounds[owner + 1] - bounds[owner];
        i64 prefix = bounds[owner] + (task - task_bounds[owner]) % prefixes;
        int begin = starts[prefix], end = starts[prefix + 1];
        if (begin == end) continue;
        i64 word = (task - task_bounds[owner]) / prefixes * (32 * LANE_WORDS) + lane();
        const u64* bitmaps = owner < sparse ? words : dense;
        auto start_of = [&](int item) -> i64 {
            if (owner >= sparse) return (item - sparse) * dense_width;
            return slot_start[last_at_most(partner, first[owner], first[owner + 1], item)];
        };
        u64 held[LANE_WORDS];
        for (int i = 0; i < LANE_WORDS; i++) held[i] = word + 32 * i < widths[owner] ? ~0ull : 0;
        for (int column = owner < sparse; column < depth; column++) {
            i64 start = start_of(paths[prefix * depth + column]) + word;
            for (int i = 0; i < LANE_WORDS; i++)
                if (held[i]) held[i] &= bitmaps[start + 32 * i];
        }
        for (int base = begin; base < end; base += 32) {  // the lanes look up 32 candidates' bitmaps at once
            i64 found = base + lane() < end ? start_of(last[base + lane()]) : 0;
            for (int candidate = base; candidate < end && candidate < base + 32; candidate++) {
                i64 start = __shfl_sync(ALL_LANES, found, candidate - base) + word;
                int ones = 0;
                for (int i = 0; i < LANE_WORDS; i++)
                    if (held[i]) ones += __popcll(held[i] & bitmaps[start + 32 * i]);
                ones = warp_sum(ones);
                if (lane() == 0 && ones) atomicAdd(&counts[candidate], ones);
            }
        }
    }
}
