//! Pieces of a header, each with the code by which a source uses it.
//!
//! In their text, `@` becomes a number that is unique to the piece, `$T` its type, and each `$N` a
//! small number. Of the alternatives between two backquotes, which `|` divides, one is taken.

use fastrand::Rng;

/// Code for each place of a case. A kernel has `float *x`, `int *n` and `const char **s`.
#[derive(Clone, Default)]
pub struct Fragment {
    /// What a difference is reported with.
    pub name: String,
    pub header: String,
    /// What a source has above its `#include`.
    pub above: String,
    /// What a source has between its `#include` and its kernel.
    pub below: String,
    /// Statements of the kernel.
    pub device: String,
    /// Statements of a host function.
    pub host: String,
    /// The last lines of a source.
    pub end: String,
}

/// A name, and the text for `header`, `below`, `device` and `host`.
type Row = (
    &'static str,
    &'static str,
    &'static str,
    &'static str,
    &'static str,
);

/// What any library has. None of it is a reason to go without a precompiled header.
#[rustfmt::skip]
const ORDINARY: &[Row] = &[
    ("constant table",
     "`static const __device__|static constexpr|constexpr` $T table@[4] = {$N, $N, $N, $N};",
     "", "x[0] += table@[`n[0] & 3|2`];", ""),
    ("function",
     "`static inline|inline` `__device__|__host__ __device__` $T twice@($T a) { return a * $N + a; }",
     "", "x[1] += twice@(x[0]);", ""),
    ("function template",
     "template <class T, int K = $N> __device__ T axpy@(T a, T b) { return a * K + b; }\n\
      `|__device__ inline $T early@($T a) { return axpy@(a, a); }`",
     "`|template <> __device__ short axpy@<short, 0>(short a, short) { return a; }`",
     "x[2] += axpy@<`$T|float|long`>(x[0], x[1]);", ""),
    ("class template",
     "template <class T> struct Box@ {\n  T value;\n  static constexpr int size = sizeof(T) + $N;\n\
        __device__ T get() const { return value + size; }\n};\n\
      template <class T> struct Box@<T *> { static constexpr int size = $N; };\n\
      `|static_assert(sizeof(Box@<$T>) > 0, \"\");|template struct Box@<$T>;`",
     "", "x[3] += Box@<$T>{($T)x[0]}.get() + Box@<$T *>::size;", ""),
    ("noinline function",
     "`inline|static inline|template <class = void>` __attribute__((noinline)) __device__ $T far@($T a) { return a * a + $N; }\n\
      `inline|template <class = void>` __attribute__((noinline)) __device__ $T near@($T a) { return far@(a) - $N; }",
     "", "x[4] += `far@(x[0])|near@(x[0])|near@(x[0]) + far@(x[1])`;", ""),
    ("recursive function",
     "`inline|template <class = void>` __device__ int fib@(int k) { return k < 2 ? $N : fib@(k - 1) + fib@(k - 2); }",
     "", "n[1] += fib@(n[0]);", ""),
    ("recursive template",
     "template <int K> __device__ $T sum@($T a) { return sum@<K - 1>(a) * a + K; }\n\
      template <> __device__ inline $T sum@<0>($T a) { return a; }",
     "", "x[5] += sum@<$N>(x[0]);", ""),
    ("string literal",
     "__host__ __device__ inline const char *text@(int k) { return k ? \"first $N\" : `\"second\"|__func__|__PRETTY_FUNCTION__`; }",
     "", "s[0] = n[2] ? text@(n[0]) : \"own $N\";", "*s = text@(*n);"),
    ("file and line",
     "__host__ __device__ inline const char *file@() { return `__FILE__|__builtin_FILE()|__FILE_NAME__`; }\n\
      __host__ __device__ inline int line@(int at = __builtin_LINE()) { return at + __LINE__; }\n\
      template <class T> __device__ const char *caller@(T, const char *in = __builtin_FILE()) { return in; }",
     "", "s[1] = file@(); s[2] = `caller@(0)|__FILE__`; n[2] += line@();", "s[1] = file@();"),
    ("overloads before use",
     "struct Tag@ {};\n__device__ inline int pick@(Tag@, long) { return 1; }\n\
      __device__ inline int pick@(Tag@, int) { return 2; }\n\
      template <class T> __device__ int call@(T t) { return pick@(t, `0|0L`); }",
     "", "n[3] += call@(Tag@{});", ""),
    ("lambda",
     "template <class F> __device__ float apply@(F f, float a) { return f(f(a)); }\n\
      __device__ inline float step@(float a) { return apply@([](float b) { return b * b + $N; }, a); }",
     "", "x[6] += step@(x[0]) + apply@([=](float b) { return b * x[1]; }, x[2]);", ""),
    ("kernel template",
     "template <class T> __global__ void fill@(T *to) { *to = $N; }",
     "`|template __global__ void fill@(short *);`", "", "fill@<<<1, $N>>>(`x|n`);"),
    ("shared memory",
     "template <class T> __device__ T *staged@() { __shared__ T room[$N]; return room; }",
     "", "staged@<$T>()[n[0]] = x[0]; x[7] += staged@<$T>()[n[1]];", ""),
    ("conditions",
     "#if defined(NDEBUG) && __cplusplus >= 201703L\n#define LEVEL@(a) ((a) + $N)\n\
      #elif defined(__HIP_DEVICE_COMPILE__)\n#define LEVEL@(a) ((a) * $N)\n#else\n#define LEVEL@(a) (a)\n#endif\n\
      inline int level@(int a) {\n#ifdef NEVER_DEFINED\n  a++;\n#endif\n\n  return LEVEL@(a);\n}",
     "", "n[4] += LEVEL@(n[0]);", "n[1] = level@(n[0]);"),
    ("virtual function",
     "struct Base@ { __device__ virtual int get() const { return $N; } };\n\
      struct Derived@ : Base@ { __device__ int get() const override { return $N; } };",
     "", "{ Base@ a; Derived@ b; n[5] += (n[0] ? &a : (Base@ *)&b)->get(); }", ""),
];

/// State that a precompiled header might lose, or might give in another order.
#[rustfmt::skip]
const RISKY: &[Row] = &[
    ("counter",
     "enum { first@ = __COUNTER__, second@ = __COUNTER__ };",
     "", "n[6] += second@ * 100 + __COUNTER__;", ""),
    ("main file",
     "__device__ inline const char *base@() { return `__BASE_FILE__|\"ab\" + __INCLUDE_LEVEL__`; }",
     "", "s[3] = base@();", ""),
    ("kernel in the header",
     "`static |`__global__ void whole@($T *to) { *to = $N; }\ninline void start@() { whole@<<<1, 1>>>(nullptr); }",
     "", "", "`start@();|`"),
    ("kernel that the header launches",
     "template <class T> __global__ void fill@(T *to) { *to = $N; }\n\
      `inline|static inline|template <class = void>` void start@() { fill@<$T><<<1, 1>>>(nullptr); }",
     "", "", "`start@();|`"),
    ("definitions that are always emitted",
     "__device__ $T outer@($T a) { return a + $N; }\n`__attribute__((used)) static|` __device__ $T kept@ = $N;\n\
      int host@() { return $N; }\n`static|inline|` int started@ = host@();",
     "", "x[8] += outer@(kept@);", "n[2] += started@;"),
    ("static local",
     "`inline|static inline|template <class = void>` __device__ int next@() { static int count = $N; return count++; }",
     "", "n[7] += next@();", ""),
    ("static member",
     "template <class T> __device__ T each@ = $N;\n\
      template <class T> struct Count@ { static int made; };\ntemplate <class T> int Count@<T>::made = $N;\n\
      inline void set@($T a) { (void)hipMemcpyToSymbol(HIP_SYMBOL(each@<$T>), &a, sizeof a); Count@<$T>::made++; }",
     "", "x[9] += each@<$T>;", "`set@(1);|`"),
    ("function defined after use",
     "static __device__ $T later@($T);\n__device__ inline $T sooner@($T a) { return later@(a) + $N; }",
     "static __device__ $T later@($T a) { return a * $N; }", "x[10] += sooner@(x[0]);", ""),
    ("warning in the header",
     "`#warning mind this|static int unused@() { return 1; }|inline int narrow@() { int never; return 1; }`",
     "", "", ""),
    ("assembly and sections",
     "`asm(\".globl mark@; .set mark@, $N\");|__attribute__((used, section(\".notes@\"))) static const int note@ = $N;`",
     "", "", ""),
];

/// What a precompiled header is known to lose, and hipkiln guards against.
#[rustfmt::skip]
const LOST: &[Row] = &[
    ("lambda outside a function",
     "`constexpr auto twice@ = [](float a) { return 2 * a; };\
      |namespace inner@ { constexpr auto f = [](float a) { return 2 * a; }; }\nusing namespace inner@;\n#define twice@ inner@::f\
      |struct Holder@ { static constexpr auto f = [](float a) { return 2 * a; }; };\n#define twice@ Holder@::f\
      |__host__ __device__ inline float twice@(float a, float b = [](float c) { return 2 * c; }(1)) { return a * b; }`",
     "constexpr auto square@ = [](float a) { return a * a; };\n\
      template <class F> __global__ void with@(float *x, F f) { *x = f(*x); }",
     "x[14] = twice@(x[14]); x[15] = square@(x[15]);", "with@<<<1, 1>>>(x, square@);"),
    ("initialisers",
     "extern int radius@;\n`inline|static|static const` int width@ = 2 * radius@ + $N;\n\
      `inline|static|template <class = void>` int cells@ = width@ * width@;",
     "int radius@ = $N;", "", "n[4] += `width@|sizeof(int) * width@`;"),
    ("initialisers that are used backwards",
     "extern int radius@;\ninline int width@ = 2 * radius@ + $N;\ninline int cells@ = width@ * width@;",
     "", "", "n[4] += cells@;"),
    ("section",
     "`static|inline` __device__ int calls@ __attribute__((section(\".data.own@\"))) = $N;",
     "`|__attribute__((section(\".data.own@\"))) extern __device__ const int clash@ = 2;`", "n[14] = ++calls@;", ""),
    ("function that becomes consteval",
     "#ifdef __cpp_consteval\nconsteval\n#else\nconstexpr\n#endif\nint checked@(int k) { return k; }\n\
      template <class T> constexpr int tile@(T k) { return checked@(k) * 2; }\nconstexpr int usual@ = tile@($N);",
     "", "", "n[5] += tile@(16);"),
    ("unnamed type",
     "enum { ONE@ };\n`|__device__ inline int take@(decltype(ONE@)) { return 1; }|static struct { int a; } lone@;`",
     "enum { ADD@, TAKE@ };\ntemplate <class M> __global__ void mode@(M m, int *n) { *n += m; }",
     "", "mode@<<<1, 1>>>(TAKE@, n);"),
    ("type tag",
     "static const int tag@ __attribute__((type_tag_for_datatype(own, int))) = @;\n\
      void send@(void *, int) __attribute__((pointer_with_type_tag(own, 1, 2)));",
     "#pragma clang diagnostic error \"-Wtype-safety\"", "", "send@(`x|n`, @);"),
    ("annotated macro",
     "#define OLD@ $N\n#pragma clang `deprecated|final|restrict_expansion`(OLD@)",
     "#pragma clang diagnostic error \"-Wdeprecated-pragma\"", "n[15] += OLD@;", ""),
    ("what only debug information shows",
     "namespace names@ { extern int steps; struct Kept { int a; }; }\n`using namespace names@;|using names@::Kept;`\n\
      template <class T> struct Whole@ { T a; };\n`|template struct Whole@<$T>;`",
     "", "", ""),
    ("abstract class",
     "struct Shape@ { __device__ virtual int area() = 0; __device__ virtual void copy() = delete; };\n\
      struct Square@ : Shape@ { __device__ int area() override { return $N; } };",
     "", "{ Square@ a; s[4] = (const char *)&a; n[16] += ((Shape@ *)s[n[0]])->area(); }", ""),
];

/// What it loses with no guard. The manual gives these as the limits of naming a header.
#[rustfmt::skip]
const LIMITS_OF_NAMING: &[Row] = &[
    ("error on the device only",
     "inline int on_host@() { return $N; }\n__host__ __device__ inline int either@() { return on_host@(); }\n\
      `|__device__ inline int asks@() { return either@(); }|__global__ void uses@(int *n) { *n = either@(); }`",
     "", "`|n[8] += either@();`", "n[3] += either@();"),
    ("error on the host only",
     "__device__ int lane@();\n__host__ __device__ inline int slot@() { return $N + lane@(); }",
     "", "", "`|n[3] += slot@();`"),
    ("constraint that has been checked",
     "struct Mass@ { float a; };\n#ifdef __cpp_concepts\n\
      template <class T> concept Heavy@ = requires(T t) { weight@(t); };\n\
      template <class T> __device__ float weigh@(T t) { if constexpr (Heavy@<T>) return weight@(t); else return 1; }\n\
      constexpr bool heavy@ = Heavy@<Mass@>;\n#else\n#define weigh@ weight@\n#endif",
     "__device__ float weight@(Mass@ m) { return m.a; }", "x[16] += weigh@(Mass@{x[0]});", ""),
];

/// Declarations that a template of the header can only see if it is instantiated late.
#[rustfmt::skip]
const LATE: &[Row] = &[
    ("overload after use",
     "struct Tag@ {};\ntemplate <class T> __device__ int pick@(T, long) { return 1; }\n\
      template <class T> __device__ int call@(T t) { return pick@(t, 0); }\n\
      __device__ inline int use@() { return call@(Tag@{}); }",
     "`|static |inline `__device__ int pick@(Tag@, int) { return 2; }", "n[9] += use@();", ""),
    ("operator after use",
     "struct Pair@ { int a; __device__ operator int() const { return a; } };\n\
      template <class T> struct Sum@ { __device__ static int of(T t) { return t + t; } };\n\
      __device__ inline int use@(int a) { return Sum@<Pair@>::of({a}); }",
     "__device__ int operator+(Pair@ l, Pair@ r) { return l.a * r.a; }", "n[9] += use@(n[0]);", ""),
];

const VARIABLES: &[&str] = &[
    "static __constant__ $T v@`| = $N`;",
    "static __device__ $T v@`| = $N`;",
    "inline `__device__|__constant__` $T v@`| = $N`;",
    "`|static `const `__constant__|__device__` $T v@ = $N;",
    "namespace { `__device__|__constant__` $T v@`| = $N`; }",
    "`__device__|__constant__` $T v@`| = $N`;",
];

/// Where the host uses a device variable: the text for `header`, `below` and `host`.
#[rustfmt::skip]
const SETTERS: &[(&str, &str, &str, &str)] = &[
    ("no setter", "", "", ""),
    ("setter", "`static inline|inline|` void set@($T a) { SET; }", "", "`set@(2);|`"),
    ("setter in a template", "template <class T> void set@(T a) { SET; }", "", "`set@(($T)2);|`"),
    ("setter in a template that the header uses",
     "template <class T> void set@(T a) { SET; }\ninline void reset@() { set@(($T)0); }", "", "`reset@();|`"),
    ("setter in a class template",
     "template <class T> struct Set@ { static void to(T a) { SET; } };", "", "Set@<$T>::to(2);"),
    ("setter in the source", "", "void set@($T a) { SET; }", ""),
    ("address on the host", "`inline const void *at@() { return &v@; }|static const void *at@ = &v@;`", "", ""),
];

/// Calls into HIP's own headers, for the cases that have them.
#[rustfmt::skip]
const LIBRARY: Row = (
    "library calls",
    "template <class T> __device__ T wave@(T a) { return sinf(a) + __shfl_down(a, $N) + rsqrtf(a); }\n\
     __device__ inline float2 mix@(float2 a) { return a * a + make_float2(wave@(a.x), expf(a.y)); }",
    "",
    "atomicAdd(x + threadIdx.x, mix@(make_float2(x[0], x[1])).x); __syncthreads(); `|printf(\"%d\", *n);` \
     `|x[1] += copysign(*n, x[2]);|x[1] += std::max(x[2], x[3]);`",
    "(void)hipDeviceSynchronize();",
);

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn of_row((name, header, below, device, host): Row) -> Fragment {
    Fragment {
        name: name.into(),
        header: header.into(),
        below: below.into(),
        device: device.into(),
        host: host.into(),
        ..Fragment::default()
    }
}

pub fn ordinary(rng: &mut Rng) -> Fragment {
    of_row(pick(rng, ORDINARY))
}

pub fn risky(rng: &mut Rng) -> Fragment {
    of_row(pick(rng, RISKY))
}

pub fn lost(rng: &mut Rng) -> Fragment {
    of_row(pick(rng, LOST))
}

pub fn limit_of_naming(rng: &mut Rng) -> Fragment {
    of_row(pick(rng, LIMITS_OF_NAMING))
}

pub fn late_overload(rng: &mut Rng) -> Fragment {
    of_row(pick(rng, LATE))
}

pub fn library_calls() -> Fragment {
    of_row(LIBRARY)
}

/// A switch that a source sets for the header, which the header may take away again.
pub fn switch(rng: &mut Rng) -> Fragment {
    let then = pick(
        rng,
        &[
            "",
            "",
            "#undef SWITCH@",
            "#undef SWITCH@\n#define SWITCH@ 9",
        ],
    );
    Fragment {
        name: format!("a source's switch, and then `{then}`"),
        header: format!(
            "#ifdef SWITCH@\nenum {{ w@ = SWITCH@ + 1 }};\n#else\nenum {{ w@ }};\n#endif\n{then}"
        ),
        above: format!("#define SWITCH@ {}", pick(rng, &["", "3", "`3|4`"])),
        device: "n[12] += w@;\n#ifdef SWITCH@\nn[13] += SWITCH@ + 1;\n#endif".into(),
        ..Fragment::default()
    }
}

pub fn device_variable(rng: &mut Rng) -> Fragment {
    let (setter, header, below, host) = pick(rng, SETTERS);
    let set = "(void)hipMemcpyToSymbol(HIP_SYMBOL(v@), &a, sizeof a)";
    Fragment {
        name: format!("device variable with {setter}"),
        header: format!("{}\n{}", pick(rng, VARIABLES), header.replace("SET", set)),
        below: below.replace("SET", set),
        device: "x[11] += v@;".into(),
        host: host.into(),
        ..Fragment::default()
    }
}

impl Fragment {
    /// Makes the choices that the header and all sources must agree on.
    pub fn bind(mut self, rng: &mut Rng, number: usize) -> Fragment {
        let kind = pick(rng, &["float", "double", "int", "unsigned"]);
        let Fragment {
            name: _,
            header,
            above,
            below,
            device,
            host,
            end,
        } = &mut self;
        for text in [header, above, below, device, host, end] {
            *text = text.replace('@', &number.to_string()).replace("$T", kind);
        }
        self
    }
}

/// Makes the remaining choices, which may differ from one source to the next.
pub fn expand(rng: &mut Rng, text: &str) -> String {
    let mut chosen = String::new();
    for (index, part) in text.split('`').enumerate() {
        if index % 2 == 0 {
            chosen += part;
        } else {
            chosen += pick(rng, &part.split('|').collect::<Vec<_>>());
        }
    }
    while chosen.contains("$N") {
        chosen = chosen.replacen("$N", &rng.u8(1..10).to_string(), 1);
    }
    chosen
}
