// Finds the pairs of equally long sequences that differ in few positions.
//
// With at most k mismatches, a pair agrees on all of one of k + 1 groups of positions. So for each
// group the sequences are sorted by a hash of it, and only those of one hash are compared. A pair
// counts in the first group that it agrees on. The search runs twice: to count, and then to fill.
#include <hip/hip_runtime.h>

using u64 = unsigned long long;

constexpr unsigned SLOTS = 32;

// Position p is in slot p % 32. Each half of a word holds one bit of the symbols in all slots,
// and the last half holds the length. Positions that share a slot are combined by XOR.
struct alignas(16) Packed {
    u64 words[4];
    __device__ unsigned length() const { return words[3] >> 32; }
};

struct Rule {
    unsigned cutoff, normalize;
    // Keys are below this power of two, which itself marks a sequence that lacks the group.
    unsigned keys;
    unsigned group;
};

struct alignas(8) Item {
    unsigned key, index;
};

struct alignas(8) Range {
    unsigned first, end;
};

// Maxima over the sequences. A fault is the complement of the first faulty sequence's index.
struct Survey {
    unsigned groups, longest, bad_offsets, not_ascii;
};

static __device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

static __device__ unsigned most_mismatches(Rule rule, unsigned length)
{
    if (!rule.normalize || length == 0)
        return min(rule.cutoff, length);
    u64 limit = (2ull * length * min(rule.cutoff, 100u) + length - 1) / 200;
    return limit < length ? limit : length;
}

// Groups of under two positions would sort out too little. Then all of one length are compared.
static __device__ bool is_plain(unsigned limit, unsigned length)
{
    return limit >= SLOTS || 2 * (limit + 1) > length;
}

static __device__ unsigned group_count(Rule rule, unsigned length)
{
    unsigned limit = most_mismatches(rule, length);
    return is_plain(limit, length) ? 1 : limit + 1;
}

// The slots of group 0. The groups are interleaved, as the ends of a receptor hardly vary.
static __device__ unsigned first_group(Rule rule, unsigned length)
{
    unsigned limit = most_mismatches(rule, length), slots = 0;
#pragma nounroll
    for (unsigned slot = 0; slot < SLOTS && !is_plain(limit, length); slot += limit + 1)
        slots |= 1u << slot;
    return slots;
}

static __device__ unsigned fold(u64 halves) { return unsigned(halves) | unsigned(halves >> 32); }

static __device__ void raise_to(unsigned *most, unsigned value)
{
    if (__atomic_load_n(most, __ATOMIC_RELAXED) < value)
        atomicMax(most, value);
}

extern "C" __global__ void __launch_bounds__(256)
hamming_pack(const unsigned char *__restrict__ bytes, u64 byte_count,
             const u64 *__restrict__ offsets, unsigned n, Rule rule, Packed *__restrict__ packed,
             Survey *survey)
{
    unsigned i = thread_index();
    if (i >= n)
        return;
    u64 start = offsets[i], end = offsets[i + 1];
    if (start > end || end > byte_count || (end - start) >> 31)
        return raise_to(&survey->bad_offsets, ~i);
    unsigned length = end - start;
    Packed all = {};
    unsigned seen = 0;
    for (unsigned p = 0; p < length; p++) {
        u64 symbol = bytes[start + p];
        seen |= symbol;
#pragma unroll
        for (int w = 0; w < 4; w++)
            all.words[w] ^= ((symbol | symbol << 31) >> 2 * w & 0x100000001) << p % SLOTS;
    }
    if (seen > 127)
        return raise_to(&survey->not_ascii, ~i);
    all.words[3] |= u64(length) << 32;
    packed[i] = all;
    raise_to(&survey->groups, group_count(rule, length));
    raise_to(&survey->longest, length);
}

extern "C" __global__ void __launch_bounds__(256)
hamming_keys(const Packed *__restrict__ packed, unsigned n, Rule rule, Item *__restrict__ items)
{
    unsigned i = thread_index();
    if (i >= n)
        return;
    Packed all = packed[i];
    u64 hash = all.length(), slots = first_group(rule, all.length()) << rule.group;
#pragma unroll
    for (int w = 0; w < 4; w++) {
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
        hash += all.words[w] & (w < 3 ? slots | slots << 32 : slots);
    }
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    bool has_group = rule.group < group_count(rule, all.length());
    items[i] = {has_group ? __umulhi(hash >> 32, rule.keys) : rule.keys, i};
}

// Half a pass of a stable radix sort, with a run of items for each thread. The first half counts
// each digit. The second, once the counts are summed into places, moves the items there.
extern "C" __global__ void __launch_bounds__(64)
hamming_sort(const Item *__restrict__ items, unsigned n, unsigned run, unsigned shift,
             unsigned digits, u64 *__restrict__ places, Item *__restrict__ sorted)
{
    unsigned thread = thread_index(), threads = (n + run - 1) / run;
    if (thread >= threads)
        return;
    for (unsigned i = thread * run, end = min(i + run, n); i < end; i++) {
        Item item = items[i];
        u64 place = places[size_t(item.key >> shift & (digits - 1)) * threads + thread]++;
        if (sorted)
            sorted[place] = item;
    }
}

extern "C" __global__ void __launch_bounds__(64)
hamming_totals(const u64 *__restrict__ values, unsigned n, unsigned run, u64 *__restrict__ totals)
{
    unsigned thread = thread_index();
    if (thread >= (n + run - 1) / run)
        return;
    u64 total = 0;
    for (unsigned i = thread * run, end = min(i + run, n); i < end; i++)
        total += values[i];
    totals[thread] = total;
}

// Replaces each value with the sum of those before it, given that sum for each run.
extern "C" __global__ void __launch_bounds__(64)
hamming_starts(u64 *__restrict__ values, unsigned n, unsigned run, const u64 *__restrict__ starts)
{
    unsigned thread = thread_index();
    if (thread >= (n + run - 1) / run)
        return;
    u64 sum = n > run ? starts[thread] : 0;
    for (unsigned i = thread * run, end = min(i + run, n); i < end; i++) {
        u64 value = values[i];
        values[i] = sum;
        sum += value;
    }
}

// Lays the sequences out in sorted order, and notes where each key's lie.
extern "C" __global__ void __launch_bounds__(256)
hamming_buckets(const Item *__restrict__ items, unsigned n, Rule rule,
                const Packed *__restrict__ packed, Packed *__restrict__ sorted,
                Range *__restrict__ buckets)
{
    unsigned i = thread_index();
    if (i >= n || items[i].key == rule.keys)
        return;
    Item item = items[i];
    sorted[i] = packed[item.index];
    if (i == 0 || items[i - 1].key != item.key)
        buckets[item.key].first = i;
    if (i + 1 == n || items[i + 1].key != item.key)
        buckets[item.key].end = i + 1;
}

// Counts mismatches from the symbols themselves, and notes their slots. It may stop past `limit`.
static __device__ unsigned compare(const unsigned char *a, const unsigned char *b, unsigned length,
                                   unsigned limit, unsigned &slots)
{
    unsigned mismatches = 0;
#pragma nounroll
    for (unsigned p = 0; p < length && mismatches <= limit; p++) {
        unsigned differs = a[p] != b[p];
        mismatches += differs;
        slots |= differs << p % SLOTS;
    }
    return mismatches;
}

static __device__ u64 low_differences(const Packed &a, const Packed &b)
{
    return (a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1]);
}

// Four bits of each symbol rule out nearly all that are too far. On the CPU that is a tight loop.
// On a GPU such a loop would let the threads drift apart, and each read a column of its own.
static __device__ unsigned next_near(const Packed &a, const Packed *columns, unsigned j,
                                     unsigned end, unsigned limit)
{
#ifdef HIPKILN_HOST
    const Packed *b = columns + j;
    while (b < columns + end && __popc(fold(low_differences(a, *b))) > limit)
        b++;
    j = b - columns;
#endif
    return j;
}

static __device__ bool first_agrees_on(unsigned group, unsigned group_0, unsigned slots)
{
    bool first = (slots & group_0 << group) == 0;
#pragma nounroll
    for (unsigned earlier = 0; earlier < group; earlier++)
        first &= (slots & group_0 << earlier) != 0;
    return first;
}

// A thread compares one row with the columns of its key. Neighbouring threads read the same ones.
//
// Without `indices` it counts: into `found`, and on top of the row's element of `indptr`. With
// them it fills the rows of `wanted`. A row's `placed` entries from earlier groups lie at its
// end, and are merged with the new ones, which come in ascending order too.
extern "C" __global__ void __launch_bounds__(64)
hamming_search(const unsigned char *row_bytes, const u64 *row_offsets, const Packed *rows,
               const Item *row_items, const unsigned char *column_bytes, const u64 *column_offsets,
               const Packed *columns, const Item *column_items, const Range *buckets, Rule rule,
               unsigned n, unsigned *found, u64 *indptr, unsigned first_wanted, unsigned end_wanted,
               unsigned *placed, unsigned *indices, unsigned short *data)
{
    unsigned i = thread_index();
    if (i >= n)
        return;
    const unsigned row = row_items[i].index, key = row_items[i].key;
    if (key == rule.keys || row < first_wanted || row >= end_wanted || (indices && !found[i]))
        return;
    const Packed a = rows[row];
    const unsigned length = a.length(), limit = most_mismatches(rule, length);
    const unsigned group_0 = first_group(rule, length);

    constexpr unsigned NONE = ~0u;
    unsigned hits = 0, written = 0, read = 0, row_size = 0, waiting = NONE;
    bool fills = indices;
    if (fills) {
        u64 start = indptr[row] - indptr[first_wanted];
        indices += start, data += start;
        row_size = indptr[row + 1] - indptr[row];
        read = row_size - placed[row];
        written = read - found[i];
        placed[row] += found[i];
        waiting = read < row_size ? indices[read] : NONE;
    }

    const unsigned end = buckets[key].end;
    for (unsigned j = buckets[key].first; (j = next_near(a, columns, j, end, limit)) < end; j++) {
        const Packed b = columns[j];
        u64 high_differences = (a.words[2] ^ b.words[2]) | (a.words[3] ^ b.words[3]);
        unsigned slots = fold(low_differences(a, b) | high_differences), distance = __popc(slots);
        if (distance > limit || b.length() != length)
            continue;
        unsigned column = column_items[j].index;
        if (length > SLOTS)
            distance = compare(row_bytes + row_offsets[row], column_bytes + column_offsets[column],
                               length, limit, slots);
        bool is_hit = (distance <= limit) & first_agrees_on(rule.group, group_0, slots);
        hits += is_hit;
        if (!fills || !is_hit)
            continue;
        while (waiting < column) {
            indices[written] = waiting;
            data[written++] = data[read++];
            waiting = read < row_size ? indices[read] : NONE;
        }
        if (rule.normalize && distance)
            distance = (200ull * distance + length) / (2ull * length);
        indices[written] = column;
        data[written++] = distance + 1;
    }
    if (!fills) {
        found[i] = hits;
        indptr[row] += hits;
    }
}
