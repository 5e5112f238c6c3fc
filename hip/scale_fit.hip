// The sums over all reflections that a bulk-solvent and anisotropic scale fit needs.
//
// Each launch serves a batch of fits, one for each blockIdx.y. A thread adds up its own points in
// double precision, and `scale_add` adds up the threads. So the order is fixed, at any wave size.
#include <hip/hip_runtime.h>

constexpr int BLOCK = 64, TILE = 8, MOST_TERMS = 6;

// The points that a thread takes at once. The CPU's compiler makes vectors of them.
#ifdef HIPKILN_HOST
constexpr int LANES = TILE;
#else
constexpr int LANES = 1;
#endif
#define FOR_EACH_LANE for (int lane = 0; lane < LANES; lane++)

// Phases are in degrees.
struct Reflection {
    int h, k, l;
    float fo, sigma, fc, fc_phase, fm, fm_phase;
};

// From (h², k², l², 2hk, 2hl, 2kl), row 0 gives s and row 1 + j the exponent's slope in q[j].
struct Geometry {
    double rows[1 + MOST_TERMS][6];
};

constexpr unsigned DROPPED = 0, WEAK = 1, STRONG = 2;

// Points, turned so that Fc is real. A dropped one is all zeros, and so adds nothing to any sum.
struct Tile {
    float fo[TILE], s[TILE], fc[TILE], fm_real[TILE], fm_imaginary[TILE];
    unsigned kind[TILE];
    float slopes[MOST_TERMS][TILE];
};

struct Model {
    float k_overall, k_sol, b_sol, q[MOST_TERMS];
};

// With a width `c`, each point has the Cauchy weight of its residual under `frozen`.
struct Trial {
    Model model, frozen;
    float c;
};

// The search for one fit's median: the leading bits found so far, and how many values lie below.
struct Selection {
    unsigned prefix, below, counts[256];
};

// The tiles start as zeros.
extern "C" __global__ void __launch_bounds__(256)
scale_prepare(const Reflection *__restrict__ reflections, unsigned n,
              const Geometry *__restrict__ geometry, Tile *__restrict__ tiles,
              unsigned *first_infinite)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    const Reflection r = reflections[i];
    const float values[] = {r.fo, r.sigma, r.fc, r.fc_phase, r.fm, r.fm_phase};
    bool missing = false, infinite = false;
    for (float value : values)
        missing |= isnan(value), infinite |= isinf(value);
    if (infinite && !missing)
        atomicMin(first_infinite, i);
    if (missing || infinite)
        return;

    Tile &tile = tiles[i / TILE];
    unsigned at = i % TILE;
    double h = r.h, k = r.k, l = r.l;
#pragma nounroll
    for (int j = 0; j <= MOST_TERMS; j++) {
        const double *row = geometry->rows[j];
        double squares = h * h * row[0] + k * k * row[1] + l * l * row[2];
        double mixed = h * k * row[3] + h * l * row[4] + k * l * row[5];
        (j ? tile.slopes[j - 1] : tile.s)[at] = squares + 2 * mixed;
    }
    double turns = (double(r.fm_phase) - r.fc_phase) / 360;
    float angle = (turns - rint(turns)) * (2 * M_PI);
    tile.fo[at] = r.fo;
    tile.fc[at] = r.fc;
    tile.fm_real[at] = r.fm * cosf(angle);
    tile.fm_imaginary[at] = r.fm * sinf(angle);
    tile.kind[at] = r.fo >= 1 && r.fo >= r.sigma ? STRONG : WEAK;
}

// Gives `use` a thread's `run` points, LANES at a time, as a tile and the first place in it.
// Neighbouring threads read neighbouring points. Both `n` and `run` are multiples of TILE.
template <class F>
static __device__ __forceinline__ void for_each_step(const Tile *tiles, unsigned n, unsigned run,
                                                     F use)
{
    unsigned start = blockIdx.x * BLOCK * run, end = min(start + BLOCK * run, n);
    for (unsigned i = start + threadIdx.x * LANES; i < end; i += BLOCK * LANES)
        use(tiles[i / TILE], LANES == TILE ? 0 : i % TILE);
}

// A thread's sums go to one row of `partial`, in which each fit has COUNT columns.
template <int COUNT>
static __device__ __forceinline__ void store(const double (&sums)[COUNT][LANES], double *partial)
{
    size_t thread = blockIdx.x * BLOCK + threadIdx.x;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        double sum = 0;
        FOR_EACH_LANE sum += sums[i][lane];
        partial[(thread * gridDim.y + blockIdx.y) * COUNT + i] = sum;
    }
}

struct Calculated {
    float size;    // |F|
    float scale;   // e
    float y;       // k_overall e |F|
    float solvent; // the derivative of |F| by k_sol
};

template <int TERMS>
static __device__ __forceinline__ Calculated calculate(const Tile &tile, int at, const Model &model)
{
    float decay = __expf(-model.b_sol * tile.s[at]), share = model.k_sol * decay, exponent = 0;
    float fm_real = tile.fm_real[at], fm_imaginary = tile.fm_imaginary[at];
    float real = tile.fc[at] + share * fm_real, imaginary = share * fm_imaginary;
    float size = sqrtf(real * real + imaginary * imaginary);
    float along = real * fm_real + imaginary * fm_imaginary;
#pragma unroll
    for (int j = 0; j < TERMS; j++)
        exponent += model.q[j] * tile.slopes[j][at];
    float scale = __expf(exponent);
    return {size, scale, model.k_overall * scale * size, size > 0 ? decay * along / size : 0};
}

// The number of points, of strong ones, and the sum of Fo. Then, over the strong points with
// |F| > 0, the sums of 1, s, s², t and st, for t = ln(Fo / |F|).
extern "C" __global__ void __launch_bounds__(BLOCK)
scale_line(const Tile *__restrict__ tiles, unsigned n, unsigned run,
           const Trial *__restrict__ trials, double *__restrict__ partial)
{
    const Model model = trials[blockIdx.y].model;
    double sums[8][LANES] = {};
    for_each_step(tiles, n, run, [&](const Tile &tile, int first) {
        FOR_EACH_LANE {
            int at = first + lane;
            float size = calculate<0>(tile, at, model).size, fo = tile.fo[at];
            float is_point = tile.kind[at] != DROPPED ? 1 : 0;
            float is_strong = tile.kind[at] == STRONG ? 1 : 0, counts = size > 0 ? is_strong : 0;
            double s = counts * tile.s[at], t = __logf(counts > 0 ? fo / size : 1);
            const double terms[] = {is_point, is_strong, fo, counts, s, s * s, t, s * t};
#pragma unroll
            for (int i = 0; i < 8; i++)
                sums[i][lane] += terms[i];
        }
    });
    store(sums, partial);
}

// Σ|r| and Σr² for r = Fo - y. Then the lower triangle, row by row, of Σ w v vᵀ, where v is r
// followed by the derivatives of y by k_overall, by k_sol and b_sol if FREE, and by q.
template <int TERMS, bool FREE>
static __device__ __forceinline__ void normal_sums(const Tile *tiles, unsigned n, unsigned run,
                                                   const Trial *trials, double *partial)
{
    constexpr int SIDE = 2 + 2 * FREE + TERMS;
    const Trial trial = trials[blockIdx.y];
    double sums[2 + SIDE * (SIDE + 1) / 2][LANES] = {};
    for_each_step(tiles, n, run, [&](const Tile &tile, int first) {
        double v[SIDE][LANES], weight[LANES];
        FOR_EACH_LANE {
            int at = first + lane;
            Calculated f = calculate<TERMS>(tile, at, trial.model);
            v[0][lane] = tile.fo[at] - f.y;
            v[1][lane] = f.scale * f.size;
            if constexpr (FREE) {
                float by_k_sol = trial.model.k_overall * f.scale * f.solvent;
                v[2][lane] = by_k_sol;
                v[3][lane] = -tile.s[at] * trial.model.k_sol * by_k_sol;
            }
#pragma unroll
            for (int j = 0; j < TERMS; j++)
                v[SIDE - TERMS + j][lane] = f.y * tile.slopes[j][at];
            weight[lane] = 1;
            sums[0][lane] += fabs(v[0][lane]);
            sums[1][lane] += v[0][lane] * v[0][lane];
        }
        if (!FREE && trial.c > 0)
            FOR_EACH_LANE {
                int at = first + lane;
                float widths = (tile.fo[at] - calculate<TERMS>(tile, at, trial.frozen).y) / trial.c;
                weight[lane] = 1 / (1 + widths * widths);
            }
#pragma unroll
        for (int row = 0; row < SIDE; row++)
#pragma unroll
            for (int column = 0; column <= row; column++) {
                double *sum = sums[2 + row * (row + 1) / 2 + column];
                FOR_EACH_LANE sum[lane] += weight[lane] * v[row][lane] * v[column][lane];
            }
    });
    store(sums, partial);
}

#define NORMAL_SUMS(name, terms, free)                                                             \
    extern "C" __global__ void __launch_bounds__(BLOCK)                                            \
    name(const Tile *__restrict__ tiles, unsigned n, unsigned run,                                 \
         const Trial *__restrict__ trials, double *__restrict__ partial)                           \
    {                                                                                              \
        normal_sums<terms, free>(tiles, n, run, trials, partial);                                  \
    }
NORMAL_SUMS(scale_fixed_2, 2, false)
NORMAL_SUMS(scale_fixed_4, 4, false)
NORMAL_SUMS(scale_fixed_6, 6, false)
NORMAL_SUMS(scale_free, MOST_TERMS, true)

// Adds up each blockIdx.y's `run` rows of a table.
extern "C" __global__ void __launch_bounds__(BLOCK)
scale_add(const double *__restrict__ table, unsigned columns, unsigned run,
          double *__restrict__ sums)
{
    unsigned column = blockIdx.x * BLOCK + threadIdx.x;
    if (column >= columns)
        return;
    double sum = 0;
#pragma unroll 8
    for (unsigned row = 0; row < run; row++)
        sum += table[(size_t(blockIdx.y) * run + row) * columns + column];
    sums[size_t(blockIdx.y) * columns + column] = sum;
}

// The median is found a byte at a time, as the bits of |r| sort like its value. This counts each
// value of the byte at `shift` among the residuals that begin with the prefix.
extern "C" __global__ void __launch_bounds__(BLOCK)
scale_count(const Tile *__restrict__ tiles, unsigned n, unsigned run,
            const Trial *__restrict__ trials, unsigned shift, Selection *selections)
{
    const Model model = trials[blockIdx.y].model;
    Selection &selection = selections[blockIdx.y];
    const unsigned prefix = selection.prefix;
    for_each_step(tiles, n, run, [&](const Tile &tile, int first) {
        unsigned bits[LANES];
        FOR_EACH_LANE {
            float y = calculate<MOST_TERMS>(tile, first + lane, model).y;
            bits[lane] = __float_as_uint(fabsf(tile.fo[first + lane] - y)) >> shift;
        }
        FOR_EACH_LANE {
            if (tile.kind[first + lane] != DROPPED && bits[lane] >> 8 == prefix)
                atomicAdd(&selection.counts[bits[lane] & 255], 1u);
        }
    });
}

// Extends each fit's prefix by the byte of the value at `rank`. After four, it is that value.
extern "C" __global__ void __launch_bounds__(BLOCK)
scale_choose(Selection *selections, unsigned fits, unsigned rank, double *values)
{
    unsigned fit = blockIdx.x * BLOCK + threadIdx.x;
    if (fit >= fits)
        return;
    Selection &selection = selections[fit];
    unsigned seen = selection.below, below = seen, byte = 0;
    for (unsigned &count : selection.counts) {
        seen += count;
        count = 0;
        if (seen <= rank)
            below = seen, byte++;
    }
    selection.below = below;
    selection.prefix = selection.prefix << 8 | byte;
    values[fit] = __uint_as_float(selection.prefix);
}
