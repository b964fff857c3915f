// Every function of values.c, keys.c, texts.c and order.c, and the spelling in arrays.c, on the lines of the input.

#include "../../../streammerge/kernel/c/values.c"
#include "../../../streammerge/kernel/c/arrays.c"
#include "../../../streammerge/kernel/c/keys.c"
#include "../../../streammerge/kernel/c/order.c"
#include "../../../streammerge/kernel/c/texts.c"

#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t length) {
    if (!length) return 0;
    Text data = own_copy((Text){input + 1, (int64_t)length - 1});
    int64_t count, breaks, bits, flag = input[0] & 1;
    assert(survey_bytes(data.at, data.size, &breaks) <= data.size);
    Text *lines = ROOM(Text, breaks + 1);
    touch(lines, split_lines(data.at, data.size, lines, breaks + 1));

    Text *texts = pieces_of(data.at, data.size, '\n', &count), *results = ROOM(Text, count);
    int64_t *integers = ROOM(int64_t, count), *order = ROOM(int64_t, count);
    uint8_t *bytes = ROOM(uint8_t, count);
    read_instants(texts, count, flag, integers, bytes);
    read_days(texts, count, ROOM(int32_t, count), bytes);
    uint64_t *words = ROOM(uint64_t, 2 * count);
    read_decimals(texts, count, 18, input[0] >> 4, words, bytes);
    read_units(texts, count, (int64_t *)words, (int64_t *)words + count);
    WRITTEN(results, count, spell_numbers, (int64_t *)words, count, 2, input[0] >> 4, flag);
    classify(texts, count, bytes, integers, ROOM(Measures, 1));
    WRITTEN(results, count, spell_numbers, integers, count, 1, input[0] >> 4, 0);
    WRITTEN(results, count, spell_days, integers, count);
    WRITTEN(results, count, instant_identities, texts, count, flag);
    WRITTEN(results, count, skeletons, texts, count, &bits);
    WRITTEN(results, count, encode_integers, integers, count);
    WRITTEN(results, count, encode_numbers, texts, count, input[0] & 2 ? 18 : 0, flag);
    WRITTEN(results, count, encode_texts, texts, count, 4, flag);
    hold_any(texts, count, (const uint8_t *)",\"\r\n", bytes);
    number_distinct(texts, count, 1, ROOM(int64_t, 8192), 8192, order, ROOM(int64_t, count));

    sort_keys(integers, NULL, count, ROOM(Pair, 2 * count), order);
    for (int64_t i = 1; i < count; i++) assert(integers[order[i - 1]] <= integers[order[i]]);
    sort_keys(NULL, texts, count, ROOM(Pair, 2 * count), order);
    for (int64_t i = 0; i < count; i++) results[i] = texts[order[i]];
    int64_t *starts = ROOM(int64_t, count), *stops = ROOM(int64_t, count);
    find_keys(NULL, results, count, NULL, texts, order, count, starts, stops);
    for (int64_t i = 0; i < count; i++) assert(starts[order[i]] <= i && i < stops[order[i]]);

    Pair *slots = ROOM(Pair, 8192);
    hash_keys(slots, 8192, 1, NULL, texts, count, starts);
    look_up_keys(slots, 8192, 1, texts, NULL, texts, count, stops);
    for (int64_t i = 0; i < count; i++) assert(starts[i] <= i && starts[i] == stops[i]);
    free_all();
    return 0;
}
