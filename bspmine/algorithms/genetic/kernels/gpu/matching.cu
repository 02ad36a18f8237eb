// Conditions against bitmaps, straight from the genomes: a thread has one word of the rows, and neighbouring threads
// read neighbouring words.

#define HELD_WORDS 4

// The rows of one word that meet all of a rule's conditions. An unused rule is met by none.
__device__ inline u64 meeting(const i64* rule, int conditions, const i64* first, const u64* words, i64 width, i64 word) {
    u64 rows = rule[0] < 0 ? 0 : ~0ull;
    for (int i = 0; i < conditions && rule[2 * i] >= 0; i++) {
        u64 mask = rule[2 * i + 1], met = 0;
        for (u64 changes = mask ^ mask >> 1; changes; changes &= changes - 1)
            met ^= words[(first[rule[2 * i]] + __popcll(~changes & (changes - 1))) * width + word];
        rows &= met;
    }
    return rows;
}

// A warp takes one list through one tile of rows, which are of one class. Neighbouring warps take the same tile, whose
// bitmaps therefore stay in the cache. `tiles` has each one's first word, its end and its class.
KERNEL count_lists(const i64* genomes, i64 lists, int rules, int conditions, const i64* first, const u64* words,
                   i64 width, const i64* tiles, i64 tile_count, int classes, int* taken) {
    EACH_WARP(task, lists * tile_count) {
        const i64 list = task % lists, *tile = tiles + task / lists * 3;
        u64 held[HELD_WORDS] = {0};
        for (int rule = 0; rule < rules; rule++) {
            const i64* own = genomes + (list * rules + rule) * 2 * conditions;
            int ones = 0;
            for (int i = 0; i < HELD_WORDS; i++) {
                i64 word = tile[0] + 32 * i + lane();
                if (word < tile[1]) held[i] |= meeting(own, conditions, first, words, width, word);
                ones += __popcll(held[i]);
            }
            ones = warp_sum(ones);
            if (lane() == 0 && ones) atomicAdd(&taken[(list * rules + rule) * classes + tile[2]], ones);
        }
    }
}

// `cuts` are in words, and `out` has all pieces for the first stretch between them, then all for the next.
KERNEL match_all(const i64* pieces, i64 count, int conditions, const i64* first, const u64* words, i64 width,
                 const i64* cuts, i64 stretches, u64* out) {
    EACH_THREAD(task, count * width) {
        i64 piece = task / width, word = task % width, part = last_at_most(cuts, 0, stretches, word);
        i64 place = cuts[part] * count + piece * (cuts[part + 1] - cuts[part]) + word - cuts[part];
        out[place] = meeting(pieces + piece * 2 * conditions, conditions, first, words, width, word);
    }
}
