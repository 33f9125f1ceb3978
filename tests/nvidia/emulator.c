// One work-group of an NVIDIA GPU on one CPU thread: a fibre for each work-item, and the functions of kernels/ptx.cl.
//
// Everything happens as late as it may. A copy poisons its destination at once and fills it when it is awaited, a
// warp-group product reads its operands when it is awaited, and a warp runs alone until it has to wait. So a missing
// wait or barrier gives a wrong result.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

typedef uint32_t uint;
typedef uint uint2 __attribute__((ext_vector_type(2)));
typedef uint uint4 __attribute__((ext_vector_type(4)));
typedef float float2 __attribute__((ext_vector_type(2)));
enum { F16, BF16, TF32 };
enum { MOST_THREADS = 512, STACK = 1 << 17, QUEUE = 256, LOCAL_BYTES = 1 << 18, PATIENCE = 1 << 20 };

typedef struct { uint to, size, group; const void *from; } Copy;
typedef struct { float *sums; int columns, type, adds; uint group; uint64_t a, b; float rows[2][16]; } Product;
typedef struct {
    jmp_buf place;
    int done;
    uint exchanges, first_copy, end_copy, copy_group, first_product, end_product, product_group;
    Copy copies[QUEUE];
    Product products[QUEUE];
    char stack[STACK];
} Fibre;
typedef struct { uint arrived, round; } Meeting;
typedef struct { Meeting meeting; uint4 words[2][32]; float a[2][16][16], b[2][8][16]; } Warp;

static unsigned char local_memory[LOCAL_BYTES] __attribute__((aligned(1024)));
static Fibre fibres[MOST_THREADS];
static Warp warps[MOST_THREADS / 32];
static Meeting everyone, turns[16];
static struct { uint flips; Copy pending; } signals[LOCAL_BYTES / 8];
static jmp_buf host;
static uint id, threads, running, group_id, groups, local_bytes, idle;
static void (*kernel)(const uint64_t *);
static const uint64_t *arguments;
static const char *fault;

static void require(int holds, const char *otherwise) {
    if (!holds) fault = otherwise, _longjmp(host, 1);
}

// ---- Taking turns

static void pass_to(uint next) {
    require(++idle < PATIENCE, "deadlock");
    if (!_setjmp(fibres[id].place)) _longjmp(fibres[id = next].place, 1);
}
static void pass_on(void) { pass_to((id + 1) % threads); }
static void pass_in_warp(void) { pass_to(id / 32 * 32 + (id + 1) % 32); }

static void meet(Meeting *meeting, uint count, void (*pass)(void)) {
    const uint round = meeting->round;
    if (++meeting->arrived == count) *meeting = (Meeting){0, round + 1}, idle = 0;
    while (meeting->round == round) pass();
}

static void live(void) {
    if (!_setjmp(fibres[id].place)) _longjmp(host, 1);
    for (;;) {
        kernel(arguments);
        fibres[id].done = 1, idle = 0;
        if (!--running) {
            if (!_setjmp(fibres[id].place)) _longjmp(host, 1);
        }
        while (fibres[id].done) pass_on();
    }
}

// Returns what went wrong, or null.
const char *launch(void (*function)(const uint64_t *), const uint64_t *values, uint count, uint size, uint bytes) {
    kernel = function, arguments = values, groups = count, threads = size, local_bytes = bytes, fault = 0;
    for (id = 0; id < threads; id++) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = fibres[id].stack, .ss_size = STACK};
        makecontext(&context, live, 0);
        if (!_setjmp(host)) setcontext(&context);
    }
    for (group_id = 0; group_id < groups && !fault; group_id++) {
        memset(local_memory, 0xff, local_bytes + 4096);
        for (uint i = 0; i < threads; i++) memset(&fibres[i].done, 0, (char *)fibres->copies - (char *)&fibres->done);
        for (uint i = 0; i < MOST_THREADS / 32; i++) warps[i].meeting.arrived = 0;
        everyone.arrived = 0, running = threads, id = group_id % 2 ? threads - 1 : 0;
        if (!_setjmp(host)) _longjmp(fibres[id].place, 1);
        for (uint i = 0; i < 16; i++)
            if (turns[i].arrived) turns[i].arrived = 0, fault = "a turn that nobody took";
        for (uint i = local_bytes; i < local_bytes + 4096; i++)
            if (local_memory[i] != 0xff) fault = "a write past the local memory";
    }
    return fault;
}

uint fresh_local_id(void) { return id; }
uint current_group(void) { return group_id; }
uint group_count(void) { return groups; }
void *local_start(void) { return local_memory; }
void meet_all(void) { meet(&everyone, threads, pass_on); }

void pass_turn(uint number) {
    if (++turns[number].arrived == 256) turns[number] = (Meeting){0, turns[number].round + 1}, idle = 0;
}
void await_turn(uint number) { meet(turns + number, 256, pass_on); }

static unsigned char *at(uint address, uint size) {
    require(address % (size < 16 ? size : 16) == 0, "a misaligned address in local memory");
    require(address <= local_bytes && address + size <= local_bytes, "an address past the local memory");
    return local_memory + address;
}

// ---- Every load and store of a kernel comes here first: a stray one can stop a GPU even if its value is not used.

typedef struct { uint64_t start, size; } Extent;
static const Extent *storages;
static uint storage_count;

void allow(const Extent *extents, uint count) { storages = extents, storage_count = count; }

static int holds(Extent extent, const void *address, uint size) {
    return (uint64_t)address >= extent.start && (uint64_t)address + size <= extent.start + extent.size;
}

static void touch(const void *address, uint size) {
    if (holds((Extent){(uint64_t)fibres[id].stack, STACK}, address, size)) return;
    if (holds((Extent){(uint64_t)local_memory, local_bytes}, address, size)) return;
    for (uint i = 0; i < storage_count; i++)
        if (holds(storages[i], address, size)) return;
    if (address >= (void *)arguments && address < (void *)(arguments + storage_count + 3)) return;
    Dl_info found, own;  // what is left is the kernel's own constants
    require(dladdr(address, &found) && dladdr(kernel, &own) && found.dli_fbase == own.dli_fbase, "an access outside its tensors");
}
#define WATCH(size) \
    void __sanitizer_cov_load##size(const void *address) { touch(address, size); } \
    void __sanitizer_cov_store##size(const void *address) { touch(address, size); }
WATCH(1) WATCH(2) WATCH(4) WATCH(8) WATCH(16)

// ---- Numbers

static float as_float(uint bits) { float x; return memcpy(&x, &bits, 4), x; }
static uint as_uint(float x) { uint bits; return memcpy(&bits, &x, 4), bits; }

static float widen(int type, uint16_t bits) {
    _Float16 half;
    return type == BF16 ? as_float((uint)bits << 16) : (memcpy(&half, &bits, 2), half);
}

static uint narrow(int type, float x) {
    const _Float16 half = x;
    uint16_t bits;
    if (type == F16) return memcpy(&bits, &half, 2), bits;
    return x != x ? 0x7fff : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}

float quick_exp(float x) { return expf(x); }
float quick_tanh(float x) { return tanhf(x); }
float quick_inverse(float x) { return 1 / x; }
float quick_larger(float x, float y) { return x != x || x > y ? x : y; }
float quick_smaller(float x, float y) { return x != x || x < y ? x : y; }
float2 unpack_f16(uint pair) { return (float2){widen(F16, pair), widen(F16, pair >> 16)}; }

static float times(float x, float y) { return x * y; }
#define PAIRS(name, type) \
    uint pack_##name(float low, float high) { return narrow(type, low) | narrow(type, high) << 16; } \
    uint pack_relu_##name(float low, float high) { return pack_##name(quick_larger(low, 0), quick_larger(high, 0)); } \
    static uint both_##name(float (*pick)(float, float), uint a, uint b) { \
        return pack_##name(pick(widen(type, a), widen(type, b)), pick(widen(type, a >> 16), widen(type, b >> 16))); \
    } \
    uint times_pair_##name(uint a, uint b) { return both_##name(times, a, b); } \
    uint smaller_pair_##name(uint a, uint b) { return both_##name(quick_smaller, a, b); } \
    uint larger_pair_##name(uint a, uint b) { return both_##name(quick_larger, a, b); }
PAIRS(f16, F16)
PAIRS(bf16, BF16)

// ---- What a warp does together. It uses two sets of slots in turn, so that one meeting is enough.

static Warp *warp(void) { return warps + id / 32; }
static uint next_slots(void) { return fibres[id].exchanges++ % 2; }
static void meet_warp(void) { meet(&warp()->meeting, 32, pass_in_warp); }

uint warp_take(uint x, uint lane) {
    uint4 *words = warp()->words[next_slots()];
    words[id % 32].x = x;
    meet_warp();
    return words[lane].x;
}
float warp_exchange(float x, int reach) { return as_float(warp_take(as_uint(x), id % 32 ^ reach)); }

uint4 load_piece(uint address) { return *(uint4 *)at(address, 16); }

uint4 load_matrices(uint row) {
    uint4 *words = warp()->words[next_slots()];
    memcpy(words + id % 32, at(row, 16), 16);
    meet_warp();
    const uint4 *mine = words + id % 32 / 4;
    return (uint4){mine[0][id % 4], mine[8][id % 4], mine[16][id % 4], mine[24][id % 4]};
}

uint4 load_turned_matrices(uint row) {
    uint16_t (*values)[8] = (void *)warp()->words[next_slots()];
    memcpy(values + id % 32, at(row, 16), 16);
    meet_warp();
    uint4 words;
    for (int i = 0; i < 4; i++) words[i] = values[8 * i + id % 4 * 2][id % 32 / 4] | (uint)values[8 * i + id % 4 * 2 + 1][id % 32 / 4] << 16;
    return words;
}

// An instruction is 8 words deep. TF32 values leave every second place 0.
static void put(float *row, int word, int type, uint bits) {
    row[2 * word] = type == TF32 ? as_float(bits & 0xffffe000) : widen(type, bits);
    row[2 * word + 1] = type == TF32 ? 0 : widen(type, bits >> 16);
}

static uint share(int type, uint4 a, uint2 b) {
    const uint slots = next_slots(), row = id % 32 / 4;
    for (int i = 0; i < 4; i++) put(warp()->a[slots][row + i % 2 * 8], id % 4 + i / 2 * 4, type, a[i]);
    for (int i = 0; i < 2; i++) put(warp()->b[slots][row], id % 4 + i * 4, type, b[i]);
    meet_warp();
    return slots;
}

static float dot(const float *a, const float *b) {
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += a[k] * b[k];
    return sum;
}

static void mma(int type, float *sums, uint4 a, uint2 b) {
    const uint slots = share(type, a, b);
    for (int i = 0; i < 4; i++) sums[i] += dot(warp()->a[slots][id % 32 / 4 + i / 2 * 8], warp()->b[slots][id % 4 * 2 + i % 2]);
}
void mma_f16(float *sums, uint4 a, uint2 b) { mma(F16, sums, a, b); }
void mma_bf16(float *sums, uint4 a, uint2 b) { mma(BF16, sums, a, b); }
void mma_tf32(float *sums, uint4 a, uint2 b) { mma(TF32, sums, a, b); }
void short_mma_f16(float *sums, uint2 a, uint b) { mma(F16, sums, (uint4){a.x, a.y}, (uint2){b}); }
void short_mma_bf16(float *sums, uint2 a, uint b) { mma(BF16, sums, (uint4){a.x, a.y}, (uint2){b}); }

// ---- Copies

void copy_async(uint wanted, uint to, const void *from, uint size) {
    Fibre *me = fibres + id;
    if (!wanted) return;
    require((uintptr_t)from % 16 == 0, "a misaligned copy");
    require(me->end_copy - me->first_copy < QUEUE, "too many copies at once");
    if (size) touch(from, size);
    memset(at(to, 16), 0xff, 16);
    me->copies[me->end_copy++ % QUEUE] = (Copy){to, size, me->copy_group, from};
}
void close_copies(void) { fibres[id].copy_group++; }
void await_copies(uint left) {
    Fibre *me = fibres + id;
    for (Copy *c; me->first_copy < me->end_copy && (c = me->copies + me->first_copy % QUEUE)->group + left < me->copy_group; me->first_copy++)
        memcpy(memset(at(c->to, 16), 0, 16), c->from, c->size);
}

void new_signal(uint signal) { memset(at(signal, 8), 0, 8), memset(signals + signal / 8, 0, sizeof *signals); }
void copy_bulk(uint to, const void *from, uint size, uint signal) {
    require(!*at(signal, 8) && !signals[signal / 8].pending.size, "a signal that is not ready for a copy");
    require(((uintptr_t)from | size) % 16 == 0, "a misaligned copy");
    touch(from, size);
    memset(at(to, size), 0xff, size);
    signals[signal / 8].pending = (Copy){to, size, 0, from}, idle = 0;
}
void await_signal(uint signal, uint flips) {
    require(!*at(signal, 8), "a wait for a signal that was not made");
    for (Copy *c = &signals[signal / 8].pending; signals[signal / 8].flips % 2 == flips;) {
        if (c->size) memcpy(at(c->to, c->size), c->from, c->size), c->size = 0, signals[signal / 8].flips++;
        else pass_on();
    }
    meet(&warp()->meeting, 32, pass_on);  // or the lanes of a warp could drift apart by whole steps
}
uint count_round(uint counter, uint last) {
    uint *count = (uint *)at(counter, 4), before = *count;
    *count = before >= last ? 0 : before + 1;
    return before;
}

// ---- The resident kernel's counters. Work-groups run one after another, so a tile that is not done never will be.

uint draw(uint *counter) { return (*counter)++; }
void publish(uint *counter) { ++*counter; }
uint published(uint *counter) { return *counter; }
void give_up(void) { require(0, "a wait for a tile that nobody computes"); }

// ---- Warp-group products

static void read_row(float *values, int type, uint64_t descriptor, uint row) {
    const uint start = (descriptor & 0x3fff) << 4, pieces = (descriptor >> 16 & 0x3fff) << 4, eights = (descriptor >> 32 & 0x3fff) << 4;
    for (int piece = 0; piece < 2; piece++) {
        uint address = start + row / 8 * eights + (descriptor >> 62 ? row % 8 * 128 + piece * 16 : row % 8 * 16 + piece * pieces);
        if (descriptor >> 62) address ^= address >> 3 & 0x70;
        for (int i = 0; i < 4; i++) put(values, 4 * piece + i, type, ((uint *)at(address, 16))[i]);
    }
}

// The left operand is in `registers`, or else described by `a`.
void start_product(float *sums, int columns, int type, const uint *registers, uint64_t a, uint64_t b, int adds) {
    Fibre *me = fibres + id;
    require(me->end_product - me->first_product < QUEUE, "too many products at once");
    Product *p = me->products + me->end_product++ % QUEUE;
    *p = (Product){sums, columns, type, adds, me->product_group, a, b};
    if (!registers) return;
    const uint slots = share(type, (uint4){registers[0], registers[1], registers[2], registers[3]}, (uint2){0});
    for (int i = 0; i < 2; i++) memcpy(p->rows[i], warp()->a[slots][id % 32 / 4 + 8 * i], sizeof p->rows[i]);
}
void close_products(void) { fibres[id].product_group++; }
void await_products(uint left) {
    Fibre *me = fibres + id;
    for (Product *p; me->first_product < me->end_product && (p = me->products + me->first_product % QUEUE)->group + left < me->product_group; me->first_product++) {
        for (int i = 0; i < 2 && p->a; i++) read_row(p->rows[i], p->type, p->a, id / 32 % 4 * 16 + id % 32 / 4 + 8 * i);
        for (int j = 0; j < p->columns / 4; j++) {
            float column[16], *sums = p->sums + j / 2 * 4 + j % 2;
            read_row(column, p->type, p->b, j / 2 * 8 + id % 4 * 2 + j % 2);
            for (int i = 0; i < 2; i++) sums[2 * i] = (p->adds ? sums[2 * i] : 0) + dot(p->rows[i], column);
        }
    }
    meet_warp();
}

// These only order or hurry things.
void loads_first(void) {}
void prefetch_line(const void *address) {}
void show_writes(void) {}
void open_products(void) {}
