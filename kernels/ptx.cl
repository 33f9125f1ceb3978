{# NVIDIA's instructions, each behind one name. Lines that start with //@ are revealed after compiling: see programs.py. #}
INLINE float2 unpack_f16(uint pair) {
    float low, high;
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }" : "=f"(low), "=f"(high) : "r"(pair));
    return (float2)(low, high);
}
INLINE float2 unpack_bf16(uint pair) { return (float2)(as_float(pair << 16), as_float(pair & 0xffff0000u)); }
{% for type in ("f16", "bf16") %}
INLINE uint pack_{{ type }}(float low, float high) {
    uint pair;
    asm("cvt.rn.{{ type }}x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
    return pair;
}
INLINE uint pack_relu_{{ type }}(float low, float high) {
    uint pair;
    asm("cvt.rn.relu.{{ type }}x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
    return pair;
}
INLINE uint times_pair_{{ type }}(uint a, uint b) { asm("fma.rn.{{ type }}x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0x80008000u)); return a; }
INLINE uint smaller_pair_{{ type }}(uint a, uint b) { asm("min.NaN.{{ type }}x2 %0, %0, %1;" : "+r"(a) : "r"(b)); return a; }
INLINE uint larger_pair_{{ type }}(uint a, uint b) { asm("max.NaN.{{ type }}x2 %0, %0, %1;" : "+r"(a) : "r"(b)); return a; }
{% endfor %}

// A float is the sum of two TF32 numbers, to 22 bits. Tensor cores ignore the 13 low bits of each.
INLINE uint tf32_leading(uint bits) { return (bits + 0x1000u) & 0xffffe000u; }
INLINE uint tf32_remainder(uint bits) { return as_uint(as_float(bits) - as_float(tf32_leading(bits))); }

INLINE float quick_exp(float x) { asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * M_LOG2E_F)); return x; }
INLINE float quick_tanh(float x) { asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x; }
INLINE float quick_inverse(float x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE float quick_larger(float x, float y) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y)); return x; }
INLINE float quick_smaller(float x, float y) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y)); return x; }

INLINE float warp_exchange(float x, int reach) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(reach));
    return x;
}

INLINE uint warp_take(uint x, uint lane) { asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(x) : "r"(lane)); return x; }
// For a value that all lanes share: this tells the assembler so.
INLINE uint warp_uniform(uint x) { return warp_take(x, 0); }

// Adds a product of 16 rows by 8 columns, spread over a warp, to `sums`.
{% for type, depth in (("f16", 16), ("bf16", 16), ("tf32", 8)) %}
INLINE void mma_{{ type }}(float *sums, uint4 a, uint2 b) {
    asm("mma.sync.aligned.m16n8k{{ depth }}.row.col.f32.{{ type }}.{{ type }}.f32 { %0, %1, %2, %3 }, { %4, %5, %6, %7 }, { %8, %9 }, { %0, %1, %2, %3 };"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}
{% endfor %}
// Its left operand: half of the 16 bytes that a lane holds of each of its two rows.
INLINE uint4 left_operand(uint4 upper, uint4 lower, int half_number) {
    return half_number ? (uint4)(upper.z, lower.z, upper.w, lower.w) : (uint4)(upper.x, lower.x, upper.y, lower.y);
}
// The same product, half as deep.
{% for type in ("f16", "bf16") %}
INLINE void short_mma_{{ type }}(float *sums, uint2 a, uint b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.{{ type }}.{{ type }}.f32 { %0, %1, %2, %3 }, { %4, %5 }, { %6 }, { %0, %1, %2, %3 };"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a.x), "r"(a.y), "r"(b));
}
{% endfor %}

// To save registers, the assembler puts each load just before its use, and so waits for each in turn. It cannot move
// them across a fence.
INLINE void loads_first(void) { asm volatile("fence.acq_rel.cta;" ::: "memory"); }
// The compiler must take a pinned value as changed there, so it cannot move work on it out of a loop, or past the start
// or the end of the warp-group products that use it.
#define PIN_FLOAT(x) asm volatile("" : "+f"(x) :: "memory")
#define PIN_ADDRESS(x) asm volatile("" : "+l"(x) :: "memory")
#define PIN_WORD(x) asm volatile("" : "+r"(x) :: "memory")
INLINE void prefetch_line(global const void *address) { asm volatile("prefetch.global.L2 [%0];" :: "l"(address)); }

{% if "resident" in target.features %}
// The compiler would work out every body's addresses before the resident kernel's loop, and spill them.
INLINE uint fresh_local_id(void) {
    uint id;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(id));
    return id % {{ target.group }};
}
#undef get_local_id
#define get_local_id(axis) fresh_local_id()
{% endif %}

// The assembler turns an atomic addition into code for many lanes, which waits for the result at once. Not so `inc`.
INLINE uint draw(volatile global uint *counter) {
    uint count;
    asm volatile("atom.global.inc.u32 %0, [%1], 0x7fffffff;" : "=r"(count) : "l"(counter) : "memory");
    return count;
}
INLINE void give_up(void) { asm volatile("trap;"); }
// A counter through which work-groups publish what they wrote.
INLINE void publish(volatile global uint *counter) { asm volatile("red.release.gpu.global.inc.u32 [%0], 0x7fffffff;" :: "l"(counter) : "memory"); }
INLINE uint published(volatile global uint *counter) {
    uint count;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
    return count;
}

// The instructions below take addresses in local memory as numbers.
INLINE uint local_address(local const void *pointer) { return (uint)(size_t)pointer; }

INLINE uint4 load_piece(uint address) {
    uint a, b, c, d;
    asm volatile("ld.shared.v4.u32 { %0, %1, %2, %3 }, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(address) : "memory");
    return (uint4)(a, b, c, d);
}

// Four matrices of 8 × 8 16-bit values. Each lane says where one row is, and gets a word of each matrix or its transpose.
{% for name, way in (("load_matrices", ""), ("load_turned_matrices", ".trans")) %}
INLINE uint4 {{ name }}(uint row) {
    uint a, b, c, d;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4{{ way }}.shared.b16 { %0, %1, %2, %3 }, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(row) : "memory");
    return (uint4)(a, b, c, d);
}
{% endfor %}

// Copies of 16 bytes that pass by the registers. With a `size` of 0 they write zeros.
INLINE void copy_async(uint wanted, uint to, global const void *from, uint size) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0; @wanted cp.async.cg.shared.global [%0], [%1], 16, %2; }"
        :: "r"(to), "l"(from), "r"(size), "r"(wanted) : "memory");
}
INLINE void close_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define AWAIT_COPIES(left) asm volatile("cp.async.wait_group " #left ";" ::: "memory")
{% if "wgmma" in target.features %}

// The copy engine, and the signals in local memory that flip when a copy has arrived.
INLINE void new_signal(uint signal) { asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(signal) : "memory"); }
INLINE void copy_bulk(uint to, global const void *from, uint size, uint signal) {
    asm volatile("//@ mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
        "//@ cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :: "r"(to), "l"(from), "r"(size), "r"(signal) : "memory");
}
INLINE void await_signal(uint signal, uint flips) {
    asm volatile("//@ { .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
        :: "r"(signal), "r"(flips) : "memory");
}
// Returns a counter in local memory, and adds 1 to it; after `last`, it starts at 0 again.
INLINE uint count_round(uint counter, uint last) {
    asm volatile("atom.shared.inc.u32 %0, [%1], %0;" : "+r"(last) : "r"(counter) : "memory");
    return last;
}

// A barrier with a number, for two warp groups: one passes it, and the other waits for that.
INLINE void pass_turn(uint number) { asm volatile("bar.arrive %0, 256;" :: "r"(number) : "memory"); }
INLINE void await_turn(uint number) { asm volatile("bar.sync %0, 256;" :: "r"(number) : "memory"); }

// An operand of a warp-group product that lies in blocks of 8 rows by 16 bytes, with these distances between blocks.
INLINE uint2 describe_blocks(uint address, uint deeper, uint lower) { return (uint2)((address & 0x3ffff) >> 4 | deeper << 12, lower >> 4); }
// One whose rows are 128 bytes long, with their eight pieces swizzled by the row's number.
INLINE uint2 describe_swizzled(uint address) { return describe_blocks(address, 16, 1024) | (uint2)(0, 1 << 30); }
// As the instruction takes it, some bytes further on.
INLINE ulong operand_at(uint2 described, uint bytes) { return as_ulong((uint2)(described.x + bytes / 16, described.y)); }

// Ordinary writes to local memory must be shown to the copy engine and to warp-group products.
INLINE void show_writes(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
INLINE void open_products(void) { asm volatile("//@ wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void close_products(void) { asm volatile("//@ wgmma.commit_group.sync.aligned;" ::: "memory"); }
#define AWAIT_PRODUCTS(left) asm volatile("//@ wgmma.wait_group.sync.aligned " #left ";" ::: "memory")
{% endif %}
