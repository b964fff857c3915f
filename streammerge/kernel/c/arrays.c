// Arrow's arrays: picking values out of many chunks at once, and spelling stored numbers and days.

#include "kernel.h"

// One column of one chunk. `values` has fixed-width values, bits, offsets or views, for `offset + length` of them.
// Texts lie in the `data` buffers. Without `validity`, no value is null.
typedef struct {
    const uint8_t *validity, *values;
    const Text *data;
    int64_t data_count, offset, length;
} Chunk;

// A pick has a chunk's number in its high half, and a place in that chunk in its low half.
typedef struct {
    const Chunk *chunks;
    int64_t chunk_count;
    const int64_t *picks;
    int64_t count;
} Picks;

// The chunk of a pick, and its `place` in that chunk's buffers. NULL if there is no such value.
INLINE const Chunk *locate(Picks from, int64_t i, int64_t *place) {
    uint64_t number = (uint64_t)from.picks[i] >> 32;
    int64_t index = from.picks[i] & UINT32_MAX;
    if (number >= (uint64_t)from.chunk_count || index >= from.chunks[number].length) return NULL;
    *place = from.chunks[number].offset + index;
    return &from.chunks[number];
}

INLINE void prefetch_value(Picks from, int64_t i, int64_t width) {
    int64_t place;
    const Chunk *chunk = i + 2 * AHEAD < from.count ? locate(from, i + 2 * AHEAD, &place) : NULL;
    if (chunk) __builtin_prefetch(chunk->values + place * width);
}

INLINE bool bit_at(const uint8_t *bits, int64_t place) { return bits[place / 8] >> place % 8 & 1; }

INLINE int64_t pick_of_width(Picks from, int64_t width, uint8_t *out) {
    for (int64_t i = 0, place; i < from.count; i++) {
        prefetch_value(from, i, width);
        const Chunk *chunk = locate(from, i, &place);
        if (!chunk) return -1;
        memcpy(out + i * width, chunk->values + place * width, (size_t)width);
    }
    return from.count;
}

// Values of `width` bytes each. This and the next three give -1 if a pick or an offset points outside its chunk.
EXPORT int64_t pick_values(const Chunk *chunks, int64_t chunk_count, const int64_t *picks, int64_t count, int64_t width,
                           uint8_t *out) {
    Picks from = {chunks, chunk_count, picks, count};
    if (width == 4) return pick_of_width(from, 4, out);
    if (width == 8) return pick_of_width(from, 8, out);
    if (width == 16) return pick_of_width(from, 16, out);
    return pick_of_width(from, width, out);
}

// A dictionary's indices of `width` bytes, as places in another. Each chunk's `data` has the place of each of its
// dictionary's values. A null's index may be anything, so one that is out of range gives 0.
EXPORT int64_t pick_codes(const Chunk *chunks, int64_t chunk_count, const int64_t *picks, int64_t count, int64_t width,
                          int32_t *out) {
    Picks from = {chunks, chunk_count, picks, count};
    for (int64_t i = 0, place; i < count; i++) {
        prefetch_value(from, i, width);
        const Chunk *chunk = locate(from, i, &place);
        if (!chunk || chunk->data_count != 1) return -1;
        const uint8_t *at = chunk->values + place * width;
        uint64_t index = width == 4 ? word_at(at, 4) : width == 1 ? *at : width == 2 ? word_at(at, 2) : word_at(at, 8);
        out[i] = index < (uint64_t)chunk->data->size / 4 ? (int32_t)word_at(chunk->data->at + 4 * index, 4) : 0;
    }
    return count;
}

// As a byte each, the bits that say which values are valid, or those `of_values` that are booleans.
EXPORT int64_t pick_bits(const Chunk *chunks, int64_t chunk_count, const int64_t *picks, int64_t count,
                         int64_t of_values, uint8_t *out) {
    Picks from = {chunks, chunk_count, picks, count};
    for (int64_t i = 0, place; i < count; i++) {
        const Chunk *chunk = locate(from, i, &place);
        if (!chunk) return -1;
        const uint8_t *bits = of_values ? chunk->values : chunk->validity;
        out[i] = !bits || bit_at(bits, place);
    }
    return count;
}

enum { VIEW = 16, LONGEST_INLINE = 12 }; // a view has a size, and then a short text or the place of a longer one

INLINE int64_t signed_at(const uint8_t *at, int64_t width) {
    return width == 4 ? (int32_t)word_at(at, 4) : (int64_t)word_at(at, 8);
}

INLINE bool text_at(const Chunk *chunk, int64_t place, int64_t width, Text *text) {
    const uint8_t *at = chunk->values + place * width;
    int64_t buffer = 0, start, stop;
    if (width == VIEW) {
        int64_t size = signed_at(at, 4);
        if (size >= 0 && size <= LONGEST_INLINE) return *text = (Text){at + 4, size}, true;
        buffer = signed_at(at + 8, 4), start = signed_at(at + 12, 4), stop = start + size;
    } else start = signed_at(at, width), stop = signed_at(at + width, width);
    if (start == stop) return *text = (Text){at, 0}, true;
    if (buffer < 0 || buffer >= chunk->data_count || start < 0 || stop < start || stop > chunk->data[buffer].size)
        return false;
    return *text = (Text){chunk->data[buffer].at + start, stop - start}, true;
}

INLINE int64_t pick_texts_of_width(Picks from, int64_t width, Text *out) {
    for (int64_t i = 0, place; i < from.count; i++) {
        prefetch_value(from, i, width);
        const Chunk *chunk = locate(from, i, &place);
        if (!chunk) return -1;
        if (chunk->validity && !bit_at(chunk->validity, place)) out[i] = NO_TEXT;
        else if (!text_at(chunk, place, width, &out[i])) return -1;
    }
    return from.count;
}

// Strings or binaries, where they lie. `width` is that of their offsets, 4 or 8, or that of a view.
EXPORT int64_t pick_texts(const Chunk *chunks, int64_t chunk_count, const int64_t *picks, int64_t count, int64_t width,
                          Text *out) {
    Picks from = {chunks, chunk_count, picks, count};
    if (width == VIEW) return pick_texts_of_width(from, VIEW, out);
    return width == 4 ? pick_texts_of_width(from, 4, out) : pick_texts_of_width(from, 8, out);
}

__extension__ typedef unsigned __int128 Wide;

enum { MOST_SCALE = 38, LONGEST_NUMBER = 48 };

static const char PAIRS[] = "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
                            "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
                            "8081828384858687888990919293949596979899";

// Write the digits of a number so that they end at `at`, and give where they start.
INLINE uint8_t *digits_before(uint8_t *at, Wide wide) {
    for (; wide > UINT64_MAX; wide /= 10) *--at = (uint8_t)('0' + wide % 10);
    uint64_t rest = (uint64_t)wide;
    for (; rest >= 100; rest /= 100) memcpy(at -= 2, PAIRS + 2 * (rest % 100), 2);
    if (rest >= 10) memcpy(at -= 2, PAIRS + 2 * rest, 2);
    else *--at = (uint8_t)('0' + rest);
    return at;
}

// Integers of one or two `words`, which count in units of `scale` decimals. Zeros that end a fraction are dropped,
// down to `keep` decimals.
EXPORT int64_t spell_numbers(const int64_t *values, int64_t count, int64_t words, int64_t scale, int64_t keep,
                             Text *results, uint8_t *data, int64_t capacity) {
    Output out = {data, capacity, 0};
    scale = least(most(scale, 0), MOST_SCALE);
    for (int64_t i = 0; i < count; i++) {
        int64_t low = values[i * words], high = words == 2 ? values[i * words + 1] : -(low < 0), start = out.used;
        Wide value = (Wide)(uint64_t)high << 64 | (uint64_t)low;
        uint8_t digits[LONGEST_NUMBER], *end = digits + LONGEST_NUMBER, *point = end - scale;
        uint8_t *first = digits_before(end, high < 0 ? -value : value);
        while (first >= point) *--first = '0';
        while (end > point && end - point > keep && end[-1] == '0') end--;
        if (high < 0) put_byte(&out, '-');
        put(&out, between(first, point));
        if (end > point) put_byte(&out, '.'), put(&out, between(point, end));
        results[i] = written(&out, start);
    }
    return out.used;
}

enum { FIRST_DAY = -719162, LAST_DAY = 2932896, DAYS_IN_400_YEARS = 146097 };

// Days since 1970 in ISO 8601. One that is not in the years 1 to 9999 becomes null.
EXPORT int64_t spell_days(const int64_t *days, int64_t count, Text *results, uint8_t *data, int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        results[i] = NO_TEXT;
        if (days[i] < FIRST_DAY || days[i] > LAST_DAY) continue;
        // In a year that starts in March, the leap day is last and the months' lengths follow a pattern.
        uint32_t quarters = 4 * (uint32_t)(days[i] + 719468) + 3, century = quarters / DAYS_IN_400_YEARS;
        uint32_t in_century = quarters % DAYS_IN_400_YEARS | 3, in_year = in_century % 1461 / 4;
        uint32_t months = (5 * in_year + 2) / 153, day = in_year - (153 * months + 2) / 5 + 1;
        uint32_t year = 100 * century + in_century / 1461 + (months >= 10), month = (months + 2) % 12 + 1;
        uint8_t iso[] = "YYYY-MM-DD";
        memcpy(iso, PAIRS + 2 * (year / 100), 2), memcpy(iso + 2, PAIRS + 2 * (year % 100), 2);
        memcpy(iso + 5, PAIRS + 2 * month, 2), memcpy(iso + 8, PAIRS + 2 * day, 2);
        put(&out, (Text){iso, 10});
        results[i] = written(&out, out.used - 10);
    }
    return out.used;
}
