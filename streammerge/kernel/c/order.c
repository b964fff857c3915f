// Sorting and matching keys.
//
// Keys are int64 or texts, and every function takes one array of each kind, of which one is NULL. Texts are compared
// by their bytes, as if they went on with zeros for ever.

#include "kernel.h"

enum {
    FEW = 20,      // pairs, which are sorted by insertion
    MAX_BITS = 11, // of one pass, so that its counts and its places of writing stay in the cache
};

// Eight bytes of a text from `depth` on, as a number that sorts as they do.
INLINE uint64_t word_of(Text text, int64_t depth) {
    int64_t left = text.size - depth;
    if (left >= 8) return __builtin_bswap64(word_at(text.at + depth, 8));
    if (left <= 0) return 0;
    if (text.size >= 8) return __builtin_bswap64(word_at(text.at + text.size - 8, 8)) << 8 * (8 - left);
    uint64_t word = 0;
    for (int64_t i = 0; i < left; i++) word |= (uint64_t)text.at[depth + i] << 8 * (7 - i);
    return word;
}

typedef struct {
    const int64_t *integers;
    const Text *texts;
} Keys;

// Below 0, 0 or above 0, as key `i` of `a` is below, equal to or above key `j` of `b`.
INLINE int compare(Keys a, int64_t i, Keys b, int64_t j) {
    if (a.integers) return (a.integers[i] > b.integers[j]) - (a.integers[i] < b.integers[j]);
    for (int64_t depth = 0; depth < most(a.texts[i].size, b.texts[j].size); depth += 8) {
        uint64_t x = word_of(a.texts[i], depth), y = word_of(b.texts[j], depth);
        if (x != y) return x < y ? -1 : 1;
    }
    return 0;
}

// How each text but the last compares with the next: -1, 0 or 1.
EXPORT int64_t compare_neighbours(const Text *texts, int64_t count, int8_t *steps) {
    Keys keys = {NULL, texts};
    for (int64_t i = 0; i + 1 < count; i++) steps[i] = (int8_t)compare(keys, i, keys, i + 1);
    return count;
}

typedef struct {
    uint64_t word;
    int64_t index;
} Pair;

INLINE void sort_by_insertion(Pair *pairs, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        Pair pair = pairs[i];
        int64_t place = i;
        for (; place && pairs[place - 1].word > pair.word; place--) pairs[place] = pairs[place - 1];
        pairs[place] = pair;
    }
}

// The words to sort by: those of pairs, or plain ones that have their places for indices.
typedef struct {
    const Pair *pairs;
    const uint64_t *words;
} Source;

INLINE Pair pair_of(Source source, int64_t i) { return source.pairs ? source.pairs[i] : (Pair){source.words[i], i}; }

static void sort_pairs(Pair *pairs, Pair *spare, int64_t count);

// A stable radix sort from the highest bit in which the words differ, so it suits keys of any range and spread.
// Plain words are dealt straight into `pairs`, which leaves most of `spare` untouched.
INLINE void sort_from(Source source, Pair *pairs, Pair *spare, int64_t count) {
    uint64_t lowest = UINT64_MAX, highest = 0, drops = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t word = pair_of(source, i).word;
        drops |= word < highest;
        lowest = word < lowest ? word : lowest;
        highest = word > highest ? word : highest;
    }
    for (int64_t i = 0; !drops && !source.pairs && i < count; i++) pairs[i] = pair_of(source, i);
    if (!drops) return;
    int spread = 64 - __builtin_clzll(highest - lowest), scale = 64 - __builtin_clzll((uint64_t)count);
    int shift = (int)most(spread - least(scale, MAX_BITS), 0);
    int64_t buckets = (int64_t)((highest - lowest) >> shift) + 1, places[1 << MAX_BITS];
    memset(places, 0, (size_t)buckets * sizeof *places);
    for (int64_t i = 0; i < count; i++) places[(pair_of(source, i).word - lowest) >> shift]++;
    for (int64_t bucket = 0, before = 0; bucket < buckets; bucket++) {
        int64_t size = places[bucket];
        places[bucket] = before;
        before += size;
    }
    Pair *dealt = source.pairs ? spare : pairs;
    for (int64_t i = 0; i < count; i++)
        dealt[places[(pair_of(source, i).word - lowest) >> shift]++] = pair_of(source, i);
    if (source.pairs) memcpy(pairs, spare, (size_t)count * sizeof *pairs);
    for (int64_t bucket = 0, start = 0; shift && bucket < buckets; start = places[bucket++]) {
        int64_t size = places[bucket] - start;
        size > FEW ? sort_pairs(pairs + start, spare, size) : sort_by_insertion(pairs + start, size);
    }
}

static void sort_pairs(Pair *pairs, Pair *spare, int64_t count) {
    sort_from((Source){pairs, NULL}, pairs, spare, count);
}

// A text's bytes can be asked for only when its address has come.
INLINE void prefetch_ahead(const Pair *pairs, int64_t i, int64_t count, const Text *texts) {
    if (i + 2 * AHEAD < count) __builtin_prefetch(&texts[pairs[i + 2 * AHEAD].index]);
    if (i + AHEAD < count) __builtin_prefetch(texts[pairs[i + AHEAD].index].at);
}

// Give each pair the next eight bytes of its text in which any two differ, from `depth` on. Gives where those start,
// or -1 if the texts are all equal.
static int64_t load_words(Pair *pairs, int64_t count, const Text *texts, int64_t depth) {
    for (;; depth += 8) {
        uint64_t differing = 0;
        int64_t longest = 0;
        for (int64_t i = 0; i < count; i++) {
            prefetch_ahead(pairs, i, count, texts);
            pairs[i].word = word_of(texts[pairs[i].index], depth);
            differing |= pairs[i].word ^ pairs[0].word;
            longest = most(longest, texts[pairs[i].index].size);
        }
        if (!differing && longest <= depth + 8) return -1;
        int shared = differing ? __builtin_clzll(differing) / 8 : 8;
        if (differing && (!shared || longest <= depth + 8 || count <= FEW)) return depth;
        depth += shared - 8;
    }
}

// The pairs are sorted by their words at `depth`. Those that tie are sorted by the next. The largest such group is
// left to the loop, which keeps the recursion shallow however long the keys are.
static void sort_ties(Pair *pairs, Pair *spare, int64_t count, const Text *texts, int64_t depth);

// Sort by the next word in which the texts differ, and give its depth, or -1 if there is none.
INLINE int64_t sort_by_next_word(Pair *pairs, Pair *spare, int64_t count, const Text *texts, int64_t depth) {
    if (count < 2 || (depth = load_words(pairs, count, texts, depth + 8)) < 0) return -1;
    count > FEW ? sort_pairs(pairs, spare, count) : sort_by_insertion(pairs, count);
    return depth;
}

static void sort_ties(Pair *pairs, Pair *spare, int64_t count, const Text *texts, int64_t depth) {
    for (; depth >= 0; depth = sort_by_next_word(pairs, spare, count, texts, depth)) {
        Pair *largest = pairs;
        int64_t largest_size = 0;
        for (int64_t start = 0, stop; start < count; start = stop) {
            for (stop = start + 1; stop < count && pairs[stop].word == pairs[start].word;) stop++;
            Pair *group = pairs + start;
            int64_t size = stop - start;
            for (int64_t i = start; size > 1 && size <= AHEAD && i < stop; i++) prefetch_ahead(pairs, i, count, texts);
            if (size > largest_size) {
                Pair *earlier = largest;
                largest = group, group = earlier;
                size = largest_size, largest_size = stop - start;
            }
            if (size > 1) sort_ties(group, spare, size, texts, sort_by_next_word(group, spare, size, texts, depth));
        }
        pairs = largest, count = largest_size;
    }
}

// How many bytes all the texts have in common at their fronts.
static int64_t common_prefix(const Text *texts, int64_t count) {
    int64_t size = count ? texts[0].size : 0;
    for (int64_t i = 1; i < count && size; i++) {
        for (int64_t depth = 0; depth < size; depth += 8) {
            uint64_t differing = word_of(texts[i], depth) ^ word_of(texts[0], depth);
            if (differing) size = least(size, depth + __builtin_clzll(differing) / 8);
        }
    }
    return size;
}

// The indices that sort the keys, with ties in their present order. `room` has two pairs for each key.
EXPORT int64_t sort_keys(const int64_t *integers, const Text *texts, int64_t count, Pair *room, int64_t *order) {
    uint64_t *words = (uint64_t *)order;
    int64_t depth = integers ? 0 : common_prefix(texts, count), longest = 0;
    for (int64_t i = 0; integers && i < count; i++) words[i] = (uint64_t)integers[i] ^ (uint64_t)1 << 63;
    for (int64_t i = 0; !integers && i < count; i++)
        words[i] = word_of(texts[i], depth), longest = most(longest, texts[i].size);
    sort_from((Source){NULL, words}, room, room + count, count);
    if (longest > depth + 8) sort_ties(room, room + count, count, texts, depth);
    for (int64_t i = 0; i < count; i++) order[i] = room[i].index;
    return count;
}

// The first of the `known` keys from `low` on that compares with the wanted one as at least `bar`. Steps that double
// make it quick both when that is near and when it is far.
INLINE int64_t gallop(Keys known, int64_t low, int64_t count, Keys wanted, int64_t index, int bar) {
    int64_t high = low;
    for (int64_t step = 1; high < count && compare(known, high, wanted, index) < bar; step *= 2) {
        low = high + 1;
        high = least(high + step, count);
    }
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (compare(known, middle, wanted, index) < bar) low = middle + 1;
        else high = middle;
    }
    return low;
}

INLINE void find_runs(Keys known, int64_t known_count, Keys wanted, const int64_t *order, int64_t count,
                      int64_t *starts, int64_t *stops) {
    for (int64_t i = 0, start = 0, stop = 0; i < count; i++) {
        int64_t index = order ? order[i] : i;
        if (start == stop || compare(known, start, wanted, index)) {
            start = gallop(known, stop, known_count, wanted, index, 0);
            stop = gallop(known, start, known_count, wanted, index, 1);
        }
        starts[index] = start, stops[index] = stop;
    }
}

INLINE int64_t pair_up(Keys a, int64_t a_count, Keys b, int64_t b_count, int64_t *of_a, int64_t *of_b) {
    int64_t count = 0;
    for (int64_t i = 0, j = 0; i < a_count || j < b_count; count++) {
        int order = i == a_count ? 1 : j == b_count ? -1 : compare(a, i, b, j);
        of_a[count] = order <= 0 ? i++ : -1;
        of_b[count] = order >= 0 ? j++ : -1;
    }
    return count;
}

// Merge two sorted runs of keys, so that the nth of a key on one side stands beside the nth on the other. `of_a` and
// `of_b` have room for all the keys of both, and get indices, with -1 beside a key that has no partner.
EXPORT int64_t pair_keys(const int64_t *a_integers, const Text *a_texts, int64_t a_count, const int64_t *b_integers,
                         const Text *b_texts, int64_t b_count, int64_t *of_a, int64_t *of_b) {
    if (a_integers) return pair_up((Keys){a_integers, NULL}, a_count, (Keys){b_integers, NULL}, b_count, of_a, of_b);
    return pair_up((Keys){NULL, a_texts}, a_count, (Keys){NULL, b_texts}, b_count, of_a, of_b);
}

// For each wanted key, the start and the stop of the run of equal ones among the known keys, which are sorted.
// `order` sorts the wanted keys, and is NULL if they are sorted as they are.
EXPORT int64_t find_keys(const int64_t *known_integers, const Text *known_texts, int64_t known_count,
                         const int64_t *integers, const Text *texts, const int64_t *order, int64_t count,
                         int64_t *starts, int64_t *stops) {
    if (known_integers)
        find_runs((Keys){known_integers, NULL}, known_count, (Keys){integers, NULL}, order, count, starts, stops);
    else find_runs((Keys){NULL, known_texts}, known_count, (Keys){NULL, texts}, order, count, starts, stops);
    return count;
}

// A hash table of keys. A slot has an integer key or the hash of a text, and one more than the key's index.
typedef struct {
    Pair *slots;
    uint64_t mask, seed;
    Keys keys;
} Table;

INLINE uint64_t word_for(Keys keys, int64_t i, uint64_t seed) {
    if (keys.integers) return (uint64_t)keys.integers[i];
    Text text = keys.texts[i];
    while (text.size && !text.at[text.size - 1]) text.size--;
    return hash_of(text, seed);
}

INLINE Pair *home_of(Table table, uint64_t word) { return &table.slots[mixed(mixed(word + table.seed)) & table.mask]; }

// For each wanted key, the index of the first equal one in the table, or -1. With `adds`, the wanted keys are the
// table's own, and each that is missing is put in. Slots are asked for some keys ahead, as each is far from the last.
INLINE void probe(Table table, Keys wanted, int64_t count, bool adds, int64_t *firsts) {
    uint64_t *words = (uint64_t *)firsts;
    for (int64_t i = 0; i < count; i++) words[i] = word_for(wanted, i, table.seed);
    for (int64_t i = 0; i < count; i++) {
        if (i + 2 * AHEAD < count) __builtin_prefetch(home_of(table, words[i + 2 * AHEAD]));
        if (wanted.texts && !adds && i + AHEAD < count) {
            int64_t near = home_of(table, words[i + AHEAD])->index,
                    nearer = home_of(table, words[i + AHEAD / 2])->index;
            if (near) __builtin_prefetch(&table.keys.texts[near - 1]);
            if (nearer) __builtin_prefetch(table.keys.texts[nearer - 1].at);
        }
        Pair *slot = home_of(table, words[i]);
        while (slot->index &&
               (slot->word != words[i] || (wanted.texts && compare(table.keys, slot->index - 1, wanted, i))))
            slot = &table.slots[(uint64_t)(slot - table.slots + 1) & table.mask];
        if (adds && !slot->index) *slot = (Pair){words[i], i + 1};
        firsts[i] = slot->index - 1;
    }
}

// Put keys into `slots`, which are all zeros, and whose `size` is a power of two that is more than `count`. `firsts`
// gets the index of the first key that equals each.
EXPORT int64_t hash_keys(Pair *slots, int64_t size, int64_t seed, const int64_t *integers, const Text *texts,
                         int64_t count, int64_t *firsts) {
    Table table = {slots, (uint64_t)size - 1, (uint64_t)seed, {integers, texts}};
    if (integers) probe(table, (Keys){integers, NULL}, count, true, firsts);
    else probe(table, (Keys){NULL, texts}, count, true, firsts);
    return count;
}

// For each wanted key, the index of the first equal one among the `known` that were put into these slots, or -1.
EXPORT int64_t look_up_keys(Pair *slots, int64_t size, int64_t seed, const Text *known, const int64_t *integers,
                            const Text *texts, int64_t count, int64_t *firsts) {
    Table table = {slots, (uint64_t)size - 1, (uint64_t)seed, {NULL, known}};
    if (integers) probe(table, (Keys){integers, NULL}, count, false, firsts);
    else probe(table, (Keys){NULL, texts}, count, false, firsts);
    return count;
}

// A hash of each text, which is the same for those that compare as equal.
EXPORT int64_t hash_texts(const Text *texts, int64_t count, int64_t seed, uint64_t *hashes) {
    for (int64_t i = 0; i < count; i++) hashes[i] = word_for((Keys){NULL, texts}, i, (uint64_t)seed);
    return count;
}

// Which records pass: those whose time is further than `within` from that of the last passed record of their group.
// `lasts` has that time for each group, and is kept up to date. One that is below a record's floor is forgotten.
EXPORT int64_t pass_apart(const int64_t *groups, const int64_t *times, const int64_t *floors, int64_t count,
                          int64_t within, int64_t *lasts, uint8_t *passes) {
    for (int64_t i = 0; i < count; i++) {
        int64_t last = lasts[groups[i]];
        passes[i] =
            last < floors[i] || (uint64_t)most(times[i], last) - (uint64_t)least(times[i], last) > (uint64_t)within;
        if (passes[i]) lasts[groups[i]] = times[i];
    }
    return count;
}
