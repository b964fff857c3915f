// CSV: finding records and cells in any dialect, and spelling them as we write them.
//
// A quote opens a cell only at its start; elsewhere it is text, like an inch mark. Inside, two quotes stand for one.
// A *tidy* record is as we write it: commas between cells, quotes only where they are needed, and LF at its end.

#include "kernel.h"

typedef struct {
    int64_t delimiter;
    int64_t quoting;  // else a quote is a character like any other
    int64_t spaced;   // the spaces that start a cell are not data
    int64_t width;    // the cells of a record
    int64_t trailing; // empty cells that may follow those
} Dialect;

// What may be the matter with a record. `csv.py` has the same names.
enum {
    UNTIDY = 1,      // it must be respelt, even if its dialect is ours
    BLANK = 2,       // it has nothing but spaces, tabs and delimiters
    RAGGED = 4,      // it has too few cells or too many
    AFTER_QUOTE = 8, // a cell goes on after its closing quote
    ODD_QUOTES = 16, // a quote neither opens nor closes a cell exactly
    HIDING = 32,     // quotes enclose a delimiter or a line end
};

typedef struct {
    Text value; // without its quotes, but with any inner ones still doubled
    bool quoted;
    const uint8_t *end; // at its delimiter, or at the end of the record
} Cell;

INLINE const uint8_t *past_spaces(const uint8_t *at, const uint8_t *end) {
    while (at < end && *at == ' ') at++;
    return at;
}

// The quote that closes a cell whose text starts at `at`, or `end`.
INLINE const uint8_t *closing_quote(const uint8_t *at, const uint8_t *end) {
    while ((at = seek(at, end, one_of('"', '"'))) < end && end - at > 1 && at[1] == '"') at += 2;
    return at;
}

INLINE Cell read_cell(const uint8_t *at, const uint8_t *end, Dialect dialect) {
    Stops delimiter = one_of((uint8_t)dialect.delimiter, (uint8_t)dialect.delimiter);
    if (dialect.spaced) at = past_spaces(at, end);
    if (at == end || *at != '"' || !dialect.quoting) {
        const uint8_t *stop = seek(at, end, delimiter);
        return (Cell){between(at, stop), false, stop};
    }
    const uint8_t *close = closing_quote(at + 1, end);
    bool ends_there = end - close > 1 && close[1] == dialect.delimiter;
    return (Cell){between(at + 1, close), true, ends_there ? close + 1 : seek(close, end, delimiter)};
}

INLINE bool is_blank(Text record, int64_t delimiter) {
    for (int64_t i = 0; i < record.size; i++)
        if (record.at[i] != ' ' && record.at[i] != '\t' && record.at[i] != delimiter) return false;
    return true;
}

static bool only_empty_cells_follow(Text record, Dialect dialect) {
    const uint8_t *at = record.at, *end = end_of(record);
    for (int64_t index = 0;; index++) {
        Cell cell = read_cell(at, end, dialect);
        at = past_spaces(at, cell.end);
        if (cell.end - at >= 2 && at[0] == '"' && at[1] == '"') at = past_spaces(at + 2, cell.end);
        if (index >= dialect.width && at < cell.end) return false;
        if (cell.end == end) return true;
        at = cell.end + 1;
    }
}

typedef struct {
    int64_t used;         // the bytes of the whole records
    int64_t line;         // the number of the first line on the way in, and of the next on the way out
    int64_t flags;        // of all the records together
    int64_t longest;      // the size of the longest record,
    int64_t longest_line; // and its line
    int64_t most_cells;   // of any record, even of an unfinished one
} Scan;

// All that the scanner carries from one block of 64 bytes to the next.
typedef struct {
    const uint8_t *start; // of the record
    const uint8_t *next;  // a mark before this has been dealt with
    int64_t delimiters;   // outside quotes
    int64_t breaks;       // line ends inside quotes
    int flags;
    bool in_quotes;
    bool quotes_needed; // by the cell that they enclose
} Reading;

INLINE void count_delimiters(Reading *reading, uint64_t delimiters) {
    if (!reading->in_quotes) {
        reading->delimiters += __builtin_popcountll(delimiters);
    } else if (delimiters) {
        reading->quotes_needed = true;
        reading->flags |= HIDING;
    }
}

INLINE void quote_outside(Reading *reading, const uint8_t *at, Dialect dialect) {
    const uint8_t *before = at;
    while (dialect.spaced && before > reading->start && before[-1] == ' ') before--;
    reading->in_quotes = dialect.quoting && (before == reading->start || before[-1] == dialect.delimiter);
    reading->quotes_needed = false;
    if (!reading->in_quotes || before < at) reading->flags |= UNTIDY | ODD_QUOTES;
}

INLINE void quote_inside(Reading *reading, const uint8_t *at, const uint8_t *end, Dialect dialect) {
    if (end - at > 1 && at[1] == '"') {
        reading->quotes_needed = true;
        reading->next = at + 2;
        return;
    }
    reading->in_quotes = false;
    if (!reading->quotes_needed) reading->flags |= UNTIDY;
    Stops cell_end = {(uint8_t)dialect.delimiter, '\n', '\r', '\r', false};
    const uint8_t *after = at + 1;
    if (after == end || stops_at(*after, cell_end)) return;
    after = past_spaces(after, end);
    reading->flags |= UNTIDY | ODD_QUOTES | (after == end || stops_at(*after, cell_end) ? 0 : AFTER_QUOTE);
}

INLINE int final_flags(Reading reading, Text record, Dialect dialect) {
    int64_t extra = reading.delimiters + 1 - dialect.width;
    if (is_blank(record, dialect.delimiter)) return BLANK;
    if (!extra) return reading.flags;
    bool allowed = extra > 0 && extra <= dialect.trailing && only_empty_cells_follow(record, dialect);
    return reading.flags | (allowed ? UNTIDY : RAGGED);
}

// Find the whole records of data that starts at one, each without its line end, up to `capacity` of them.
// Unless the data is `final`, a last CR is left, since it may be half of a CRLF.
EXPORT int64_t csv_scan(const uint8_t *data, int64_t size, int64_t final, const Dialect *given, Scan *result,
                        Text *records, int64_t *lines, uint8_t *flags, int64_t capacity) {
    const Dialect dialect = *given;
    const uint8_t *end = data + size - (!final && size && data[size - 1] == '\r');
    Stops delimiter = one_of((uint8_t)dialect.delimiter, (uint8_t)dialect.delimiter);
    Scan scan = {.line = result->line};
    Reading reading = {.start = data, .next = data};
    int64_t count = 0;
    // A final record needs no line end, so one is imagined just past the data.
    for (int64_t base = 0; base <= end - data && capacity; base += 64) {
        int64_t left = end - data - base;
        Block block = load_block(data + base, left);
        uint64_t present = left < 64 ? ((uint64_t)1 << left) - 1 : UINT64_MAX; // the bytes that are not padding
        uint64_t delimiters = mask_of(block, delimiter) & present;             // those not counted yet
        uint64_t marks = mask_of(block, (Stops){'"', '\n', '\r', '\r', false}) | (final ? present + 1 : 0);
        for (; marks; marks &= marks - 1) {
            const uint8_t *at = data + base + __builtin_ctzll(marks);
            uint64_t earlier = (marks - 1) & ~marks; // the bytes before this mark
            count_delimiters(&reading, delimiters & earlier);
            delimiters &= ~earlier;
            if (at < reading.next || (at == end && (reading.in_quotes || at == reading.start))) continue;
            if (at < end && *at == '"') {
                reading.in_quotes ? quote_inside(&reading, at, end, dialect) : quote_outside(&reading, at, dialect);
                continue;
            }
            const uint8_t *next = at < end ? at + line_end_size(at, end) : end;
            if (reading.in_quotes) {
                reading.breaks++;
                reading.quotes_needed = true;
                reading.flags |= HIDING;
                reading.next = next;
                continue;
            }
            Text record = records[count] = between(reading.start, at);
            int found = final_flags(reading, record, dialect) | (at < end && *at == '\n' ? 0 : UNTIDY);
            scan.flags |= flags[count] = (uint8_t)found;
            lines[count++] = scan.line;
            if (record.size > scan.longest) scan.longest = record.size, scan.longest_line = scan.line;
            scan.most_cells = most(scan.most_cells, reading.delimiters + 1);
            scan.line += reading.breaks + 1;
            reading = (Reading){.start = next, .next = next};
            if (count == capacity) goto done;
        }
        count_delimiters(&reading, delimiters);
    }
done:
    scan.used = reading.start - data;
    scan.most_cells = most(scan.most_cells, reading.delimiters + 1);
    *result = scan;
    return count;
}

// The cells of one record, each as it stands. Gives their number; only the first `capacity` are written.
EXPORT int64_t csv_split(const uint8_t *data, int64_t size, const Dialect *dialect, Text *cells, int64_t capacity) {
    const uint8_t *at = data, *end = data + size;
    for (int64_t count = 0;; count++) {
        const uint8_t *stop = read_cell(at, end, *dialect).end;
        if (count < capacity) cells[count] = between(at, stop);
        if (stop == end) return count + 1;
        at = stop + 1;
    }
}

INLINE Stops needing_quotes(int64_t delimiter) { return (Stops){(uint8_t)delimiter, '"', '\n', '\r', false}; }

INLINE void put_quoted(Output *out, Text value, bool doubled) {
    const uint8_t *at = value.at, *end = end_of(value), *quote;
    put_byte(out, '"');
    for (; !doubled && (quote = seek(at, end, one_of('"', '"'))) < end; at = quote + 1) {
        put(out, between(at, quote + 1));
        put_byte(out, '"');
    }
    put(out, between(at, end));
    put_byte(out, '"');
}

INLINE void put_cells(Output *out, Text record, Dialect dialect, int64_t delimiter) {
    const uint8_t *at = record.at, *end = end_of(record);
    bool only_quotes_matter = dialect.delimiter == delimiter && !dialect.spaced && !dialect.trailing;
    for (int64_t index = 1;; index++) {
        if (only_quotes_matter) { // so the cells before the next quote are copied together
            const uint8_t *stop = seek(at, end, one_of('"', '"'));
            while (stop < end && stop > at && stop[-1] != delimiter) stop--;
            put(out, between(at, stop));
            if ((at = stop) == end) return;
        }
        Cell cell = read_cell(at, end, dialect);
        if (holds(cell.value, needing_quotes(delimiter))) put_quoted(out, cell.value, cell.quoted);
        else put(out, cell.value);
        if (cell.end == end || index == dialect.width) return;
        put_byte(out, (uint8_t)delimiter);
        at = cell.end + 1;
    }
}

// Spell good records of a dialect as tidy lines, but with this delimiter. They are laid end to end.
EXPORT int64_t csv_respell(const Text *records, int64_t count, const Dialect *given, int64_t delimiter, Text *lines,
                           uint8_t *data, int64_t capacity) {
    const Dialect dialect = *given;
    const uint8_t old = (uint8_t)dialect.delimiter, new = (uint8_t)delimiter;
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        int64_t start = out.used;
        if (dialect.spaced || dialect.trailing || holds(records[i], one_of('"', old == new ? '"' : new))) {
            put_cells(&out, records[i], dialect, delimiter);
        } else {
            put(&out, records[i]);
            int64_t stop = old != new &&out.used <= capacity ? out.used : start;
            for (int64_t at = start; at < stop; at++) data[at] = data[at] == old ? new : data[at];
        }
        put_byte(&out, '\n');
        lines[i] = written(&out, start);
    }
    return out.used;
}

// Cut runs of neighbouring cells out of tidy lines of `width` cells. A run is the index of its first cell and of its
// last, and one that goes past the last cell has the line feed too. `cells` gets the first run of every line, then the
// second, and so on. Each line is read once if the runs are in order and do not overlap.
// Gives a bit for each run in which some result is empty or starts with a quote. Runs 63 apart share one.
EXPORT int64_t csv_cut(const Text *lines, int64_t count, int64_t width, const int64_t *runs, int64_t run_count,
                       Text *cells) {
    const Dialect tidy = {.delimiter = ',', .quoting = true};
    int64_t odd = 0;
    for (int64_t i = 0; i < count; i++) {
        prefetch(lines, i, count);
        const uint8_t *at = lines[i].at, *end = at + lines[i].size - (lines[i].size > 0);
        for (int64_t run = 0, index = 0; run < run_count; run++) {
            int64_t first = runs[2 * run], last = runs[2 * run + 1];
            if (first < index) at = lines[i].at, index = 0;
            for (; index < first; index++) at = read_cell(at, end, tidy).end, at += at < end;
            const uint8_t *start = at, *stop = last < width ? end : end_of(lines[i]);
            for (; index <= last && last < width - 1; index++)
                stop = read_cell(at, end, tidy).end, at = stop + (stop < end);
            cells[run * count + i] = between(start, stop);
            if (start == stop || *start == '"') odd |= (int64_t)1 << run % 63;
        }
    }
    return odd;
}

// The value of each tidy cell, or null for an empty one. Only one with a quote inside is copied.
EXPORT int64_t csv_values(const Text *cells, int64_t count, Text *values, uint8_t *data, int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        Text cell = cells[i];
        values[i] = cell.size ? cell : NO_TEXT;
        if (cell.size < 2 || *cell.at != '"') continue;
        Text inside = values[i] = (Text){cell.at + 1, cell.size - 2};
        if (!holds(inside, one_of('"', '"'))) continue;
        int64_t start = out.used;
        for (int64_t at = 0; at < inside.size; at += 1 + (inside.at[at] == '"')) put_byte(&out, inside.at[at]);
        values[i] = written(&out, start);
    }
    return out.used;
}

// Each value as a cell. Only one that needs quotes is copied.
EXPORT int64_t csv_quote(const Text *values, int64_t count, int64_t delimiter, Text *cells, uint8_t *data,
                         int64_t capacity) {
    Output out = {data, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        cells[i] = values[i];
        if (!holds(values[i], needing_quotes(delimiter))) continue;
        int64_t start = out.used;
        put_quoted(&out, values[i], false);
        cells[i] = written(&out, start);
    }
    return out.used;
}

// Which lines a reader would skip as blank. Gives their number.
EXPORT int64_t csv_blanks(const Text *lines, int64_t count, int64_t delimiter, uint8_t *blanks) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += blanks[i] = is_blank((Text){lines[i].at, lines[i].size - 1}, delimiter);
    return found;
}
