// Texts of any format: checking, comparing, numbering and gathering them.

#include "kernel.h"

// The size of the character at `at`, which is not ASCII; 0 if it is not UTF-8.
static int character_size(const uint8_t *at, const uint8_t *end) {
    int size = *at < 0xC2 || *at > 0xF4 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : 4;
    if (!size || end - at < size) return 0;
    // These bounds rule out long spellings, surrogates, and what is past the last code point.
    int lowest = *at == 0xE0 ? 0xA0 : *at == 0xF0 ? 0x90 : 0x80;
    int highest = *at == 0xED ? 0x9F : *at == 0xF4 ? 0x8F : 0xBF;
    if (at[1] < lowest || at[1] > highest) return 0;
    for (int i = 2; i < size; i++)
        if ((at[i] & 0xC0) != 0x80) return 0;
    return size;
}

// Gives how many bytes at the front are UTF-8. `breaks` gets the number of LFs and CRs in all of the data.
EXPORT int64_t survey_bytes(const uint8_t *data, int64_t size, int64_t *breaks) {
    int64_t count = 0, valid = size, checked = 0;
    for (int64_t base = 0; base < size; base += 64) {
        Block block = load_block(data + base, size - base);
        count += __builtin_popcountll(mask_of(block, one_of('\n', '\r')));
        if (valid < size || first(high(either(either(block.a, block.b), either(block.c, block.d)))) == 16) continue;
        uint64_t not_ascii = bits(high(block.a), high(block.b), high(block.c), high(block.d));
        for (; not_ascii && valid == size; not_ascii &= not_ascii - 1) {
            int64_t at = base + __builtin_ctzll(not_ascii);
            if (at < checked) continue;
            checked = at + character_size(data + at, data + size);
            if (checked == at) valid = at;
        }
    }
    *breaks = count;
    return valid;
}

// Each line without its end. Gives their number; only the first `capacity` are written.
EXPORT int64_t split_lines(const uint8_t *data, int64_t size, Text *lines, int64_t capacity) {
    int64_t count = 0;
    for (const uint8_t *at = data, *end = data + size; at < end; count++) {
        const uint8_t *stop = seek(at, end, one_of('\n', '\r'));
        if (count < capacity) lines[count] = between(at, stop);
        at = stop < end ? stop + line_end_size(stop, end) : end;
    }
    return count;
}

// Lay the pieces of each of `count` results end to end. A null counts as empty.
EXPORT int64_t join(const Piece *pieces, int64_t width, int64_t count, Text *results, uint8_t *data, int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        int64_t start = out.used;
        for (const Piece *piece = pieces; piece < pieces + width; piece++) {
            put(&out, piece->before);
            if (!piece->texts) continue;
            if (i + AHEAD < count) __builtin_prefetch(end_of(piece->texts[i + AHEAD]));
            prefetch(piece->texts, i, count);
            put(&out, piece->texts[i]);
        }
        results[i] = written(&out, start);
    }
    return out.used;
}

EXPORT int64_t total_size(const Text *texts, int64_t count) {
    int64_t size = 0;
    for (int64_t i = 0; i < count; i++) size += texts[i].size;
    return size;
}

// Each text without so many bytes at its ends, or as many as it has.
EXPORT int64_t trim(const Text *texts, int64_t count, int64_t front, int64_t back, Text *results) {
    for (int64_t i = 0; i < count; i++) {
        Text text = texts[i];
        results[i] = text.at ? (Text){text.at + least(front, text.size), most(text.size - front - back, 0)} : text;
    }
    return count;
}

// Whether each text of `a` differs from its partner in `b`. Null equals only null. With a `step` of 0, the first of
// `b` is the partner of all.
EXPORT int64_t differ(const Text *a, const Text *b, int64_t step, int64_t count, uint8_t *differs) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        prefetch(a, i, count), prefetch(b, i, count * step);
        found += differs[i] = !a[i].at != !b[i * step].at || !same(a[i], b[i * step]);
    }
    return found;
}

// Whether each text has any of four bytes.
EXPORT int64_t hold_any(const Text *texts, int64_t count, const uint8_t *four, uint8_t *found) {
    for (int64_t i = 0; i < count; i++) found[i] = holds(texts[i], (Stops){four[0], four[1], four[2], four[3], false});
    return count;
}

// The first or the `last` byte of each text, or 0 if it has none.
EXPORT int64_t end_bytes(const Text *texts, int64_t count, int64_t last, uint8_t *bytes) {
    for (int64_t i = 0; i < count; i++) bytes[i] = texts[i].size ? texts[i].at[last ? texts[i].size - 1 : 0] : 0;
    return count;
}

// Number the distinct texts in the order in which they turn up, and give how many there are. `firsts` gets the index
// of each one's first. `table` is all zeros, and its size is a power of two that is more than `count`.
EXPORT int64_t number_distinct(const Text *texts, int64_t count, int64_t seed, int64_t *table, int64_t table_size,
                               int64_t *numbers, int64_t *firsts) {
    int64_t distinct = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t mask = (uint64_t)table_size - 1, slot = hash_of(texts[i], (uint64_t)seed) & mask;
        while (table[slot] && !same(texts[firsts[table[slot] - 1]], texts[i])) slot = (slot + 1) & mask;
        if (!table[slot]) {
            firsts[distinct] = i;
            table[slot] = ++distinct;
        }
        numbers[i] = table[slot] - 1;
    }
    return distinct;
}

// The CRC-32 of each text, as zlib has it.
EXPORT int64_t checksums(const Text *texts, int64_t count, int64_t *sums) {
    uint32_t table[256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++) table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xEDB88320 : 0);
    }
    for (int64_t i = 0; i < count; i++) {
        uint32_t sum = UINT32_MAX;
        for (int64_t at = 0; at < texts[i].size; at++) sum = sum >> 8 ^ table[(sum ^ texts[i].at[at]) & 255];
        sums[i] = ~sum;
    }
    return count;
}
