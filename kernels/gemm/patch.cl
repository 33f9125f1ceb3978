{# Warp-group products under a window that keeps the image's size. The pixels that a tile's windows cover are neighbours
   in the tensor, and are copied into local memory once, `pieces` × 16 bytes of their channels at a time: a chunk. A step
   is one cell of the window in one chunk. A shortcut's chunks come last, and take one step each. #}
{% from "gemm/warp_groups.cl" import instruction, pin, set_operand, weight_ring %}
{% include "gemm/loader.cl" %}
{% include "gemm/results.cl" %}
{% set window, count, parts = product.window, 4 * slices, pieces // 2 %}
{% set height, across = product.size %}
{% set chunks = product.run // (8 * pieces) %}
{% set all_chunks = chunks + product.shortcut_depth // (8 * pieces) %}
{% set pitch = 16 * (pieces + 1) %}
{% set zeros, patches = ring.bytes, ring.bytes + 128 %}
{% set packed_step = "(step < %d ? step %% %d * %d + step / %d : step)" % (window.taps * chunks, window.taps, chunks, window.taps) %}
{{ instruction("$wgmma", slices, type, false) }}
{{ weight_ring(ring, parameters, arguments, threads, "(global const uchar *)weights + ((size_t)column * %d + %s) * %d" % (ring.steps, packed_step, ring.slot_bytes), ring.slot_bytes) }}
INLINE uint $patch(uint base, uint chunk) { return base + {{ patches }} + chunk % 2 * {{ pixels * pitch }}; }

{% macro copy(pixels, first, address) %}
        #pragma unroll
        for (uint i = 0; i < {{ -(-pixels * pieces // threads) }}; i++) {
            const uint item = i * {{ threads }} + get_local_id(0), pixel = item / {{ pieces }}, piece = item % {{ pieces }};
            const int r = min(max({{ first }} + (int)pixel, 0), {{ product.rows - 1 }}), c = (chunk * {{ pieces }} + piece) * 8;
            copy_async(pixel < {{ pixels }}, $patch(base, chunk) + pixel * {{ pitch }} + piece * 16, {{ address }}, 16);
        }
{%- endmacro %}
INLINE void $copy_patch({{ parameters }}, uint base, int group, int row, uint chunk) {
    if (chunk < {{ chunks }}) {
{{ copy(pixels, "row - %d" % (window.pad[0] * across + window.pad[1]), "source + " + matrix.index("group", "r", "c")) }}
{% if shortcut %}
    } else if (chunk < {{ all_chunks }}) {
{{ copy(tile[0], "row", "shortcut + " + shortcut.index("r", "c - %d" % product.run)) }}
{% endif %}
    }
    close_copies();
}

// Each instruction has registers of its own for its rows, which are loaded again while the others run.
INLINE void $step({{ parameters }}, float *sums, uint (*a)[4], const uint *rows, uint base, int column, uint step) {
    const uint2 b = $await_weights(base, step, {{ pieces }});
    #pragma unroll
    for (int part = 0; part < {{ parts }}; part++) {
        AWAIT_PRODUCTS({{ parts - 1 }});
        #pragma unroll
        for (int block = 0; block < {{ blocks }}; block++) {
            const uint4 words = load_matrices(rows[block] + 32 * part);
            {{ set_operand("a[part * %d + block]" % blocks, "words") }}
        }
        open_products();
        #pragma unroll
        for (int block = 0; block < {{ blocks }}; block++) $wgmma(sums + block * {{ count }}, a[part * {{ blocks }} + block], operand_at(b, 256 * part), 1);
        close_products();
    }
    $release({{ arguments }}, base, column, step - 1);
}

{{ body }} {
    const uint id = get_local_id(0), lane = id % 32, base = local_address(scratch);
    const int group = (uint)column / {{ panels }}, panel = (uint)column % {{ panels }};
    const int m = row + id / 32 * {{ 16 * blocks }} + lane / 4, n = panel * {{ 8 * slices }} + lane % 4 * {{ 2 * bundle }};
    $open_ring({{ arguments }}, scratch, column, {{ ring.slots }});
    $copy_patch({{ arguments }}, base, group, row, 0);
    if (id < 8) ((local uint4 *)(scratch + {{ zeros }}))[id] = (uint4)(0);

    // The row whose address this lane gives in each block, and a bit for each cell of its window that is on the image.
    const uint own = id / 32 * {{ 16 * blocks }} + lane % 16, corner = own * {{ pitch }} + lane / 16 * 16;
    uint inside[{{ blocks }}];
    #pragma unroll
    for (int block = 0; block < {{ blocks }}; block++) {
        const $Row place = $locate(min(row + (int)own + 16 * block, row_end - 1));
        int unused;
        inside[block] = 0;
        #pragma unroll
        for (int tap = 0; tap < {{ window.taps }}; tap++) inside[block] |= (uint)$find(group, place, tap, 0, &unused) << tap;
    }
    $prefetch_operands({{ arguments }}, group, m, n, row_end);
    float sums[{{ blocks * count }}];
    #pragma unroll
    for (int i = 0; i < {{ blocks * count }}; i++) sums[i] = 0.0f;
{{ pin("sums", blocks * count) }}

    uint a[{{ parts * blocks }}][4], rows[{{ blocks }}];
{% for first, end in [(0, chunks), (chunks, all_chunks)] if end > first %}
    #pragma unroll 1
    for (uint chunk = {{ first }}; chunk < {{ end }}; chunk++) {
        AWAIT_COPIES(0);
        barrier(CLK_LOCAL_MEM_FENCE);
  {% if loop.first %}
        #pragma unroll {{ window.taps if window.taps <= 9 else 1 }}
        for (uint tap = 0; tap < {{ window.taps }}; tap++) {
            const uint shift = (tap / {{ window.kernel[1] }} * {{ window.dilation[0] * across }} + tap % {{ window.kernel[1] }} * {{ window.dilation[1] }}) * {{ pitch }};
            #pragma unroll
            for (int block = 0; block < {{ blocks }}; block++)
                rows[block] = inside[block] >> tap & 1 ? $patch(base, chunk) + corner + block * {{ 16 * pitch }} + shift : base + {{ zeros }};
            $step({{ arguments }}, sums, a, rows, base, column, chunk * {{ window.taps }} + tap);
            if (tap == 0) $copy_patch({{ arguments }}, base, group, row, chunk + 1);
        }
  {% else %}
        $copy_patch({{ arguments }}, base, group, row, chunk + 1);
        #pragma unroll
        for (int block = 0; block < {{ blocks }}; block++) rows[block] = $patch(base, chunk) + corner + block * {{ 16 * pitch }};
        $step({{ arguments }}, sums, a, rows, base, column, chunk + {{ chunks * (window.taps - 1) }});
  {% endif %}
    }
{% endfor %}
    AWAIT_PRODUCTS(0);
{{ pin("sums", blocks * count) }}
    $finish_all({{ arguments }}, sums, group, m, n, row_end);
}
