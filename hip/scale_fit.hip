// The sums over all reflections that a bulk-solvent and anisotropic scale fit needs.
//
// Each launch serves a batch of fits, one for each blockIdx.y. A thread adds up its own points in
// double precision, and `scale_add` adds up the threads. So the order is fixed, at any wave size.
#include <hip/hip_runtime.h>

constexpr int BLOCK = 64, MOST_TERMS = 6;

// Phases are in degrees.
struct Reflection {
    int h, k, l;
    float fo, sigma, fc, fc_phase, fm, fm_phase;
};

// Row 0 gives s, and row 1 + j the exponent's derivative by q[j], from (h², k², l², 2hk, 2hl, 2kl).
struct Geometry {
    double rows[1 + MOST_TERMS][6];
};

enum Kind : unsigned { DROPPED, WEAK, STRONG };

// Turned so that Fc is real. A dropped one is all zeros, and so adds nothing to any sum.
struct alignas(16) Point {
    float fo, s, fc, fm_real, fm_imaginary;
    Kind kind;
    float slopes[MOST_TERMS];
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

extern "C" __global__ void __launch_bounds__(256)
scale_prepare(const Reflection *__restrict__ reflections, unsigned n,
              const Geometry *__restrict__ geometry, Point *__restrict__ points,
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
    Point &point = points[i];
    point = {};
    if (missing || infinite)
        return;

    double h = r.h, k = r.k, l = r.l;
#pragma nounroll
    for (int j = 0; j <= MOST_TERMS; j++) {
        const double *row = geometry->rows[j];
        (j ? point.slopes[j - 1] : point.s) = h * h * row[0] + k * k * row[1] + l * l * row[2] +
                                              2 * (h * k * row[3] + h * l * row[4] + k * l * row[5]);
    }
    double turns = (double(r.fm_phase) - r.fc_phase) / 360;
    float angle = (turns - rint(turns)) * (2 * M_PI);
    point.fo = r.fo;
    point.fc = r.fc;
    point.fm_real = r.fm * cosf(angle);
    point.fm_imaginary = r.fm * sinf(angle);
    point.kind = r.fo >= 1 && r.fo >= r.sigma ? STRONG : WEAK;
}

// A block takes `run` points for each thread, and neighbouring threads read neighbouring points.
template <class F>
static __device__ __forceinline__ void for_each_point(const Point *points, unsigned n, unsigned run,
                                                      F use)
{
    unsigned start = blockIdx.x * BLOCK * run, end = min(start + BLOCK * run, n);
    for (unsigned i = start + threadIdx.x; i < end; i += BLOCK)
        use(points[i]);
}

// A thread's sums go to one row of `partial`, in which each fit has COUNT columns.
template <int COUNT>
static __device__ __forceinline__ void store(const double (&sums)[COUNT], double *partial)
{
    size_t thread = blockIdx.x * BLOCK + threadIdx.x;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        partial[(thread * gridDim.y + blockIdx.y) * COUNT + i] = sums[i];
}

struct Calculated {
    float size;    // |F|
    float scale;   // e
    float y;       // k_overall e |F|
    float solvent; // the derivative of |F| by k_sol
};

template <int TERMS>
static __device__ __forceinline__ Calculated calculate(const Point &point, const Model &model)
{
    float decay = __expf(-model.b_sol * point.s), share = model.k_sol * decay, exponent = 0;
    float real = point.fc + share * point.fm_real, imaginary = share * point.fm_imaginary;
    float size = sqrtf(real * real + imaginary * imaginary);
    float along = real * point.fm_real + imaginary * point.fm_imaginary;
#pragma unroll
    for (int j = 0; j < TERMS; j++)
        exponent += model.q[j] * point.slopes[j];
    float scale = __expf(exponent);
    return {size, scale, model.k_overall * scale * size, size > 0 ? decay * along / size : 0};
}

// The number of points, of strong ones, and the sum of Fo. Then, over the strong points with
// |F| > 0, the sums of 1, s, s², t and st, for t = ln(Fo / |F|).
extern "C" __global__ void __launch_bounds__(BLOCK)
scale_line(const Point *__restrict__ points, unsigned n, unsigned run,
           const Trial *__restrict__ trials, double *__restrict__ partial)
{
    const Model model = trials[blockIdx.y].model;
    double sums[8] = {};
    for_each_point(points, n, run, [&](const Point &point) {
        sums[0] += point.kind != DROPPED;
        sums[1] += point.kind == STRONG;
        sums[2] += point.fo;
        float size = calculate<0>(point, model).size;
        if (point.kind != STRONG || !(size > 0))
            return;
        double s = point.s, t = logf(point.fo / size);
        sums[3] += 1, sums[4] += s, sums[5] += s * s, sums[6] += t, sums[7] += s * t;
    });
    store(sums, partial);
}

// Σ|r| and Σr² for r = Fo - y. Then the lower triangle, row by row, of Σ w v vᵀ, where v is r
// followed by the derivatives of y by k_overall, by k_sol and b_sol if FREE, and by q.
template <int TERMS, bool FREE>
static __device__ __forceinline__ void normal_sums(const Point *points, unsigned n, unsigned run,
                                                   const Trial *trials, double *partial)
{
    constexpr int SIDE = 2 + 2 * FREE + TERMS;
    const Trial trial = trials[blockIdx.y];
    double sums[2 + SIDE * (SIDE + 1) / 2] = {};
    for_each_point(points, n, run, [&](const Point &point) {
        Calculated f = calculate<TERMS>(point, trial.model);
        double v[SIDE] = {point.fo - f.y, f.scale * f.size};
        if constexpr (FREE) {
            float by_k_sol = trial.model.k_overall * f.scale * f.solvent;
            v[2] = by_k_sol;
            v[3] = -point.s * trial.model.k_sol * by_k_sol;
        }
#pragma unroll
        for (int j = 0; j < TERMS; j++)
            v[SIDE - TERMS + j] = f.y * point.slopes[j];
        float weight = 1;
        if (!FREE && trial.c > 0) {
            float widths = (point.fo - calculate<TERMS>(point, trial.frozen).y) / trial.c;
            weight = 1 / (1 + widths * widths);
        }
        sums[0] += fabs(v[0]);
        sums[1] += v[0] * v[0];
#pragma unroll
        for (int row = 0; row < SIDE; row++)
#pragma unroll
            for (int column = 0; column < SIDE; column++)
                if (column <= row)
                    sums[2 + row * (row + 1) / 2 + column] += weight * v[row] * v[column];
    });
    store(sums, partial);
}

#define NORMAL_SUMS(name, terms, free)                                                             \
    extern "C" __global__ void __launch_bounds__(BLOCK)                                            \
    name(const Point *__restrict__ points, unsigned n, unsigned run,                               \
         const Trial *__restrict__ trials, double *__restrict__ partial)                           \
    {                                                                                              \
        normal_sums<terms, free>(points, n, run, trials, partial);                                 \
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
scale_count(const Point *__restrict__ points, unsigned n, unsigned run,
            const Trial *__restrict__ trials, unsigned shift, Selection *selections)
{
    const Model model = trials[blockIdx.y].model;
    Selection &selection = selections[blockIdx.y];
    const unsigned prefix = selection.prefix;
    for_each_point(points, n, run, [&](const Point &point) {
        float residual = fabsf(point.fo - calculate<MOST_TERMS>(point, model).y);
        unsigned bits = __float_as_uint(residual) >> shift;
        if (point.kind != DROPPED && bits >> 8 == prefix)
            atomicAdd(&selection.counts[bits & 255], 1u);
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
