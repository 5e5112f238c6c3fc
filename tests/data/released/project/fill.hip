#include <fill.h>

static_assert(SCALE == 1.5 && SIGNED, "a variant's values are macros");

extern "C" __attribute__((global)) void NAME(TYPE, STEP, OFFSET)(TYPE *x) { *x = STEP + OFFSET; }
