{% if "clang" in target.features %}
#define INLINE static inline __attribute__((always_inline))
// Bodies stay apart so that each is compiled once, however often it is called. LLVM splits vectors that are wider than
// the stated bits, and PoCL inlines a function that states more than a register has.
#define BODY static __attribute__((noinline, min_vector_width({{ 32 * target.vector_width }})))
// PoCL 7 drops `noinline`. But LLVM never inlines a function whose stack grows by an amount that it does not know.
#define STAY_APART size_t none = 0; __asm__("" : "+r"(none)); __asm__ volatile("" : : "r"(__builtin_alloca(none)))
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#define PREFETCH_NEAR(address) __builtin_prefetch((const void *)(size_t)(address), 0, 3)
#define LOWEST_BIT __builtin_ctzl
// Keeps an address in one register, where the compiler would fold its parts into each load.
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))
// The driver's min, max, vloadn and vstoren are calls that it does not always inline.
#undef min
#undef max
INLINE int min(int a, int b) { return a < b ? a : b; }
INLINE int max(int a, int b) { return a > b ? a : b; }
#define LOOSE(space, type, pointer) (((space struct __attribute__((packed, may_alias)) { type value; } *)(pointer))->value)
#define READ_LOOSE(space, scalar, width, pointer) LOOSE(space, scalar##width, pointer)
#define WRITE_LOOSE(space, scalar, width, pointer, bits) (LOOSE(space, scalar##width, pointer) = (bits))
{% else %}
#define INLINE static inline{{ ' __attribute__((always_inline))' if "ptx" in target.features }}
#define BODY INLINE
#define STAY_APART
#define PREFETCH(address)
#define PREFETCH_NEAR(address)
#define LOWEST_BIT(bits) popcount(~(bits) & ((bits) - 1))
#define OPAQUE(pointer)
#define READ_LOOSE(space, scalar, width, pointer) vload##width(0, pointer)
#define WRITE_LOOSE(space, scalar, width, pointer, bits) vstore##width(bits, 0, pointer)
{% endif %}
{% if target.is_cpu %}
// The caller's own arrays are used in place, and they need not be aligned.
#define READ_ALIGNED READ_LOOSE
#define WRITE_ALIGNED WRITE_LOOSE
{% else %}
// As whole words: compilers split a vector of 16-bit values into one access for each.
typedef uint words_ushort2;
typedef uint2 words_ushort4;
typedef uint4 words_ushort8;
typedef ushort words_uchar2;
typedef uint words_uchar4;
typedef uint2 words_uchar8;
typedef float2 words_float2;
typedef float4 words_float4;
typedef float8 words_float8;
#define READ_ALIGNED(space, scalar, width, pointer) as_##scalar##width(*(space words_##scalar##width *)(pointer))
#define WRITE_ALIGNED(space, scalar, width, pointer, bits) \
    (*(space words_##scalar##width *)(pointer) = WORDS_##scalar##width(bits))
#define WORDS_ushort2 as_uint
#define WORDS_ushort4 as_uint2
#define WORDS_ushort8 as_uint4
#define WORDS_float2
#define WORDS_float4
#define WORDS_float8
{% endif %}
{% if "ptx" in target.features %}
{% include "ptx.cl" %}
{% endif %}
