// Planted mistakes, and sound kernels that look like them. src/mistakes.rs reads the comments: the
// report must have a mistake for each line marked `wrong:`, with the words that follow, and no other.
// It must also name any line marked `also`.
//
// Each runs in 2 blocks of 128 threads, with 256 bytes of dynamic shared memory. The buffers have
// 256 elements, and nothing has written `fresh`.
#include <assert.h>
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int *fresh, int zero)
#define LOCAL int(threadIdx.x)
#define GLOBAL int(blockIdx.x * blockDim.x + threadIdx.x)

// Bounds.

KERNEL(write_past_the_end)
{
    out[GLOBAL + 1] = 1; // wrong: thread 127 of block 1 writes element 256 of argument 2, which has 256
}

KERNEL(read_before_the_start)
{
    out[GLOBAL] = in[GLOBAL - 1]; // wrong: thread 0 of block 0 reads element -1 of argument 1
}

KERNEL(unsigned_index_below_zero)
{
    out[GLOBAL] = in[threadIdx.x - 1]; // wrong: reads element 4294967295 of argument 1
}

KERNEL(wrong_stride)
{
    out[GLOBAL] = in[GLOBAL * 4096]; // wrong: thread 1 of block 0 reads element 4096 of argument 1
}

KERNEL(atomic_past_the_end)
{
    atomicAdd(out + 2 * GLOBAL, 1); // wrong: atomically writes element 256 of argument 2
}

struct Triple {
    int values[3];
};

KERNEL(struct_across_the_end)
{
    if (GLOBAL < 86)
        ((Triple *)out)[GLOBAL] = ((const Triple *)in)[0]; // wrong: thread 85 of block 0 writes element 256
}

KERNEL(memcpy_past_the_end)
{
    if (GLOBAL == 0)
        __builtin_memcpy(out + 250, in, 28 + zero); // wrong: writes element 256 of argument 2
}

KERNEL(half_passed_by_value_past_the_end)
{
    out[GLOBAL] = __half2float(((const __half *)in)[3 * GLOBAL]); // wrong: reads element 256 of argument 1
}

KERNEL(null_pointer)
{
    const int *absent = zero ? in : nullptr;
    out[GLOBAL] = absent[1]; // wrong: reads through a null pointer
}

KERNEL(write_through_const)
{
    const_cast<int *>(in)[GLOBAL] = 1; // wrong: writes element 0 of argument 1, which was passed as `&`
}

KERNEL(shared_index_too_large)
{
    __shared__ int tile[128];
    tile[LOCAL + 1] = 1; // wrong: thread 127 of block 0 uses index 128 of an array of type 'int [128]'
    __syncthreads();
    out[GLOBAL] = tile[127 + zero];
}

KERNEL(shared_pointer_past_the_end)
{
    __shared__ int first[128], second[128];
    first[LOCAL] = second[LOCAL] = LOCAL;
    __syncthreads();
    const int *next = first + 1;
    out[GLOBAL] = next[LOCAL] + second[1]; // wrong: reads byte 512 of the shared `first`, which has 512
}

KERNEL(too_little_dynamic_shared)
{
    extern __shared__ int pool[];
    pool[LOCAL] = LOCAL; // wrong: thread 64 of block 0 writes byte 256 of the dynamic shared memory, which has 256
    __syncthreads();
    out[GLOBAL] = pool[127 - LOCAL]; // wrong: thread 0 of block 0 reads byte 508
}

KERNEL(local_index_too_large)
{
    int mine[4] = {1, 2, 3, 4};
    out[GLOBAL] = mine[LOCAL % 5]; // wrong: thread 4 of block 0 uses index 4
}

KERNEL(misaligned_word)
{
    out[GLOBAL] = *(const int *)((const char *)in + 2 + zero); // wrong: misaligned 'const int'
}

KERNEL(misaligned_vector)
{
    int4 four = *(const int4 *)(in + 2 + zero); // wrong: multiple of 16, at element 2 of argument 1
    out[GLOBAL] = four.x + four.y + four.z + four.w;
}

// Races.

KERNEL(no_barrier_after_the_write)
{
    __shared__ int tile[128];
    tile[LOCAL] = in[GLOBAL];        // wrong: thread 64 of block 0 writes byte 256 of the shared `tile`
    out[GLOBAL] = tile[127 - LOCAL]; // also
}

KERNEL(no_barrier_before_the_next_write)
{
    __shared__ int tile[128];
    tile[LOCAL] = in[GLOBAL];
    __syncthreads();
    out[GLOBAL] = tile[(LOCAL + 64) % 128]; // wrong: thread 64 of block 0 reads byte 0
    tile[LOCAL] = 0;                        // also
    __syncthreads();
    out[GLOBAL] += tile[zero];
}

KERNEL(no_barrier_in_the_reduction)
{
    __shared__ int tile[128];
    tile[LOCAL] = in[GLOBAL];
    __syncthreads();
    for (int half = 64; half > 0; half /= 2)
        if (LOCAL < half)
            tile[LOCAL] += tile[LOCAL + half]; // wrong: No barrier lies between them
    out[GLOBAL] = tile[LOCAL];
}

KERNEL(lanes_taken_to_be_in_step)
{
    __shared__ volatile int tile[128];
    tile[LOCAL] = 0;
    __syncthreads();
    tile[LOCAL] = LOCAL;           // wrong: thread 1 of block 0 writes byte 4
    out[GLOBAL] = tile[LOCAL ^ 1]; // also
}

KERNEL(wave_operation_between_two_waves)
{
    __shared__ int tile[128];
    tile[LOCAL] = LOCAL; // wrong: thread 64 of block 0 writes byte 256
    __syncwarp();
    out[GLOBAL] = tile[LOCAL ^ 64]; // also
}

KERNEL(shuffle_for_a_barrier)
{
    __shared__ int tile[128];
    int own = tile[LOCAL] = LOCAL; // also
    own += __shfl_xor(own, 1) + __any(own);
    out[GLOBAL] = own + tile[LOCAL ^ 1]; // wrong: thread 0 of block 0 reads byte 4
}

KERNEL(one_store_of_another_value)
{
    __shared__ int flag;
    flag = LOCAL == 100; // wrong: thread 100 of block 0 writes byte 0 of the shared `flag`
    __syncthreads();
    out[GLOBAL] = flag;
}

KERNEL(equal_stores_and_then_another)
{
    out[blockIdx.x] = 1; // also
    if (LOCAL == 127)
        out[blockIdx.x] = 2; // wrong: thread 127 of block 0 writes element 0
}

KERNEL(read_before_equal_stores)
{
    if (GLOBAL == 0)
        fresh[0] = out[0]; // also
    out[0] = 1;            // wrong: thread 1 of block 0 writes element 0
}

KERNEL(histogram_without_atomics)
{
    __shared__ int bins[4];
    if (LOCAL < 4)
        bins[LOCAL] = 0;
    __syncthreads();
    bins[LOCAL % 4]++; // wrong: thread 4 of block 0 reads byte 0 of the shared `bins`
    __syncthreads();
    out[GLOBAL] = bins[zero];
}

KERNEL(counter_cleared_without_a_barrier)
{
    __shared__ int count;
    if (LOCAL == 0)
        count = 0;        // also
    atomicAdd(&count, 1); // wrong: thread 1 of block 0 atomically writes
    __syncthreads();
    out[GLOBAL] = count;
}

KERNEL(counter_read_without_a_barrier)
{
    atomicAdd(out + blockIdx.x, 1); // also
    if (LOCAL == 127)
        out[2 + blockIdx.x] = out[blockIdx.x]; // wrong: which atomically writes it
}

KERNEL(sum_without_an_atomic)
{
    out[0] += in[GLOBAL]; // wrong: thread 1 of block 0 reads element 0 of argument 2, in a race
}

KERNEL(blocks_write_the_same_elements)
{
    out[LOCAL] = GLOBAL; // wrong: thread 0 of block 0, which writes it. Blocks run in any order
}

KERNEL(barrier_between_two_blocks)
{
    out[GLOBAL] = GLOBAL; // wrong: thread 127 of block 1 writes element 255
    __syncthreads();
    fresh[GLOBAL] = LOCAL ? 0 : out[255 - GLOBAL / 128]; // also
}

KERNEL(last_block_without_a_fence)
{
    if (LOCAL == 0) {
        out[1 + blockIdx.x] = 7; // also
        if (atomicAdd(out, 1) == 1)
            out[3] = out[1] + out[2]; // wrong: thread 0 of block 1 reads element 1
    }
}

KERNEL(bytes_race)
{
    ((char *)out)[GLOBAL / 2] = LOCAL; // wrong: thread 1 of block 0 writes element 0
}

KERNEL(short_races_with_a_double)
{
    if (GLOBAL == 0)
        *(double *)out = 1; // also
    if (GLOBAL == 70)
        ((short *)out)[3] = 2; // wrong: thread 70 of block 0 writes element 1
}

KERNEL(vectors_overlap)
{
    if (GLOBAL < 3)
        ((int4 *)out)[GLOBAL & 1] = make_int4(1, 2, 3, LOCAL); // wrong: thread 2 of block 0 writes
}

__device__ int total;

KERNEL(device_variable_without_an_atomic)
{
    total += in[GLOBAL]; // wrong: reads a __device__ variable, in a race
}

// What nothing has written.

KERNEL(shared_half_written)
{
    __shared__ int tile[128];
    if (LOCAL < 100)
        tile[LOCAL] = LOCAL;
    __syncthreads();
    out[GLOBAL] = tile[LOCAL]; // wrong: thread 100 of block 0 reads byte 400 of the shared `tile`, which nothing
}

KERNEL(shared_left_by_another_block)
{
    __shared__ int value;
    if (GLOBAL == 0)
        value = in[0];
    __syncthreads();
    out[GLOBAL] = value; // wrong: thread 0 of block 1 reads byte 0
}

KERNEL(shared_counter_never_cleared)
{
    __shared__ int count;
    atomicAdd(&count, 1); // wrong: atomically changes byte 0 of the shared `count`, which nothing
    __syncthreads();
    out[GLOBAL] = count;
}

KERNEL(sum_into_an_unwritten_buffer)
{
    fresh[GLOBAL] += in[GLOBAL]; // wrong: reads element 0 of argument 3, which nothing has written
}

// Barriers, waves and arithmetic.

KERNEL(barrier_in_a_branch)
{
    if (LOCAL < 16)
        __syncthreads(); // wrong: waits at a barrier, but thread 16 has returned
    out[GLOBAL] = 1;
}

KERNEL(two_barriers_for_one)
{
    if (LOCAL < 64) {
        out[GLOBAL] = 1;
        __syncthreads(); // wrong: thread 64 waits at
    } else {
        __syncthreads(); // also
        out[GLOBAL] = 2;
    }
}

KERNEL(one_barrier_through_two_calls)
{
    auto wait = [] { __syncthreads(); }; // wrong: through the same calls
    if (LOCAL < 64)
        out[GLOBAL] = 1, wait();
    else
        wait(), out[GLOBAL] = 2;
}

KERNEL(barrier_in_a_loop_of_uneven_length)
{
    for (int i = LOCAL; i < 200; i += 128) {
        out[GLOBAL] += i;
        __syncthreads(); // wrong: thread 72 has returned
    }
}

KERNEL(shuffle_in_a_branch)
{
    int value = LOCAL;
    if (LOCAL % 32 < 16)
        value = __shfl_down(value, 16); // wrong: shuffles a value from lane 16, which does not take part
    out[GLOBAL] = value;
}

KERNEL(ballot_that_some_lanes_skip)
{
    if (LOCAL % 2)
        out[GLOBAL] = __ballot(1); // wrong: did not all reach the same wave operation
    __syncthreads();               // also
}

KERNEL(one_ballot_through_two_calls)
{
    auto vote = [] { return __ballot(1); }; // wrong: through another call
    if (LOCAL % 2)
        out[GLOBAL] = vote();
    else
        fresh[GLOBAL] = vote();
}

KERNEL(lane_outside_its_mask)
{
    out[GLOBAL] = __ballot_sync(~1ull, 1); // wrong: thread 0 of block 0: a lane is not in the mask
}

KERNEL(failed_assertion)
{
    assert(GLOBAL < 200); // wrong: thread 72 of block 1 fails the assertion `
}

KERNEL(division_by_zero)
{
    out[GLOBAL] = 100 / (LOCAL - 5 + zero); // wrong: thread 5 of block 0 divides an integer by zero
}

KERNEL(remainder_by_zero)
{
    out[GLOBAL] = (unsigned long long)GLOBAL % zero; // wrong: divides an integer by zero
}

KERNEL(quotient_that_does_not_fit)
{
    out[GLOBAL] = (-2147483647 - in[0]) / (zero - 1); // wrong: divides the lowest integer by -1
}

// Several mistakes, and waivers.

KERNEL(a_mistake_of_each_kind)
{
    __shared__ int tile[128], never;
    tile[LOCAL] = LOCAL;         // wrong: thread 64 of block 0 writes byte 256 of the shared `tile`
    int sum = tile[127 - LOCAL]; // also
    __syncthreads();
    if (GLOBAL == 3)
        out[-1] = 1; // wrong: thread 3 of block 0 writes element -1
    __syncthreads();
    sum += never;                // wrong: reads byte 0 of the shared `never`
    sum += 100 / (GLOBAL - 200); // wrong: thread 72 of block 1 divides
    out[0] = GLOBAL + sum;       // wrong: thread 1 of block 0 writes element 0 of argument 2, in a race
    sum += in[GLOBAL + 1];       // wrong: thread 127 of block 1 reads element 256
    fresh[GLOBAL] = sum;
}

KERNEL(a_block_after_one_that_is_stuck)
{
    if (GLOBAL == 1)
        out[GLOBAL] = __ballot(1); // wrong: did not all reach the same wave operation
    __syncthreads();
    out[GLOBAL] = in[GLOBAL + 1]; // wrong: thread 127 of block 1 reads element 256
}

KERNEL(mistakes_on_each_side_of_the_grids_barrier)
{
    __shared__ int last;
    last = LOCAL; // wrong: thread 1 of block 0 writes byte 0 of the shared `last`
    cooperative_groups::this_grid().sync();
    out[GLOBAL + 1] = last; // wrong: thread 127 of block 1 writes element 256
}

KERNEL(a_waiver_is_for_its_own_line)
{
    int seen = out[0];      // hipkiln: allow
    out[0] = GLOBAL + seen; // wrong: thread 1 of block 0 writes element 0
}

KERNEL(an_overrun_cannot_be_waived)
{
    out[GLOBAL + 1] = 1; /* hipkiln: allow */ // wrong: writes element 256
}

// Sound kernels.

KERNEL(sound_equal_stores)
{
    __shared__ int first;
    __shared__ Triple triple;
    first = __shfl(in[0], 0);
    triple = *(const Triple *)in;
    fresh[GLOBAL] = first;
    __syncthreads();
    out[0] = first + triple.values[2];
}

KERNEL(sound_as_they_are_waived)
{
    __shared__ int any, never;
    any = LOCAL; // hipkiln: allow, since any thread will do
    __syncthreads();
    out[GLOBAL] = any + 0 * never; /* hipkiln: allow */
    if (LOCAL < 64)
        __syncthreads(); // hipkiln: allow
}

KERNEL(sound_shared_halves_and_vectors)
{
    __shared__ __half halves[128];
    __shared__ float4 vectors[128];
    __shared__ int triples[3 * 128];
    halves[LOCAL] = __float2half(LOCAL), vectors[LOCAL] = make_float4(1, 2, 3, LOCAL);
    __builtin_memcpy(triples + 3 * LOCAL, in, 12);
    __syncthreads();
    out[GLOBAL] = __half2float(halves[127 - LOCAL]) + vectors[127 - LOCAL].w + triples[LOCAL];
}

KERNEL(sound_sum_over_part_of_a_wave)
{
    int sum = LOCAL * 2147483647;
    if (LOCAL < 16)
        for (int step = 8; step > 0; step /= 2)
            sum += __shfl_down_sync(0xffffull, sum, step);
    out[GLOBAL] = sum;
}

KERNEL(sound_neighbouring_bytes_and_halves)
{
    ((char *)out)[GLOBAL] = LOCAL;
    ((__half *)out)[128 + GLOBAL] = __float2half(LOCAL);
}

KERNEL(sound_exchange_within_a_wave)
{
    __shared__ int tile[128];
    tile[LOCAL] = LOCAL;
    __syncwarp();
    out[GLOBAL] = tile[LOCAL ^ 1];
}

KERNEL(sound_exchange_within_a_mask)
{
    __shared__ int tile[128];
    if (LOCAL < 4) {
        tile[LOCAL] = LOCAL;
        // Lane 3 follows lane 0 only by way of lane 2.
        if (LOCAL % 2 == 0)
            __syncwarp(0b0101ull);
        if (LOCAL >= 2)
            __syncwarp(0b1100ull);
        out[GLOBAL] = LOCAL == 3 ? tile[0] : 0;
    }
}

KERNEL(sound_last_block)
{
    __shared__ bool is_last;
    fresh[GLOBAL] = GLOBAL;
    __syncthreads();
    if (LOCAL == 0) {
        __threadfence();
        is_last = atomicAdd(out, 1) == 1;
    }
    __syncthreads();
    if (is_last)
        out[LOCAL] = fresh[LOCAL] + fresh[128 + LOCAL];
}

KERNEL(sound_lock)
{
    if (LOCAL == 0) {
        while (atomicCAS(out, 0, 1)) {
        }
        __threadfence();
        out[1] += 1;
        __threadfence();
        atomicExch(out, 0);
    }
}

KERNEL(sound_loop_of_swaps)
{
    int assumed, old = *out;
    do
        old = atomicCAS(out, assumed = old, old + 3);
    while (old != assumed);
    atomicMax((float *)out + 1, float(LOCAL));
}

struct Padded {
    float value;
    char flag;
};

KERNEL(sound_copy_with_padding)
{
    __shared__ Padded all[128];
    all[LOCAL].flag = 1, all[LOCAL].value = LOCAL;
    __syncthreads();
    Padded other = all[127 - LOCAL];
    out[GLOBAL] = other.flag + other.value;
}
