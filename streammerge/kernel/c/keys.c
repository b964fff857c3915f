// The parts of keys, in the encoding that `array_keys.py` gives.

#include "cursor.h"

__extension__ typedef unsigned __int128 Scaled;

INLINE Text put_number(Output *out, uint64_t whole, uint64_t fraction, bool negative) {
    Scaled scaled = (Scaled)whole * ten_to(18) + fraction;
    scaled = (negative ? -scaled : scaled) ^ (Scaled)1 << 127;
    uint64_t halves[] = {__builtin_bswap64((uint64_t)(scaled >> 64)), __builtin_bswap64((uint64_t)scaled)};
    int64_t start = out->used;
    put_byte(out, 3);
    put(out, (Text){(const uint8_t *)halves, 16});
    put_byte(out, 1);
    return written(out, start);
}

EXPORT int64_t encode_integers(const int64_t *integers, int64_t count, Text *parts, uint8_t *data, int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = (uint64_t)integers[i];
        parts[i] = put_number(&out, integers[i] < 0 ? -bits : bits, 0, integers[i] < 0);
    }
    return out.used;
}

// A text that is no number of up to 19 digits and `max_scale` decimals becomes null.
EXPORT int64_t encode_numbers(const Text *texts, int64_t count, int64_t max_scale, int64_t descending, Text *parts,
                              uint8_t *data, int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        Cursor cursor = {texts[i].at, end_of(texts[i])};
        Number number;
        parts[i] = NO_TEXT;
        if (!texts[i].size || !take_number(&cursor, &number) || !finished(&cursor)) continue;
        if (number.digits > 19 || number.scale > least(max_scale, 18)) continue;
        uint64_t fraction = number.fraction * ten_to(18 - number.scale);
        parts[i] = put_number(&out, number.whole, fraction, number.negative != descending);
    }
    return out.used;
}

// A `tag` of 0 is left out. Null stays null.
EXPORT int64_t encode_texts(const Text *texts, int64_t count, int64_t tag, int64_t descending, Text *parts,
                            uint8_t *data, int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        Text text = texts[i];
        int64_t start = out.used;
        parts[i] = NO_TEXT;
        if (!text.at) continue;
        if (tag) put_byte(&out, (uint8_t)tag);
        int64_t body = out.used;
        bool is_plain = !holds(text, one_of(0, 1));
        if (is_plain) put(&out, text);
        for (int64_t at = 0; !is_plain && at < text.size; at++) {
            if (text.at[at] < 2) put_byte(&out, 1);
            put_byte(&out, (uint8_t)(text.at[at] + (text.at[at] < 2)));
        }
        put_byte(&out, 0);
        for (int64_t at = body; descending && at < least(out.used, capacity); at++) data[at] ^= 0xFF;
        parts[i] = written(&out, start);
    }
    return out.used;
}
