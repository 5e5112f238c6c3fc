// c = alpha * a * b + beta * c, for row-major matrices of any size: a is m x k, and b is k x n.
// Launch 16 x 16 threads for each TILE_M x TILE_N tile of c, with x across the columns.
#include <hip/hip_runtime.h>

constexpr unsigned side = 16;

// Copies a Rows x Columns tile into shared memory, with zeros past the matrix's edges.
template <unsigned Rows, unsigned Columns, class T>
__device__ void load(T (&tile)[Rows][Columns], const T *matrix, unsigned top, unsigned left,
                     unsigned rows, unsigned columns)
{
    for (unsigned i = threadIdx.y * side + threadIdx.x; i < Rows * Columns; i += side * side) {
        unsigned row = top + i / Columns, column = left + i % Columns;
        tile[i / Columns][i % Columns] =
            row < rows && column < columns ? matrix[size_t(row) * columns + column] : T(0);
    }
}

extern "C" __global__ void __launch_bounds__(side * side)
gemm(unsigned m, unsigned n, unsigned k, ELEMENT alpha, const ELEMENT *a, const ELEMENT *b,
     ELEMENT beta, ELEMENT *c)
{
    static_assert(TILE_M % side == 0 && TILE_N % side == 0, "a tile is shared out evenly");
    constexpr unsigned rows = TILE_M / side, columns = TILE_N / side;
    __shared__ ELEMENT a_tile[TILE_M][TILE_K], b_tile[TILE_K][TILE_N];
    const unsigned top = blockIdx.y * TILE_M, left = blockIdx.x * TILE_N;

    ELEMENT sum[rows][columns] = {};
    for (unsigned start = 0; start < k; start += TILE_K) {
        load(a_tile, a, top, start, m, k);
        load(b_tile, b, start, left, k, n);
        __syncthreads();
        for (unsigned step = 0; step < TILE_K; step++)
            for (unsigned i = 0; i < rows; i++)
                for (unsigned j = 0; j < columns; j++)
                    sum[i][j] += a_tile[i * side + threadIdx.y][step] *
                                 b_tile[step][j * side + threadIdx.x];
        __syncthreads();
    }

    for (unsigned i = 0; i < rows; i++) {
        for (unsigned j = 0; j < columns; j++) {
            unsigned row = top + i * side + threadIdx.y, column = left + j * side + threadIdx.x;
            if (row < m && column < n) {
                ELEMENT &out = c[size_t(row) * n + column];
                out = alpha * sum[i][j] + beta * out;
            }
        }
    }
}
