// Pairing the points of two sides, nearest first. A point stands for some records that are alike.
//
// The result is that of going through all candidates by distance, but they are never listed. From any point we go to
// its nearest candidates, and from those to theirs. If one has a nearer candidate elsewhere, it is settled first. A
// connected set in which none has is settled at once, since nothing that happens elsewhere can change it.
#include "kernel.h"

__extension__ typedef __int128 Wide __attribute__((aligned(8)));

// Time is cut into cells that are as long as the range, so a range covers the end of one and the start of the next.
// Each side's points are sorted by group, cell, amount and offset.
typedef struct {
    Wide cell;   // the time at which its cell starts
    Wide amount; // below 2^126 in size
    Wide slack;  // of a point of A: how far a candidate's amount may be from its own
    int64_t group, offset;
    int64_t count;     // of its records
    int64_t cell_stop; // the first point of the next cell
    int64_t used;      // the records that have been paired
    int64_t tie;       // 0, or a number that the points of its tie share
    int64_t is_member; // of a set that is being explored
} Point;

typedef struct {
    int64_t a, b, used_a, used_b, count; // `count` records of each, after those that had been used
} Pair;

typedef struct {
    int64_t least, most; // of the offsets of the free points under a node of the tree
} Span;

typedef struct {
    Wide amount;
    int64_t time;
} Distance;

// A set that is being explored. Its members are on a stack, from `first` on, and those before `next` are done with.
typedef struct {
    Distance distance;
    int64_t first, next;
} Search;

typedef struct {
    Point *points;
    int64_t count_a, count;
    int64_t low, high; // B's time less A's
    Span *tree;        // node n has the children 2n and 2n + 1, and the points are its leaves
    int64_t leaves;
    Pair *pairs;
    int64_t pair_count, tie_count;
} Board;

// A point's nearest candidates. They are at most four: up or down in amount, and in time.
typedef struct {
    Distance distance;
    int count;
    int64_t points[4];
} Nearest;

enum { NONE = -1 };
#define NO_SPAN ((Span){INT64_MAX, -1})

INLINE Wide size_of(Wide value) { return value < 0 ? -value : value; }
INLINE bool is_nearer(Distance a, Distance b) { return a.amount != b.amount ? a.amount < b.amount : a.time < b.time; }
INLINE bool is_free(const Point *point) { return point->used < point->count && !point->tie; }
INLINE Span both(Span a, Span b) { return (Span){least(a.least, b.least), most(a.most, b.most)}; }

static void withdraw(Board *board, int64_t point) {
    Span *tree = board->tree;
    int64_t node = board->leaves + point;
    tree[node] = NO_SPAN;
    while (node /= 2) {
        Span span = both(tree[2 * node], tree[2 * node + 1]);
        if (span.least == tree[node].least && span.most == tree[node].most) return;
        tree[node] = span;
    }
}

// The first free point from `from` on, in steps of 1 or -1 and short of `end`, whose offset is in the window.
static int64_t next_free(const Board *board, int64_t from, int64_t end, int64_t step, Span window) {
    if (from == end) return NONE;
    int64_t node = board->leaves + from;
    for (int height = 0;;) {
        int64_t edge = (step > 0 ? node << height : ((node + 1) << height) - 1) - board->leaves;
        if ((edge - end) * step >= 0) return NONE;
        if (board->tree[node].most >= window.least && board->tree[node].least <= window.most) {
            if (!height) return edge;
            node = 2 * node + (step < 0), height--;
            continue;
        }
        for (; node > 1 && (node & 1) == (step > 0); height++) node /= 2;
        if (node == 1) return NONE;
        node += step;
    }
}

// The first point between `start` and `stop` that is not before the wanted one.
static int64_t place_of(const Point *points, int64_t start, int64_t stop, const Point *wanted) {
    while (start < stop) {
        int64_t middle = start + (stop - start) / 2;
        const Point *point = points + middle;
        bool is_before = point->group != wanted->group     ? point->group < wanted->group
                         : point->cell != wanted->cell     ? point->cell < wanted->cell
                         : point->amount != wanted->amount ? point->amount < wanted->amount
                                                           : point->offset < wanted->offset;
        if (is_before) start = middle + 1;
        else stop = middle;
    }
    return start;
}

static void offer(Nearest *nearest, int64_t point, Distance distance) {
    if (!nearest->count || is_nearer(distance, nearest->distance)) *nearest = (Nearest){distance, 1, {point}};
    else if (!is_nearer(nearest->distance, distance) && nearest->count < 4) nearest->points[nearest->count++] = point;
}

INLINE int64_t clamped(Wide value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : (int64_t)value;
}

// Offers the candidates of one cell: on each side the nearest amount, and of that on each side the nearest time.
static void look_in_cell(const Board *board, int64_t index, int64_t start, Wide earliest, Nearest *nearest) {
    const Point *points = board->points, *own = points + index;
    int64_t stop = points[start].cell_stop, width = board->high - board->low;
    Wide cell = points[start].cell, time = own->cell + own->offset;
    Span window = {clamped(earliest - cell, 0, width), clamped(earliest + width - cell, 0, width)};
    Point wanted = {.group = own->group, .cell = cell, .amount = own->amount};
    int64_t middle = place_of(points, start, stop, &wanted);
    int64_t found[] = {next_free(board, middle, stop, 1, window), next_free(board, middle - 1, start - 1, -1, window)};
    for (int i = 0; i < 2; i++) {
        if (found[i] == NONE) continue;
        wanted.amount = points[found[i]].amount, wanted.offset = clamped(time - cell, 0, width + 1);
        Wide gap = size_of(wanted.amount - own->amount);
        if (gap > points[index < board->count_a ? index : found[i]].slack) continue;
        int64_t now = place_of(points, start, stop, &wanted);
        int64_t near[] = {next_free(board, now, stop, 1, window), next_free(board, now - 1, start - 1, -1, window)};
        for (int j = 0; j < 2; j++)
            if (near[j] != NONE && points[near[j]].amount == wanted.amount)
                offer(nearest, near[j], (Distance){gap, (int64_t)size_of(cell + points[near[j]].offset - time)});
    }
}

static Nearest nearest_to(const Board *board, int64_t index) {
    const Point *points = board->points, *own = points + index;
    bool is_a = index < board->count_a;
    int64_t width = board->high - board->low, stop = is_a ? board->count : board->count_a;
    Wide earliest = own->cell + own->offset + (is_a ? board->low : -board->high);
    Point first = {.group = own->group, .cell = earliest - width, .amount = -((Wide)1 << 126)};
    Nearest nearest = {0};
    for (int64_t at = place_of(points, is_a ? board->count_a : 0, stop, &first);
         at < stop && points[at].group == own->group && points[at].cell <= earliest + width; at = points[at].cell_stop)
        look_in_cell(board, index, at, earliest, &nearest);
    return nearest;
}

// Two points pair off as far as the shorter goes. More than two are a tie.
static void settle(Board *board, const int64_t *members, int64_t count) {
    Point *points = board->points;
    if (count == 2) {
        int64_t a = least(members[0], members[1]), b = most(members[0], members[1]);
        int64_t paired = least(points[a].count - points[a].used, points[b].count - points[b].used);
        board->pairs[board->pair_count++] = (Pair){a, b, points[a].used, points[b].used, paired};
        points[a].used += paired, points[b].used += paired;
    }
    board->tie_count += count > 2;
    for (int64_t i = 0; i < count; i++) {
        points[members[i]].is_member = false;
        if (count > 2) points[members[i]].tie = board->tie_count;
        if (!is_free(points + members[i])) withdraw(board, members[i]);
    }
}

// One of its nearest that is no member yet, or NONE. `rest` is given the number of the others.
static int64_t newcomer(const Board *board, const Nearest *nearest, int *rest) {
    int64_t found = NONE;
    *rest = 0;
    for (int i = 0; i < nearest->count; i++) {
        if (board->points[nearest->points[i]].is_member) continue;
        *rest += found != NONE;
        found = nearest->points[i];
    }
    return found;
}

// Settles the nearest set of `start`, and before that all which are in its way. Those may take all its candidates.
static void explore(Board *board, int64_t start, Nearest nearest, Search *searches, int64_t *members) {
    int64_t depth = 1, size = 1;
    searches[0] = (Search){nearest.distance, 0, 0};
    members[0] = start, board->points[start].is_member = true;
    for (int64_t known = start; depth;) { // `nearest` is that of the `known` point
        Search *search = searches + depth - 1;
        if (search->next == size) {
            settle(board, members + search->first, size - search->first);
            size = search->first, known = NONE, depth--;
            continue;
        }
        if (known != members[search->next]) nearest = nearest_to(board, known = members[search->next]);
        int rest = 0;
        int64_t point = is_nearer(search->distance, nearest.distance) ? NONE : newcomer(board, &nearest, &rest);
        if (point == NONE) {
            search->next++;
            continue;
        }
        nearest = nearest_to(board, known = point);
        if (is_nearer(nearest.distance, search->distance)) searches[depth++] = (Search){nearest.distance, size, size};
        else if (!rest) search->next++;
        members[size++] = point, board->points[point].is_member = true;
    }
}

// `points` has A's and then B's. `leaves` is a power of two, and at least `count`; the tree has twice as many nodes.
// The other buffers have room for `count` items. Gives the number of pairs.
EXPORT int64_t pair_nearest(Point *points, int64_t count_a, int64_t count, int64_t low, int64_t high, Span *tree,
                            int64_t leaves, Search *searches, int64_t *members, Pair *pairs) {
    Board board = {points, count_a, count, low, high, tree, leaves, pairs, 0, 0};
    for (int64_t i = count - 1; i >= 0; i--) {
        bool goes_on = i + 1 < count && i + 1 != count_a && points[i + 1].group == points[i].group &&
                       points[i + 1].cell == points[i].cell;
        points[i].cell_stop = goes_on ? points[i + 1].cell_stop : i + 1;
    }
    for (int64_t i = 0; i < leaves; i++)
        tree[leaves + i] = i < count ? (Span){points[i].offset, points[i].offset} : NO_SPAN;
    for (int64_t node = leaves - 1; node > 0; node--) tree[node] = both(tree[2 * node], tree[2 * node + 1]);
    for (int64_t i = 0; i < count_a; i++)
        for (Nearest nearest; is_free(points + i) && (nearest = nearest_to(&board, i)).count;)
            explore(&board, i, nearest, searches, members);
    return board.pair_count;
}
