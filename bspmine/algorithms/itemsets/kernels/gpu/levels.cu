// From one level to the next, a thread to a node. levels.py explains links, and which counts are inferred.
// What has a variable size takes two launches: one for the sizes, and after a scan one to fill.

// With `fill` 0, `first[a]` gets the number of a's frequent pairs; with 1, it says where they go.
KERNEL select_pairs(const int* pairs, int items, i64 min_count, int fill, int* first, int* item, int* count) {
    EACH_WARP(a, items) {
        i64 row = a * items - (a + 1) * (a + 2) / 2;
        int found = fill ? first[a] : 0;
        for (int base = a + 1; base < items; base += 32) {
            int b = base + lane();
            bool frequent = b < items && pairs[row + b] >= min_count;
            unsigned lanes = __ballot_sync(ALL_LANES, frequent);
            if (fill && frequent) {
                int place = found + __popc(lanes & ((1u << lane()) - 1));
                item[place] = b;
                count[place] = pairs[row + b];
            }
            found += __popc(lanes);
        }
        if (!fill && lane() == 0) first[a] = found;
    }
}

struct Node {
    int parent, other, end;  // its link is `other`, and its siblings run up to `end`
    bool as_link, as_parent, joins;

    __device__ Node(int node, const int* count, const int* first, const int* above, int parents, const int* link) {
        parent = last_at_most(first, 0, parents, node);
        other = link[node];
        end = first[parent + 1];
        bool is_awake = other >= 0;
        if (!is_awake) other = 0;
        as_link = is_awake && count[node] == above[other];
        as_parent = is_awake && count[node] == above[parent];
        joins = is_awake && !as_link && !as_parent && node + 1 < end;
    }
};

KERNEL most_children(const int* count, const int* first, const int* above, int parents, const int* link, int nodes,
                     u64* bounds) {
    i64 prefixes = 0, children = 0;
    EACH_THREAD(node, nodes) {
        Node x(node, count, first, above, parents, link);
        int siblings = x.end - node - 1, cousins = first[x.other + 1] - first[x.other];
        prefixes += x.joins;
        children += x.joins ? (siblings < cousins ? siblings : cousins) : 0;
    }
    tally(&bounds[0], prefixes);
    tally(&bounds[1], children);
}

// Merge a node's later siblings with its link's children, calling `each(sibling, known)` on each match.
template <typename Each>
__device__ inline void merge(int node, const Node& x, const int* item, const int* count, const int* first,
                             const int* above, Each each) {
    int sibling = node + 1, cousin = first[x.other];
    while (x.joins && sibling < x.end && cousin < first[x.other + 1]) {
        int mine = item[sibling], theirs = item[cousin];
        if (mine == theirs) each(sibling, count[sibling] == above[x.parent] || count[cousin] == above[x.other]);
        sibling += mine <= theirs;
        cousin += theirs <= mine;
    }
}

KERNEL size_join(const int* item, const int* count, const int* first, const int* above, int parents, const int* link,
                 int nodes, int* is_prefix, int* children, int* counted, u64* work) {
    i64 probes = 0;
    EACH_THREAD(node, nodes) {
        Node x(node, count, first, above, parents, link);
        int all = 0, unknown = 0;
        merge(node, x, item, count, first, above, [&](int, bool known) { all++; unknown += !known; });
        is_prefix[node] = all > 0;
        children[node] = all;
        counted[node] = unknown;
        if (x.joins) probes += first[x.other + 1] - first[x.other];
    }
    tally(work, probes);
}

KERNEL fill_join(const int* item, const int* count, const int* first, const int* above, int parents, const int* link,
                 int nodes, const int* prefix_at, const int* child_at, const int* counted_at, const int* owners,
                 int owner_count, const int* owner_paths, int depth, int* prefix_nodes, int* paths, int* spans,
                 int* child_link, int* known, int* starts, int* last) {
    EACH_THREAD(node, nodes) {
        i64 prefix = prefix_at[node];
        if (prefix_at[node + 1] == prefix) continue;
        Node x(node, count, first, above, parents, link);
        int child = child_at[node], counted = counted_at[node];
        merge(node, x, item, count, first, above, [&](int sibling, bool is_known) {
            child_link[child] = sibling;
            known[child++] = is_known ? count[node] : 0;
            if (!is_known) last[counted++] = item[sibling];
        });
        prefix_nodes[prefix] = node;
        spans[prefix + 1] = child;
        starts[prefix + 1] = counted;
        i64 owner = last_at_most(owners, 0, owner_count, x.parent);
        for (int column = 0; column < depth; column++)
            paths[prefix * (depth + 1) + column] = owner_paths[owner * depth + column];
        paths[prefix * (depth + 1) + depth] = item[node];
    }
}

// Call `each(link, count)` on those of a prefix's possible children that are frequent.
template <typename Each>
__device__ inline void frequent_children(int prefix, const int* spans, const int* child_link, const int* known,
                                         const int* starts, const int* counts, i64 min_count, Each each) {
    int counted = starts[prefix];
    for (int child = spans[prefix]; child < spans[prefix + 1]; child++) {
        int rows = known[child] ? known[child] : counts[counted++];
        if (rows >= min_count) each(child_link[child], rows);
    }
}

// `source` gets the first node that a node's children are copies of; or, for prefix i, -1 - i.
KERNEL plan_level(const int* count, const int* first, const int* above, int parents, const int* link, int nodes,
                  const int* prefix_nodes, int prefixes, const int* spans, const int* child_link, const int* known,
                  const int* starts, const int* counts, i64 min_count, int* source, int* sizes, u64* total) {
    i64 all = 0;
    EACH_THREAD(node, nodes) {
        Node x(node, count, first, above, parents, link);
        int prefix = last_at_most(prefix_nodes, 0, prefixes, node), size = 0;
        source[node] = x.as_link ? first[x.other] : node + 1;
        if (x.as_link) size = first[x.other + 1] - first[x.other];
        else if (x.as_parent) size = x.end - node - 1;
        else if (prefix >= 0 && prefix_nodes[prefix] == node) {
            source[node] = -1 - prefix;
            frequent_children(prefix, spans, child_link, known, starts, counts, min_count, [&](int, int) { size++; });
        }
        sizes[node] = size;
        all += size;
    }
    tally(total, all);
}

KERNEL select_level(const int* item, const int* count, int nodes, const int* source, const int* new_first,
                    const int* spans, const int* child_link, const int* known, const int* starts, const int* counts,
                    i64 min_count, int* new_item, int* new_count, int* new_link) {
    EACH_THREAD(node, nodes) {
        int found = new_first[node], original = source[node];
        auto add = [&](int link, int rows) {
            new_item[found] = item[link];
            new_count[found] = rows;
            new_link[found++] = link;
        };
        if (original < 0) frequent_children(-1 - original, spans, child_link, known, starts, counts, min_count, add);
        else for (; found < new_first[node + 1]; original++) add(original, count[original]);
    }
}
