{# Warp-group products under a window that keeps the image's size. The pixels that a tile's windows cover are neighbours
   in the tensor, and are copied into local memory once, `pieces` × 16 bytes of their channels at a time: a chunk. A step
   is one cell of the window in one chunk. A shortcut's chunks come last, and take one step each.
   A work-group makes `rounds` tiles of `tall` rows, and copies each one's first chunk during the last of the one before. #}
{% from "gemm/warp_groups.cl" import instruction, pin, set_operand, weight_ring %}
{% include "gemm/loader.cl" %}
{% include "gemm/results.cl" %}
{% set window, count, parts = product.window, 4 * slices, pieces // 2 %}
{% set across = product.size[1] %}
{% set chunks = product.run // (8 * pieces) %}
{% set all_chunks = chunks + product.shortcut_depth // (8 * pieces) %}
{% set pitch = 16 * (pieces + 1) %}
{% set zeros, patches = ring.bytes, ring.bytes + 128 %}
{% set steps = ring.steps // rounds %}
// The weights are packed cell by cell, but used chunk by chunk.
INLINE uint $packed(uint step) { return step < {{ window.taps * chunks }} ? step % {{ window.taps }} * {{ chunks }} + step / {{ window.taps }} : step; }
{{ instruction("$wgmma", slices, type, false) }}
{{ weight_ring(ring, parameters, arguments, threads, "(global const uchar *)weights + ((size_t)column * %d + $packed(step %% %d)) * %d" % (steps, steps, ring.slot_bytes), ring.slot_bytes) }}
INLINE uint $patch(uint base, uint number) { return base + {{ patches }} + number % 2 * {{ pixels * pitch }}; }

{% macro copy(pixels, first, address) %}
        #pragma unroll
        for (uint i = 0; i < {{ -(-pixels * pieces // threads) }}; i++) {
            const uint item = i * {{ threads }} + get_local_id(0), pixel = item / {{ pieces }}, piece = item % {{ pieces }};
            const int r = min(max({{ first }} + (int)pixel, 0), {{ product.rows - 1 }}), c = (chunk * {{ pieces }} + piece) * 8;
            copy_async(pixel < {{ pixels }}, $patch(base, number) + pixel * {{ pitch }} + piece * 16, {{ address }}, 16);
        }
{%- endmacro %}
INLINE void $copy_patch({{ parameters }}, uint base, int group, int row, uint number) {
    const uint chunk = number % {{ all_chunks }};
    row += number / {{ all_chunks }} * {{ tall }};
    if (number >= {{ rounds * all_chunks }}) return;
    if (chunk < {{ chunks }}) {
{{ copy(pixels, "row - %d" % (window.pad[0] * across + window.pad[1]), "source + " + matrix.index("group", "r", "c")) }}
{% if shortcut %}
    } else {
{{ copy(tall, "row", "shortcut + " + shortcut.index("r", "c - %d" % product.run)) }}
{% endif %}
    }
    close_copies();
}

// The rows of a block go to one of two sets of registers, while the products from the other set run.
INLINE void $step({{ parameters }}, float *sums, uint (*a)[{{ parts }}][4], int first_set, const uint *rows, uint base, int column, uint step) {
    #pragma unroll
    for (int block = 0; block < {{ blocks }}; block++) {
        uint (*mine)[4] = a[(first_set + block) % 2];
        uint4 words[{{ parts }}];
        #pragma unroll
        for (int part = 0; part < {{ parts }}; part++) words[part] = load_matrices(rows[block] + 32 * part);
        const uint2 b = block == 0 ? $await_weights(base, step, {{ pieces }}) : $weights(base, step, {{ pieces }});
        #pragma unroll
        for (int part = 0; part < {{ parts }}; part++) { {{ set_operand("mine[part]", "words[part]") }} }
        open_products();
        #pragma unroll
        for (int part = 0; part < {{ parts }}; part++) $wgmma(sums + block * {{ count }}, mine[part], operand_at(b, 256 * part), 1);
        close_products();
        AWAIT_PRODUCTS(1);
        if (block == 0) $release({{ arguments }}, base, column, step - 1);
    }
}

{{ body }} {
    const uint id = get_local_id(0), lane = id % 32, base = local_address(scratch);
    const int group = (uint)column / {{ panels }}, panel = (uint)column % {{ panels }};
    const int n = panel * {{ 8 * slices }} + lane % 4 * {{ 2 * bundle }};
    $open_ring({{ arguments }}, scratch, column, {{ ring.slots }});
    $copy_patch({{ arguments }}, base, group, row, 0);
    if (id < 8) ((local uint4 *)(scratch + {{ zeros }}))[id] = (uint4)(0);

    #pragma unroll 1
    for (uint round = 0, number = 0; round < {{ rounds }}; round++, number += {{ all_chunks }}) {
        const int top = row + round * {{ tall }}, m = top + id / 32 * {{ 16 * blocks }} + lane / 4;
        // The row whose address this lane gives in each block, and a bit for each cell of its window that is on the image.
        const uint own = id / 32 * {{ 16 * blocks }} + lane % 16, corner = own * {{ pitch }} + lane / 16 * 16;
        uint inside[{{ blocks }}];
        #pragma unroll
        for (int block = 0; block < {{ blocks }}; block++) {
            const $Row place = $locate(min(top + (int)own + 16 * block, row_end - 1));
            int unused;
            inside[block] = 0;
            #pragma unroll
            for (int tap = 0; tap < {{ window.taps }}; tap++) inside[block] |= (uint)$find(group, place, tap, 0, &unused) << tap;
        }
        $prefetch_operands({{ arguments }}, group, m, n, row_end);
        float sums[{{ blocks * count }}];
        #pragma unroll
        for (int i = 0; i < {{ blocks * count }}; i++) sums[i] = 0.0f;
{{ pin("sums", blocks * count) | indent(4, true) }}

        uint a[2][{{ parts }}][4], rows[{{ blocks }}];
{% for first, end in [(0, chunks), (chunks, all_chunks)] if end > first %}
        #pragma unroll 1
        for (uint chunk = {{ first }}; chunk < {{ end }}; chunk++) {
            AWAIT_COPIES(0);
            barrier(CLK_LOCAL_MEM_FENCE);
  {% if blocks == 1 %}
            AWAIT_PRODUCTS(0);  // a chunk starts with the first set again
  {% endif %}
  {% if loop.first %}
            #pragma unroll
            for (uint tap = 0; tap < {{ window.taps }}; tap++) {
                const uint shift = (tap / {{ window.kernel[1] }} * {{ window.dilation[0] * across }} + tap % {{ window.kernel[1] }} * {{ window.dilation[1] }}) * {{ pitch }};
                #pragma unroll
                for (int block = 0; block < {{ blocks }}; block++)
                    rows[block] = inside[block] >> tap & 1 ? $patch(base, number + chunk) + corner + block * {{ 16 * pitch }} + shift : base + {{ zeros }};
                $step({{ arguments }}, sums, a, tap * {{ blocks }}, rows, base, column, round * {{ steps }} + chunk * {{ window.taps }} + tap);
                if (tap == 0) $copy_patch({{ arguments }}, base, group, row, number + chunk + 1);
            }
  {% else %}
            $copy_patch({{ arguments }}, base, group, row, number + chunk + 1);
            #pragma unroll
            for (int block = 0; block < {{ blocks }}; block++) rows[block] = $patch(base, number + chunk) + corner + block * {{ 16 * pitch }};
            $step({{ arguments }}, sums, a, 0, rows, base, column, round * {{ steps }} + chunk + {{ chunks * (window.taps - 1) }});
  {% endif %}
        }
{% endfor %}
        AWAIT_PRODUCTS(0);
{{ pin("sums", blocks * count) | indent(4, true) }}
        $finish_all({{ arguments }}, sums, group, m, n, row_end);
    }
}
