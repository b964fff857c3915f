// What all the kernel's functions share: texts, bounded output, and searches for a few bytes.
//
// The functions are pure. They do no I/O, allocate nothing and word no message. None reads a byte outside the
// lengths that it is given, so no buffer needs padding. Each parameter is a pointer or an int64_t, and so is the
// result, which is all that `binding.py` has to know.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "vector.h"

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))

_Static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "needs 64 bits, little-endian");

// Some bytes in a buffer that the caller keeps alive. A null value has no address, and its size is 0.
typedef struct {
    const uint8_t *at;
    int64_t size;
} Text;

#define NO_TEXT ((Text){NULL, 0})

INLINE Text between(const uint8_t *start, const uint8_t *stop) { return (Text){start, stop - start}; }
INLINE const uint8_t *end_of(Text text) { return text.at ? text.at + text.size : NULL; }
INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE bool is_digit(uint8_t byte) { return (uint8_t)(byte - '0') < 10; }
INLINE bool is_letter(uint8_t byte) { return (uint8_t)((byte | 32) - 'a') < 26; }
INLINE bool same(Text a, Text b) { return a.size == b.size && (!a.size || !memcmp(a.at, b.at, (size_t)a.size)); }

enum { AHEAD = 16 }; // how many texts ahead memory is asked for, since they may lie anywhere

INLINE void prefetch(const Text *texts, int64_t index, int64_t count) {
    if (index + AHEAD < count) __builtin_prefetch(texts[index + AHEAD].at);
}

// Where a function writes text. `used` goes on counting past the capacity, and the function returns it. If it is
// more than the capacity, the results are void, and the caller comes again with that much.
typedef struct {
    uint8_t *data;
    int64_t capacity, used;
} Output;

// Most texts are short, and two moves that overlap are quicker than a call of memcpy.
INLINE void copy(uint8_t *to, Text text) {
    size_t size = (size_t)text.size;
    if (size > 32) memcpy(to, text.at, size);
    else if (size >= 16) memcpy(to, text.at, 16), memcpy(to + size - 16, text.at + size - 16, 16);
    else if (size >= 8) memcpy(to, text.at, 8), memcpy(to + size - 8, text.at + size - 8, 8);
    else if (size >= 4) memcpy(to, text.at, 4), memcpy(to + size - 4, text.at + size - 4, 4);
    else if (size) to[0] = text.at[0], to[size / 2] = text.at[size / 2], to[size - 1] = text.at[size - 1];
}

INLINE void put(Output *out, Text text) {
    if (text.size <= out->capacity - out->used) copy(out->data + out->used, text);
    out->used += text.size;
}

INLINE void put_byte(Output *out, uint8_t byte) {
    if (out->used < out->capacity) out->data[out->used] = byte;
    out->used++;
}

// What has been written since `used` was `start`.
INLINE Text written(const Output *out, int64_t start) {
    return out->used <= out->capacity ? (Text){out->data + start, out->used - start} : NO_TEXT;
}

// The bytes that a search stops at. One may be given twice. With `controls`, all below the space count too.
typedef struct {
    uint8_t a, b, c, d;
    bool controls;
} Stops;

INLINE Stops one_of(uint8_t a, uint8_t b) { return (Stops){a, b, b, b, false}; }

INLINE Vector test(Vector v, Stops stops) {
    Vector found = either(either(equal(v, stops.a), equal(v, stops.b)), either(equal(v, stops.c), equal(v, stops.d)));
    return stops.controls ? either(found, below(v, ' ')) : found;
}

INLINE bool stops_at(uint8_t byte, Stops stops) {
    return byte == stops.a || byte == stops.b || byte == stops.c || byte == stops.d || (stops.controls && byte < ' ');
}

// The first of the stops from `at` on, or `end`.
INLINE const uint8_t *seek(const uint8_t *at, const uint8_t *end, Stops stops) {
    for (; end - at >= 16; at += 16) {
        int index = first(test(load(at), stops));
        if (index < 16) return at + index;
    }
    while (at < end && !stops_at(*at, stops)) at++;
    return at;
}

INLINE uint64_t word_at(const uint8_t *at, size_t size) {
    uint64_t word = 0;
    memcpy(&word, at, size);
    return word;
}

INLINE uint64_t mixed(uint64_t word) {
    __extension__ unsigned __int128 product = (unsigned __int128)word * 0x9E3779B97F4A7C15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

INLINE uint64_t hash_of(Text text, uint64_t seed) {
    uint64_t hash = mixed(seed + (uint64_t)text.size), last = 0;
    for (int64_t done = 0; done < text.size - 8; done += 8) hash = mixed(hash ^ word_at(text.at + done, 8));
    if (text.size >= 8) last = word_at(text.at + text.size - 8, 8);
    for (int64_t i = 0; text.size < 8 && i < text.size; i++) last = last << 8 | text.at[i];
    return mixed(mixed(hash ^ last));
}

// `word` is in lower case, and the text may be in any.
INLINE bool starts_as(Text text, const char *word) {
    if (text.size < (int64_t)strlen(word)) return false;
    for (size_t i = 0; i < strlen(word); i++)
        if ((is_letter((uint8_t)word[i]) ? text.at[i] | 32 : text.at[i]) != word[i]) return false;
    return true;
}

INLINE bool is_word(Text text, const char *word) { return text.size == (int64_t)strlen(word) && starts_as(text, word); }

INLINE bool is_escaped_null(Text text) { return text.size == 2 && text.at[0] == '\\' && text.at[1] == 'N'; }

// NA and its like.
INLINE bool is_marker(Text text) {
    if (!text.size || ((*text.at | 32) != 'n' && *text.at != '#')) return false;
    return is_word(text, "na") || is_word(text, "n/a") || is_word(text, "#n/a") || is_word(text, "nan") ||
           is_word(text, "null") || is_word(text, "none");
}

// One piece of every line that is gathered: the same `before` for all, and then each one's own text, if it has `texts`.
typedef struct {
    Text before;
    const Text *texts;
    int64_t spelling; // for `json_join`
} Piece;

// Whether a text has any of the stops. Its ends are loaded so that they overlap, which needs no loop over a tail.
INLINE bool holds(Text text, Stops stops) {
    const uint8_t *at = text.at;
    int64_t size = text.size;
    if (size < 4)
        return size && (stops_at(at[0], stops) || stops_at(at[size / 2], stops) || stops_at(at[size - 1], stops));
    if (size < 8) {
        uint64_t ends = word_at(at, 4) | word_at(at + size - 4, 4) << 32;
        return first(test(of_halves(ends, ends), stops)) < 16;
    }
    if (size < 16) return first(test(of_halves(word_at(at, 8), word_at(at + size - 8, 8)), stops)) < 16;
    Vector found = test(load(at + size - 16), stops);
    for (int64_t done = 0; done < size - 16; done += 16) found = either(found, test(load(at + done), stops));
    return first(found) < 16;
}

// Up to 64 bytes of a buffer. Past its end they are 'x', which no scanner looks for.
typedef struct {
    Vector a, b, c, d;
} Block;

INLINE Block load_block(const uint8_t *at, int64_t left) {
    uint8_t padded[64];
    if (left < 64) at = memcpy(memset(padded, 'x', 64), at, (size_t)left);
    return (Block){load(at), load(at + 16), load(at + 32), load(at + 48)};
}

// One bit for each byte of a block that is among the stops.
INLINE uint64_t mask_of(Block block, Stops stops) {
    return bits(test(block.a, stops), test(block.b, stops), test(block.c, stops), test(block.d, stops));
}

// The size of the line end at `at`, which is LF, CRLF or CR.
INLINE int line_end_size(const uint8_t *at, const uint8_t *end) {
    return 1 + (*at == '\r' && end - at > 1 && at[1] == '\n');
}
