// Reading digits and numbers from a text.
#pragma once

#include "kernel.h"

// What is left of a value that is being read.
typedef struct {
    const uint8_t *at, *end;
} Cursor;

INLINE uint8_t peek(const Cursor *cursor) { return cursor->at < cursor->end ? *cursor->at : 0; }
INLINE bool finished(const Cursor *cursor) { return cursor->at == cursor->end; }

INLINE bool take(Cursor *cursor, uint8_t byte) {
    bool found = peek(cursor) == byte;
    if (found) cursor->at++; // a null has no address to add to
    return found;
}

// Gives how many digits there are. Their value is right if they are at most 19.
INLINE int64_t take_digits(Cursor *cursor, uint64_t *value) {
    const uint8_t *start = cursor->at;
    for (*value = 0; is_digit(peek(cursor)); cursor->at++) *value = *value * 10 + (*cursor->at - '0');
    return cursor->at - start;
}

// Two digits that are at most `highest`; else -1.
INLINE int take_two(Cursor *cursor, int highest) {
    if (cursor->end - cursor->at < 2 || !is_digit(cursor->at[0]) || !is_digit(cursor->at[1])) return -1;
    int value = (cursor->at[0] - '0') * 10 + cursor->at[1] - '0';
    cursor->at += 2;
    return value <= highest ? value : -1;
}

static const uint64_t TENS[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000};

INLINE uint64_t ten_to(int64_t power) { return TENS[power / 2] * TENS[power - power / 2]; }

// A number as -12.50 is: digits, and perhaps a point and more of them.
typedef struct {
    bool negative, padded; // `padded` as 007 is
    int64_t digits, scale; // before the point and after it
    uint64_t whole, fraction;
} Number;

INLINE bool take_number(Cursor *cursor, Number *number) {
    *number = (Number){.negative = take(cursor, '-')};
    bool zero = peek(cursor) == '0';
    number->digits = take_digits(cursor, &number->whole);
    number->padded = zero && number->digits > 1;
    return number->digits && (!take(cursor, '.') || (number->scale = take_digits(cursor, &number->fraction)));
}
