// Every function of json.c, on checked lines and on any bytes.

#include "../../../streammerge/kernel/c/json.c"

#include "harness.h"

static void read_members(const Text *objects, int64_t count) {
    int64_t *widths = ROOM(int64_t, count), plain;
    int64_t total = json_members(objects, count, widths, ROOM(Text, 1), ROOM(Text, 1), 1);
    Text *names = ROOM(Text, total), *values = ROOM(Text, total), *texts = ROOM(Text, total);
    assert(json_members(objects, count, widths, names, values, total) == total);
    WRITTEN(texts, total, json_texts, names, total, &plain);
    WRITTEN(texts, total, json_texts, values, total, &plain);
    int64_t *lengths = ROOM(int64_t, total), element_count = json_elements(values, total, lengths, ROOM(Text, 1), 1);
    Text *elements = ROOM(Text, element_count);
    touch(elements, json_elements(values, total, lengths, elements, element_count));
    Text *cut = ROOM(Text, 2 * count);
    json_cut(objects, count, (int64_t[]){0, 2}, 2, ROOM(Text, 3), cut);
    touch(cut, 2 * count);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t length) {
    if (!length) return 0;
    Text data = own_copy((Text){input + 1, (int64_t)length - 1});
    int64_t capacity = data.size + 1, good = 0, count;
    Text *records = ROOM(Text, capacity);
    uint8_t *flags = ROOM(uint8_t, capacity);
    Scan scan = {.max_fields = 6};
    count = json_scan(data.at, data.size, &scan, records, flags, capacity, ROOM(Text, 4), 4);
    touch(records, count);
    for (int64_t i = 0; i < count; i++)
        if (flags[i] <= UNTIDY) records[good++] = own_copy(records[i]);
    read_members(records, good);

    Text *documents = ROOM(Text, 2);
    count = json_documents(data.at, data.size, input[0] >> 5 & 1, input[0] >> 6 & 1, documents, ROOM(int64_t, 2), 2);
    touch(documents, least(count, 2));

    Text *texts = pieces_of(data.at, data.size, '\n', &count), *lines = ROOM(Text, count);
    read_members(texts, count);
    Piece pieces[] = {{{(const uint8_t *)"{\"a\":", 5}, texts, STRINGS | (input[0] & 31)},
                      {{(const uint8_t *)"}", 1}, NULL, 0}};
    WRITTEN(lines, count, json_join, pieces, 2, count);
    for (int64_t i = 0; i < count; i++) { // whatever the text, what is written is one object
        json_scan(lines[i].at, lines[i].size, &scan, records, flags, 1, ROOM(Text, 1), 1);
        assert(*flags == UNTIDY);
    }
    free_all();
    return 0;
}
