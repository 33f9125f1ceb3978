{# Tensor cores fed from a chain's local memory, for a product with no padding. The warps of a work-group lie `down` the
   rows and `across` the columns. If they are `held`, a warp keeps its weights in registers while it walks the rows.
   A step is 32 values deep, and an instruction 16. #}
{% set span = 16 %}
{% include "gemm/fragments.cl" %}
{% set steps = -(-parts // 2) %}
{{ body }} {
    const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
    if (warp >= {{ down * across }}) return;
    // Lanes whose stores go out together get rows that are 4 apart, and so meet in no bank of the local memory.
    const int own = lane / 8 + lane / 4 % 2 * 4, given = lane / 8 % 2 * 8 + lane % 8 / 2 + lane % 2 * 4;
    for (int c = column; c < column_end; c++) {
        const int group = (uint)c / {{ panels }}, panel = (uint)c % {{ panels }} * {{ across }} + warp % {{ across }};
        const int n = panel * {{ 8 * slices }} + lane % 4 * {{ 2 * bundle }};
        global const uint4 *packed = (global const uint4 *)weights + (group * {{ panels * across }} + panel) * {{ steps * slices * 32 }} + lane;
{% if held %}
        uint4 held[{{ steps * slices }}];
        #pragma unroll
        for (int i = 0; i < {{ steps * slices }}; i++) held[i] = packed[i * 32];
{% endif %}
        #pragma unroll 1
        for (int top = row + warp / {{ across }} * {{ 16 * blocks }}; top < row_end; top += {{ 16 * blocks * down }}) {
{% if not held %}
            // Always 0. Were that known, the compilers would load all the weights before this loop, and spill them.
            uint first = top;
            PIN_WORD(first);
            first >>= 31;
{% endif %}
            $Row places[{{ blocks }}];
            #pragma unroll
            for (int i = 0; i < {{ blocks }}; i++) places[i] = $locate(min(top + 16 * i + given, row_end - 1));
            float sums[{{ 4 * blocks * slices }}];
            #pragma unroll
            for (int i = 0; i < {{ 4 * blocks * slices }}; i++) sums[i] = 0.0f;

            #pragma unroll {{ steps if steps <= 8 else 4 }}
            for (int step = 0; step < {{ steps }}; step++) {
                uint4 b[{{ slices }}];
                #pragma unroll
                for (int j = 0; j < {{ slices }}; j++) b[j] = {{ "held[step * %d + j]" % slices if held else "(packed + first)[(step * %d + j) * 32]" % slices }};
                #pragma unroll
                for (int i = 0; i < {{ 2 * blocks }}; i++) {
                    const int part = 2 * step + i / {{ blocks }}, block = i % {{ blocks }};
                    if (part >= {{ parts }}) break;
                    // Past the end of the row, the weights are 0 and its last piece is read again.
                    const uint2 at = $split(16 * part, {{ "part == %d ? 0 : " % (parts - 1) if ends_early }}lane / 16 * 8);
                    int offset;
                    $find(group, places[block], at.x, at.y, &offset);
                    const uint4 a = load_matrices(local_address(source) + 2 * offset);
                    #pragma unroll
                    for (int j = 0; j < {{ slices }}; j++) mma_{{ type }}(sums + (block * {{ slices }} + j) * 4, a, i < {{ blocks }} ? b[j].lo : b[j].hi);
                }
            }
            $finish_all({{ arguments }}, sums, group, top + own, n, row_end);
        }
    }
}
