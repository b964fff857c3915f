// JSON: checking lines, finding their members, and turning strings into text and back.
//
// A function that skips something gives the place after it, or NULL if it is malformed.

#include "kernel.h"

enum { MAX_DEPTH = 200 };

// What may be the matter with a line. `json.py` has the same names.
enum {
    UNTIDY = 1, // more stands on its line than the object and an LF
    BLANK = 2,
    MALFORMED = 4, // it is not one object
    TOO_DEEP = 8,
    TOO_WIDE = 16,
};

static const Stops IN_STRING = {'"', '\\', '\\', '\\', true};

INLINE bool next_is(const uint8_t *at, const uint8_t *end, uint8_t byte) { return at && at < end && *at == byte; }

INLINE const uint8_t *past_space(const uint8_t *at, const uint8_t *end) {
    while (at && at < end && *at <= ' ' && (*at == ' ' || *at == '\t')) at++;
    return at;
}

// The code unit of the \u escape at `at`, or -1 if there is none.
static int32_t code_unit(const uint8_t *at, const uint8_t *end) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u') return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int lower = at[i] | 32;
        if (!is_digit(at[i]) && (lower < 'a' || lower > 'f')) return -1;
        unit = unit * 16 + (is_digit(at[i]) ? at[i] - '0' : lower - 'a' + 10);
    }
    return unit;
}

static const char ESCAPES[] = "\"\\/bfnrt", ESCAPED[] = "\"\\/\b\f\n\r\t";

// Skip the escape at `at`, and give its character. Half of a surrogate pair is none.
static const uint8_t *read_escape(const uint8_t *at, const uint8_t *end, int32_t *character) {
    const char *letter = end - at > 1 ? memchr(ESCAPES, at[1], 8) : NULL;
    *character = letter ? ESCAPED[letter - ESCAPES] : code_unit(at, end);
    if (*character < 0) return NULL;
    if (*character < 0xD800 || *character > 0xDFFF) return at + (letter ? 2 : 6);
    int32_t second = code_unit(at + 6, end);
    if (*character > 0xDBFF || second < 0xDC00 || second > 0xDFFF) return NULL;
    *character = 0x10000 + ((*character - 0xD800) << 10) + (second - 0xDC00);
    return at + 12;
}

INLINE const uint8_t *skip_string(const uint8_t *at, const uint8_t *end) {
    int32_t character;
    for (at++; at; at = read_escape(at, end, &character)) {
        at = seek(at, end, IN_STRING);
        if (!next_is(at, end, '\\')) return next_is(at, end, '"') ? at + 1 : NULL;
    }
    return NULL;
}

// At least one.
INLINE const uint8_t *skip_digits(const uint8_t *at, const uint8_t *end) {
    const uint8_t *start = at;
    while (at < end && is_digit(*at)) at++;
    return at > start ? at : NULL;
}

INLINE const uint8_t *skip_number(const uint8_t *at, const uint8_t *end) {
    at += *at == '-';
    at = next_is(at, end, '0') ? at + 1 : skip_digits(at, end);
    if (next_is(at, end, '.')) at = skip_digits(at + 1, end);
    if (!next_is(at, end, 'e') && !next_is(at, end, 'E')) return at;
    return skip_digits(at + 1 + (next_is(at + 1, end, '+') || next_is(at + 1, end, '-')), end);
}

INLINE const uint8_t *skip_word(const uint8_t *at, const uint8_t *end, const char *word) {
    return end - at >= (int64_t)strlen(word) && !memcmp(at, word, strlen(word)) ? at + strlen(word) : NULL;
}

// `depth` counts the brackets that are open. A failure leaves it as it was there.
static const uint8_t *skip_nested(const uint8_t *at, const uint8_t *end, int *depth);

INLINE const uint8_t *skip_value(const uint8_t *at, const uint8_t *end, int *depth) {
    if (!at || at == end) return NULL;
    if (*at == '"') return skip_string(at, end);
    if (*at <= '9') return skip_number(at, end);
    if (*at == '{' || *at == '[') return skip_nested(at, end, depth);
    if (*at == 'n') return skip_word(at, end, "null");
    return *at == 't' ? skip_word(at, end, "true") : skip_word(at, end, "false");
}

// Skip a name and its colon. The name keeps its quotes.
INLINE const uint8_t *read_name(const uint8_t *at, const uint8_t *end, Text *name) {
    const uint8_t *stop = next_is(at, end, '"') ? skip_string(at, end) : NULL;
    if (!stop) return NULL;
    *name = between(at, stop);
    at = past_space(stop, end);
    return next_is(at, end, ':') ? past_space(at + 1, end) : NULL;
}

static const uint8_t *skip_nested(const uint8_t *at, const uint8_t *end, int *depth) {
    uint8_t close = *at == '{' ? '}' : ']';
    if (++*depth > MAX_DEPTH) return NULL;
    at = past_space(at + 1, end);
    for (bool more = !next_is(at, end, close); more;) {
        Text name;
        at = past_space(skip_value(close == '}' ? read_name(at, end, &name) : at, end, depth), end);
        if ((more = next_is(at, end, ','))) at = past_space(at + 1, end);
    }
    if (!next_is(at, end, close)) return NULL;
    --*depth;
    return at + 1;
}

// The members of one object, as far as they have been read.
typedef struct {
    const uint8_t *at; // at the opening brace, or just after a value; NULL if the object is malformed
    const uint8_t *end;
    int64_t count;
    int depth;
    Text lead; // all that stands before the last value, back to the one before it
    Text name, value;
} Members;

INLINE Members members_of(const uint8_t *at, const uint8_t *end) { return (Members){.at = at, .end = end, .depth = 1}; }

// Leads are short, so this is quicker than a call of memcmp.
INLINE bool starts_with(const uint8_t *at, const uint8_t *end, Text lead) {
    int64_t size = lead.size;
    if (size < 4 || end - at < size) return false;
    if (size > 16) return !memcmp(at, lead.at, (size_t)size);
    if (size < 8)
        return word_at(at, 4) == word_at(lead.at, 4) && word_at(at + size - 4, 4) == word_at(lead.at + size - 4, 4);
    return word_at(at, 8) == word_at(lead.at, 8) && word_at(at + size - 8, 8) == word_at(lead.at + size - 8, 8);
}

// A program writes its records alike. So if the `likely` lead is there, it is skipped, and the name is not read.
INLINE bool next_member(Members *members, Text likely) {
    const uint8_t *at = members->at, *end = members->end, *start;
    if (starts_with(at, end, likely)) {
        start = past_space(at + likely.size, end);
    } else {
        start = past_space(at, end);
        if (!next_is(start, end, members->count ? ',' : '{')) return false;
        start = past_space(start + 1, end);
        if (!members->count && next_is(start, end, '}')) return members->at = start, false;
        start = read_name(start, end, &members->name);
    }
    int depth = 1;
    members->at = skip_value(start, end, &depth);
    members->depth = depth;
    if (!members->at) return false;
    members->lead = between(at, start), members->value = between(start, members->at);
    return ++members->count;
}

typedef struct {
    int64_t max_fields;   // that a record may have
    int64_t flags;        // of all the lines together
    int64_t longest;      // the size of the longest line,
    int64_t longest_line; // and its index
    int64_t width;        // how many leads the objects have, if all have the same; else -1
} Scan;

// Check that each line is one object, and give the number of lines. `records` gets each without the space around it.
// `leads` gets those of the first object.
EXPORT int64_t json_scan(const uint8_t *data, int64_t size, Scan *result, Text *records, uint8_t *flags,
                         int64_t capacity, Text *leads, int64_t lead_capacity) {
    Scan scan = {.max_fields = result->max_fields, .width = -1};
    int64_t count = 0, known = 0;
    bool is_first = true;
    for (const uint8_t *line = data, *end = data + size; line < end && count < capacity; count++) {
        const uint8_t *start = past_space(line, end);
        Members members = members_of(start, end);
        while (next_member(&members, members.count < known ? leads[members.count] : NO_TEXT)) {
            if (is_first && members.count <= lead_capacity) leads[members.count - 1] = members.lead;
        }
        const uint8_t *close = members.at && members.at != start ? past_space(members.at, end) : NULL;
        const uint8_t *stop = next_is(close, end, '}') ? close + 1 : start, *line_end = stop;
        if (!next_is(stop, end, '\n')) line_end = seek(stop, end, one_of('\n', '\r'));
        int found = start == line && next_is(stop, end, '\n') ? 0 : UNTIDY;
        if (start == line_end) found = BLANK;
        else if (members.depth > MAX_DEPTH) found = TOO_DEEP;
        else if (members.count > scan.max_fields) found = TOO_WIDE;
        else if (past_space(stop, end) < line_end) found = MALFORMED;
        if (found <= UNTIDY && is_first) {
            known = least(members.count, lead_capacity);
            scan.width = known == members.count ? known : -1;
            is_first = false;
        } else if (found <= UNTIDY && (members.name.at || members.count != known)) {
            scan.width = -1;
        }
        records[count] = between(start, found > UNTIDY ? line_end : stop);
        scan.flags |= flags[count] = (uint8_t)found;
        if (line_end - line > scan.longest) scan.longest = line_end - line, scan.longest_line = count;
        line = line_end < end ? line_end + line_end_size(line_end, end) : end;
    }
    *result = scan;
    return count;
}

// The members of each object in turn, and how many each has. Gives their total; only `capacity` are written.
EXPORT int64_t json_members(const Text *objects, int64_t count, int64_t *widths, Text *names, Text *values,
                            int64_t capacity) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        Members members = members_of(objects[i].at, end_of(objects[i]));
        for (; members.at && next_member(&members, NO_TEXT); total++)
            if (total < capacity) names[total] = members.name, values[total] = members.value;
        widths[i] = members.count;
    }
    return total;
}

// The elements of each array in turn, and how many each has, or -1 for what is no array. Gives their total; only
// `capacity` are written.
EXPORT int64_t json_elements(const Text *arrays, int64_t count, int64_t *widths, Text *values, int64_t capacity) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *at = arrays[i].at, *end = end_of(arrays[i]);
        widths[i] = at && next_is(at, end, '[') ? 0 : -1;
        for (; widths[i] >= 0 && next_is(at, end, widths[i] ? ',' : '['); widths[i]++, total++) {
            int depth = 1;
            const uint8_t *start = past_space(at + 1, end), *stop = skip_value(start, end, &depth);
            if (!stop) break;
            if (total < capacity) values[total] = between(start, stop);
            at = past_space(stop, end);
        }
    }
    return total;
}

// The values of the members with these indices, which rise. `values` gets the first of every object, then the second,
// and so on, and null where an object has too few. `leads` are nulls, one for each member up to the last that is
// wanted.
EXPORT int64_t json_cut(const Text *objects, int64_t count, const int64_t *places, int64_t place_count, Text *leads,
                        Text *values) {
    for (int64_t i = 0; i < count; i++) {
        prefetch(objects, i, count);
        Members members = members_of(objects[i].at, end_of(objects[i]));
        for (int64_t place = 0; place < place_count; place++) {
            while (members.at && members.count <= places[place] && next_member(&members, leads[members.count]))
                if (!i) leads[members.count - 1] = members.lead;
            values[place * count + i] = members.count > places[place] ? members.value : NO_TEXT;
        }
    }
    return count;
}

// The place after the bracket that closes the one at `at`, or NULL if none does yet. Nothing else is checked.
static const uint8_t *past_brackets(const uint8_t *at, const uint8_t *end) {
    for (int64_t depth = 0; at < end; at++) {
        if (*at == '"') {
            at = seek(at + 1, end, one_of('"', '\\'));
            while (end - at > 1 && *at == '\\') at = seek(at + 2, end, one_of('"', '\\'));
            if (at == end) return NULL;
        }
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        if (!depth) return at + 1;
    }
    return NULL;
}

// The whole objects and arrays at the front of a document, and the lines that come before each. Between two there
// must be this many `commas`, and before the first, `first_commas`. Gives their number; only `capacity` are written.
EXPORT int64_t json_documents(const uint8_t *data, int64_t size, int64_t first_commas, int64_t commas, Text *documents,
                              int64_t *lines, int64_t capacity) {
    const uint8_t *at = data, *end = data + size, *counted = data;
    for (int64_t count = 0, line = 0;; count++) {
        int64_t due = count ? commas : first_commas;
        for (; at < end && stops_at(*at, (Stops){' ', '\t', '\n', '\r', false}) | (*at == ','); at++) due -= *at == ',';
        const uint8_t *stop = !due && (next_is(at, end, '{') || next_is(at, end, '[')) ? past_brackets(at, end) : NULL;
        if (!stop) return count;
        for (; (counted = seek(counted, at, one_of('\n', '\r'))) < at; line++) counted += line_end_size(counted, at);
        if (count < capacity) documents[count] = between(at, stop), lines[count] = line;
        at = stop;
    }
}

static void put_character(Output *out, int32_t character) {
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    put_byte(out, (uint8_t)((more ? 0xFF80 >> more : 0) | character >> 6 * more));
    while (more--) put_byte(out, (uint8_t)(0x80 | (character >> 6 * more & 63)));
}

static void put_unescaped(Output *out, Text inside) {
    for (const uint8_t *at = inside.at, *end = end_of(inside); at && at < end;) {
        const uint8_t *escape = seek(at, end, one_of('\\', '\\'));
        int32_t character;
        put(out, between(at, escape));
        if ((at = read_escape(escape, end, &character))) put_character(out, character);
    }
}

// Each value as text: a string without its quotes and escapes, null as null, and anything else as it stands.
// `plain` is set to whether none of them would need quotes in CSV.
EXPORT int64_t json_texts(const Text *values, int64_t count, int64_t *plain, Text *texts, uint8_t *data,
                          int64_t capacity) {
    Output out = {data, capacity, 0};
    *plain = true;
    for (int64_t i = 0; i < count; i++) {
        Text value = texts[i] = values[i];
        if (value.size < 2) continue;
        if (*value.at == 'n') texts[i] = NO_TEXT;
        if ((*value.at | 32) == '{') *plain = false;
        if (*value.at != '"') continue;
        Text inside = texts[i] = (Text){value.at + 1, value.size - 2};
        if (!holds(inside, one_of('\\', ','))) continue;
        *plain = false;
        if (!holds(inside, one_of('\\', '\\'))) continue;
        int64_t start = out.used;
        put_unescaped(&out, inside);
        texts[i] = written(&out, start);
    }
    return out.used;
}

// The output is passed by value, so that the caller's can stay in registers.
static Output escaped(Output output, Text text) {
    Output *out = &output;
    const uint8_t *at = text.at, *end = end_of(text), *stop;
    for (; (stop = seek(at, end, IN_STRING)) < end; at = stop + 1) {
        const char *known = memchr(ESCAPED, *stop, 8), *hex = "0123456789abcdef";
        char escape[] = {'\\', known ? ESCAPES[known - ESCAPED] : 'u', '0', '0', hex[*stop >> 4], hex[*stop & 15]};
        put(out, between(at, stop));
        put(out, (Text){(const uint8_t *)escape, known ? 2 : 6});
    }
    put(out, between(at, end));
    return output;
}

// How a text becomes a value. A null is always null. `json.py` has the same names.
enum {
    STRINGS = 1,      // it becomes a string, but for what follows; without this it is JSON already
    ESCAPED_NULL = 2, // \N is null
    MARKERS = 4,      // so are NA and its like
    NUMBERS = 8,      // a number stays one
    BOOLEANS = 16,    // so does a boolean, in lower case
};

INLINE void put_word(Output *out, const char *word) { put(out, (Text){(const uint8_t *)word, (int64_t)strlen(word)}); }

INLINE void put_value(Output *out, Text text, int64_t spelling) {
    const uint8_t *end = end_of(text);
    if (!text.at || (spelling & ESCAPED_NULL && is_escaped_null(text)) || (spelling & MARKERS && is_marker(text))) {
        put_word(out, "null");
    } else if (!(spelling & STRINGS) || (spelling & NUMBERS && text.size && skip_number(text.at, end) == end)) {
        put(out, text);
    } else if (spelling & BOOLEANS && (is_word(text, "true") || is_word(text, "false"))) {
        text.size == 4 ? put_word(out, "true") : put_word(out, "false");
    } else {
        put_byte(out, '"');
        if (holds(text, IN_STRING)) *out = escaped(*out, text);
        else put(out, text);
        put_byte(out, '"');
    }
}

// As `join`, with each text made a value as its piece says.
EXPORT int64_t json_join(const Piece *pieces, int64_t width, int64_t count, Text *results, uint8_t *data,
                         int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        int64_t start = out.used;
        for (const Piece *piece = pieces; piece < pieces + width; piece++) {
            put(&out, piece->before);
            if (piece->texts) put_value(&out, piece->texts[i], piece->spelling);
        }
        results[i] = written(&out, start);
    }
    return out.used;
}
