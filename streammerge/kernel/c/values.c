// Values that are spelt plainly: telling their forms, and reading them.
//
// `notations.py` defines every form, and `scalars.py` what each means. This knows the common ones, and leaves any
// value that it is not sure of to those two.

#include "cursor.h"

// `values.py` has the same names.
enum {
    EMPTY,        // or null
    ESCAPED_NULL, // \N
    MARKER,       // NA and its like
    INTEGER,      // in its one spelling, and such that both it and its negative fit 64 bits
    BIG_INTEGER,
    FRACTION,
    THOUSAND, // a fraction such as 1.250, which may also be a number in groups
    EXPONENT,
    DATE,
    DATETIME,
    TIME,
    TRUE,
    FALSE,
    WORD, // it has no form in any notation
    OTHER,
    FORM_COUNT,
};

enum { SECONDS_A_DAY = 86400, NANOSECONDS = 1000000000 };

// A date, a time or both, in ISO 8601.
typedef struct {
    int64_t seconds, nanoseconds; // since 1970 in UTC, or since midnight
    int64_t scale;                // the digits of the seconds' fraction
    bool zoned;
} Moment;

INLINE bool take_date(Cursor *cursor, Moment *moment) {
    int century = take_two(cursor, 99), in_century = take_two(cursor, 99), year = century * 100 + in_century;
    int month = take(cursor, '-') ? take_two(cursor, 12) : -1, day = take(cursor, '-') ? take_two(cursor, 31) : -1;
    if (century < 0 || in_century < 0 || year < 1 || month < 1 || day < 1) return false;
    bool leap = in_century ? year % 4 == 0 : century % 4 == 0;
    if (day > (month == 2 ? 28 + leap : 30 + ((month + month / 8) & 1))) return false;
    // In a year that starts in March, the leap day is last and the months' lengths follow a pattern.
    int years = year - (month < 3), months = (month + 9) % 12;
    int64_t days = 365 * years + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day - 719469;
    moment->seconds = days * SECONDS_A_DAY;
    return true;
}

INLINE bool take_clock(Cursor *cursor, Moment *moment) {
    int hour = take_two(cursor, 23), minute = take(cursor, ':') ? take_two(cursor, 59) : -1;
    bool has_seconds = take(cursor, ':');
    int second = has_seconds ? take_two(cursor, 59) : 0;
    if (hour < 0 || minute < 0 || second < 0) return false;
    moment->seconds += hour * 3600 + minute * 60 + second;
    if (!has_seconds || !(take(cursor, '.') || take(cursor, ','))) return true;
    uint64_t fraction;
    moment->scale = take_digits(cursor, &fraction);
    if (moment->scale < 1 || moment->scale > 9) return false;
    moment->nanoseconds = (int64_t)(fraction * TENS[9 - moment->scale]);
    return true;
}

static bool take_zone(Cursor *cursor, Moment *moment) {
    take(cursor, ' ');
    Text rest = between(cursor->at, cursor->end);
    moment->zoned = true;
    if (is_word(rest, "z") || (rest.size == 3 && !(memcmp(rest.at, "UTC", 3) && memcmp(rest.at, "GMT", 3))))
        return true;
    int sign = take(cursor, '+') ? 1 : take(cursor, '-') ? -1 : 0, hours = take_two(cursor, 23), minutes = 0;
    if (!finished(cursor)) take(cursor, ':'), minutes = take_two(cursor, 59);
    moment->seconds -= sign * (hours * 3600 + minutes * 60);
    return sign && hours >= 0 && minutes >= 0 && finished(cursor);
}

// DATE or DATETIME if the whole text is one; else OTHER.
INLINE int read_moment(Text text, Moment *moment) {
    Cursor cursor = {text.at, end_of(text)};
    *moment = (Moment){0};
    if (text.size < 10 || !take_date(&cursor, moment)) return OTHER;
    if (finished(&cursor)) return DATE;
    if (!(take(&cursor, 'T') || take(&cursor, ' ') || take(&cursor, 't')) || !take_clock(&cursor, moment)) return OTHER;
    return finished(&cursor) || take_zone(&cursor, moment) ? DATETIME : OTHER;
}

INLINE uint32_t three_letters(const uint8_t *at) {
    return (at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16) | 0x202020;
}

INLINE bool starts_with_name(Text text, bool weekdays) {
    const uint8_t *names = (const uint8_t *)"janfebmaraprmayjunjulaugsepoctnovdecmontuewedthufrisatsun";
    bool found = false;
    for (int i = 0; text.size >= 3 && i < (weekdays ? 19 : 12); i++)
        found |= three_letters(text.at) == three_letters(names + 3 * i);
    return found;
}

// Whether text that starts with a digit may be a number or a date in some notation. Most codes are neither.
static bool may_have_form(Text text) {
    int64_t digits = 0, letters = 0;
    while (digits < text.size && is_digit(text.at[digits])) digits++;
    Text rest = {text.at + digits, text.size - digits};
    uint8_t next = rest.size ? *rest.at : 0;
    if (digits <= 2 && (!is_letter(next) || starts_with_name(rest, false))) return true;
    if (digits <= 2 && rest.size > 1 && strchr("snrt", next)) return true; // 1st, 2nd
    if ((digits == 4 && !is_letter(next)) || (digits == 8 && next == 'T')) return true;
    for (int64_t i = digits; i < text.size; i++) {
        if (is_letter(text.at[i]) && ((text.at[i] | 32) != 'e' || letters++)) return false;
        if (text.at[i] == '-' && is_digit(text.at[i - 1]) && i + 1 < text.size && is_digit(text.at[i + 1]))
            return false;
    }
    return true;
}

// Of text that starts with a letter.
INLINE int form_of_word(Text text) {
    if (is_word(text, "true")) return TRUE;
    if (is_word(text, "false")) return FALSE;
    if (is_marker(text)) return MARKER;
    if (text.at[text.size - 1] == ' ' && (starts_as(text, "true") || starts_as(text, "false"))) return OTHER;
    // An amount after its currency's code, as in EUR 12.50.
    if (text.size >= 8 && text.at[3] == ' ' && (is_digit(text.at[4]) || text.at[4] == '-')) return OTHER;
    if (text.size < 5 || !is_letter(text.at[1]) || !starts_with_name(text, true)) return WORD;
    for (int64_t i = 3; i < text.size; i++)
        if (is_digit(text.at[i])) return OTHER;
    return WORD;
}

// Of text that starts with neither a letter nor a digit. Signs and spaces may stand before any form.
static int form_of_rest(Text text) {
    if (is_marker(text)) return MARKER;
    if (is_escaped_null(text)) return ESCAPED_NULL;
    bool is_sign = *text.at && strchr(" +-.($%)\xC2\xE2", *text.at); // the last two start the currencies
    return is_sign ? OTHER : WORD;
}

// What the plain values of a column have shown.
typedef struct {
    int64_t counts[FORM_COUNT];
    int64_t digits;      // the most before a point
    int64_t scale;       // the most after one, also of seconds
    int64_t least_scale; // of the numbers that have one; 0 if none has
    int64_t zoned;
} Measures;

INLINE int form_of_number(Cursor rest, Number number, Measures *measures, int64_t *integer) {
    uint64_t power;
    if (number.padded) return OTHER;
    if (take(&rest, 'e') || take(&rest, 'E')) {
        if (!take(&rest, '+')) take(&rest, '-');
        int64_t digits = take_digits(&rest, &power);
        return digits > 0 && digits < 10 && finished(&rest) ? EXPONENT : OTHER;
    }
    bool zero = number.digits == 1 && !number.whole;
    if (!finished(&rest) || (number.negative && zero && !number.scale)) return OTHER;
    measures->digits = most(measures->digits, number.digits);
    if (number.scale) {
        measures->scale = most(measures->scale, number.scale);
        measures->least_scale = measures->least_scale ? least(measures->least_scale, number.scale) : number.scale;
        return number.scale == 3 && number.digits <= 3 && !zero ? THOUSAND : FRACTION;
    }
    if (number.digits > 19 || number.whole > INT64_MAX) return BIG_INTEGER;
    *integer = number.negative ? -(int64_t)number.whole : (int64_t)number.whole;
    return INTEGER;
}

// The value of text of 4 to 8 bytes, if they are all digits; else -1. Most keys are that, and this has no loop.
INLINE int64_t short_integer(Text text) {
    int padding = 8 * (8 - (int)text.size);
    uint64_t digits = (word_at(text.at, 4) << padding | word_at(text.at + text.size - 4, 4) << 32);
    digits ^= (uint64_t)0x3030303030303030 << padding;
    if ((digits | (digits + 0x7676767676767676)) & 0x8080808080808080) return -1;
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
    return (int64_t)((digits * 10000 + (digits >> 32)) & 0xFFFFFFFF);
}

// The same for 1 to 3 bytes.
INLINE int64_t tiny_integer(Text text) {
    static const int64_t WEIGHTS[][3] = {{0, 0, 1}, {10, 0, 1}, {100, 10, 1}};
    uint8_t first = text.at[0], middle = text.at[text.size / 2], last = text.at[text.size - 1];
    const int64_t *weights = WEIGHTS[text.size - 1];
    if (!(is_digit(first) & is_digit(middle) & is_digit(last))) return -1;
    return (first - '0') * weights[0] + (middle - '0') * weights[1] + (last - '0') * weights[2];
}

INLINE bool has_nanoseconds(Moment moment) {
    return moment.seconds > -(INT64_MAX / NANOSECONDS) && moment.seconds < INT64_MAX / NANOSECONDS;
}

INLINE int64_t nanoseconds_of(Moment moment) { return moment.seconds * NANOSECONDS + moment.nanoseconds; }

INLINE int form_of(Text text, Measures *measures, int64_t *integer) {
    if (!text.size) return EMPTY;
    if (is_letter(*text.at)) return form_of_word(text);
    int64_t value = text.size > 8 || *text.at == '0' ? -1 : text.size >= 4 ? short_integer(text) : tiny_integer(text);
    if (value >= 0) {
        *integer = value;
        measures->digits = most(measures->digits, text.size);
        return INTEGER;
    }
    Cursor cursor = {text.at, end_of(text)}, clock = cursor;
    Number number;
    Moment moment = {0};
    int form = text.size >= 10 && text.at[4] == '-' ? read_moment(text, &moment) : OTHER;
    if (form == OTHER) {
        if (take_number(&cursor, &number)) form = form_of_number(cursor, number, measures, integer);
        if (form != OTHER) return form;
        if (!is_digit(*text.at)) return form_of_rest(text);
        if (!take_clock(&clock, &moment) || !finished(&clock)) return may_have_form(text) ? OTHER : WORD;
        form = TIME;
    }
    measures->scale = most(measures->scale, moment.scale);
    measures->zoned |= moment.zoned;
    if (form == DATETIME) *integer = has_nanoseconds(moment) ? nanoseconds_of(moment) : INT64_MIN;
    return form;
}

// The form of each text, and the value of each INTEGER. That of a DATETIME is its nanoseconds since 1970, in UTC if it
// has no zone, or the least integer if those do not fit. Any other's is 0.
EXPORT int64_t classify(const Text *texts, int64_t count, uint8_t *forms, int64_t *integers, Measures *result) {
    Measures measures = {0};
    for (int64_t i = 0; i < count; i++) {
        int64_t integer = 0;
        prefetch(texts, i, count);
        forms[i] = (uint8_t)form_of(texts[i], &measures, &integer);
        integers[i] = integer;
    }
    *result = measures;
    // Most neighbours have one form, and a run is quicker to count than its values.
    for (int64_t start = 0, stop = 0; start < count; start = stop) {
        while (stop < count && forms[stop] == forms[start]) stop++;
        result->counts[forms[start]] += stop - start;
    }
    return count;
}

// Nanoseconds since 1970, and which texts were `read`. One without a zone is read only `in_utc`. Gives their number.
EXPORT int64_t read_instants(const Text *texts, int64_t count, int64_t in_utc, int64_t *instants, uint8_t *read) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        Moment moment;
        prefetch(texts, i, count);
        bool is_known = read_moment(texts[i], &moment) != OTHER && (moment.zoned || in_utc);
        found += read[i] = is_known && has_nanoseconds(moment);
        instants[i] = read[i] ? nanoseconds_of(moment) : 0;
    }
    return found;
}

// Days since 1970, and which texts were `read`, as those are that have a date and nothing else. Gives their number.
EXPORT int64_t read_days(const Text *texts, int64_t count, int32_t *days, uint8_t *read) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        prefetch(texts, i, count);
        Cursor cursor = {texts[i].at, end_of(texts[i])};
        Moment moment = {0};
        found += read[i] = take_date(&cursor, &moment) && finished(&cursor);
        days[i] = (int32_t)(moment.seconds / SECONDS_A_DAY);
    }
    return found;
}

// Plain numbers in units of `scale` decimals, each as two words, and which texts were `read`. A number is if it has up
// to so many `digits` before its point and `scale` after it. Neither may be over 18. Gives their number.
EXPORT int64_t read_decimals(const Text *texts, int64_t count, int64_t digits, int64_t scale, uint64_t *words,
                             uint8_t *read) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        prefetch(texts, i, count);
        Cursor cursor = {texts[i].at, end_of(texts[i])};
        Number number;
        __extension__ unsigned __int128 value = 0;
        bool is_number = take_number(&cursor, &number) && finished(&cursor);
        found += read[i] = is_number && number.digits <= least(digits, 18) && number.scale <= scale && scale <= 18;
        if (read[i])
            value = number.whole, value = value * ten_to(scale) + number.fraction * ten_to(scale - number.scale);
        value = number.negative ? -value : value;
        words[2 * i] = (uint64_t)value, words[2 * i + 1] = (uint64_t)(value >> 64);
    }
    return found;
}

// Plain numbers of up to 18 digits, each as its `units` and its `scale`, which is how many of those are decimals. Any
// other text gets no units and the scale -1. Gives the number of those that are not empty.
EXPORT int64_t read_units(const Text *texts, int64_t count, int64_t *units, int64_t *scales) {
    int64_t others = 0;
    for (int64_t i = 0; i < count; i++) {
        prefetch(texts, i, count);
        Cursor cursor = {texts[i].at, end_of(texts[i])};
        Number number;
        bool fits = take_number(&cursor, &number) && finished(&cursor) && number.digits + number.scale <= 18;
        int64_t size = fits ? (int64_t)(number.whole * ten_to(number.scale) + number.fraction) : 0;
        units[i] = number.negative ? -size : size, scales[i] = fits ? number.scale : -1;
        others += !fits && texts[i].size;
    }
    return others;
}

// The identity of each instant that has its seconds and is in UTC, as `meaning.py` defines it. Any other is null.
EXPORT int64_t instant_identities(const Text *texts, int64_t count, int64_t in_utc, Text *identities, uint8_t *data,
                                  int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        Text text = texts[i];
        Moment moment;
        identities[i] = NO_TEXT;
        if (text.size < 19 || read_moment(text, &moment) != DATETIME || text.at[16] != ':') continue;
        int64_t size = moment.scale ? 20 + moment.scale : 19, start = out.used;
        if (text.size == size ? !in_utc : text.at[size] != 'Z') continue;
        if (size > 19 && text.at[19] != '.') continue;
        while (size > 19 && (text.at[size - 1] == '0' || text.at[size - 1] == '.')) size--;
        put(&out, (Text){text.at, 10});
        if (moment.seconds % SECONDS_A_DAY || moment.nanoseconds) {
            put_byte(&out, 'T');
            put(&out, (Text){text.at + 11, size - 11});
        }
        identities[i] = written(&out, start);
    }
    return out.used;
}

INLINE bool is_around_number(uint8_t byte) { return byte <= ' ' || (byte <= '0' && strchr("0+-()$.,'", byte)); }

// What is left of each text without all that an option or a notation of numbers could overlook: letter case, spaces,
// marks between digits, and the signs and zeros at the ends of what may be a number. Null stays null.
// `bits` gets those that are set in any byte.
EXPORT int64_t skeletons(const Text *texts, int64_t count, int64_t *bits, Text *results, uint8_t *data,
                         int64_t capacity) {
    Output out = {data, capacity, 0};
    int seen = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *at = texts[i].at, *end = end_of(texts[i]);
        bool numeric = true;
        for (int64_t n = 0; n < texts[i].size; n++) numeric &= !is_letter(at[n]) | ((at[n] | 32) == 'e'), seen |= at[n];
        while (numeric && at < end && is_around_number(*at)) at++;
        while (numeric && at < end && is_around_number(end[-1])) end--;
        int64_t start = out.used;
        for (; at < end; at++)
            if (*at > ' ' && *at != '.' && *at != ',' && *at != '\'') put_byte(&out, is_letter(*at) ? *at | 32 : *at);
        results[i] = texts[i].at ? written(&out, start) : NO_TEXT;
    }
    *bits = seen;
    return out.used;
}
