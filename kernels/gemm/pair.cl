{# Two products in a row, for one tile of rows, which are in local memory. The first is made a `chunk` of columns at a
   time, and its results go from the registers that sum them straight into the second. `first` and `second` name the
   functions of `results.cl` for each. The ring holds the weights of the two in turn.

   Left alone, the warp groups all multiply at once and then all finish their results at once. So they take `turns`. #}
{% from "gemm/warp_groups.cl" import instruction, pin, set_operand, weight_ring %}
{% set groups = threads // 128 %}
{% set vectors = chunk // 16 %}
{% set parts = -(-wide // 256) %}
{% set source_of_step = "step %% 2 ? second_weights + step / 2 * %d : first_weights + step / 2 * %d" % (chunk * wide, chunk * depth) %}
{{ instruction("$first", chunk // 8, type, true) }}
{{ instruction("$second", wide // 8 // parts, type, false) }}
{{ weight_ring(ring, parameters, arguments, threads, source_of_step, "step %% 2 ? %d : %d" % (2 * chunk * wide, 2 * chunk * depth)) }}
{% macro load_operands(n) %}
        #pragma unroll
        for (int i = 0; i < {{ vectors }}; i++) operands[i] = {{ first.prefix }}operands_of({{ first.arguments }}, 0, m, {{ n }}, row_end, i);
{%- endmacro %}
{{ body }} {
    const uint id = get_local_id(0), base = local_address(scratch);
    const int m = row + id / 32 * 16 + id % 32 / 4, n = id % 4 * 8;
    $open_ring({{ arguments }}, scratch, 0, {{ ring.slots }});
    show_writes();
    {{ first.prefix }}Operands operands[{{ vectors }}];
    {
{{ load_operands("n") }}
    }
    float sums[{{ wide // 2 }}], middle[{{ chunk // 2 }}];
    #pragma unroll
    for (int i = 0; i < {{ wide // 2 }}; i++) sums[i] = 0.0f;
    #pragma unroll
    for (int i = 0; i < {{ chunk // 2 }}; i++) middle[i] = 0.0f;
{{ pin("sums", wide // 2) }}
{{ pin("middle", chunk // 2) }}
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint mine = warp_uniform(id / 128), own_rows = local_address(source) + (row + mine * 64) * 16;

    #pragma unroll 1
    for (int step = 0, at = n; step < {{ ring.steps }}; step += 2, at += {{ chunk }}) {
        if (step + 4 < {{ ring.steps }}) {{ first.prefix }}prefetch_operands({{ first.arguments }}, 0, m, at + {{ 2 * chunk }}, row_end);
        else if (step + 2 == {{ ring.steps }}) {{ second.prefix }}prefetch_operands({{ second.arguments }}, 0, m, n, row_end);
        uint address = own_rows;
        PIN_WORD(address);
        const uint2 a = describe_blocks(address, {{ plane }}, 128);
        uint2 b = $await_weights(base, step, {{ depth // 8 }});
        open_products();
        #pragma unroll
        for (int k = 0; k < {{ depth // 16 }}; k++) $first(middle, operand_at(a, k * {{ 2 * plane }}), operand_at(b, 256 * k), k > 0);
        close_products();
{% if turns %}
        if (step > 0 || mine == {{ groups - 1 }}) pass_turn(1 + (mine + 1) % {{ groups }});
{% endif %}
        AWAIT_PRODUCTS(1);
        $release({{ arguments }}, base, 0, step - 1);
        AWAIT_PRODUCTS(0);
{{ pin("middle", chunk // 2) }}
        $release({{ arguments }}, base, 0, step);

        uint rows[{{ vectors }}][4];
        #pragma unroll
        for (int i = 0; i < {{ vectors }}; i += 2) {
            uint4 both[2];
            #pragma unroll
            for (int j = 0; j < 2; j++) {
                const float8 value = {{ first.prefix }}apply({{ first.prefix }}result(middle, i + j), operands[i + j]);
                both[j] = as_uint4({{ first.output.narrow("value") }});
{% if kept %}
                {{ first.prefix }}store({{ first.arguments }}, value, 0, m, at, row_end, i + j);
{% endif %}
            }
            {{ set_operand("rows[i]", "left_operand(both[0], both[1], 0)") }}
            {{ set_operand("rows[i + 1]", "left_operand(both[0], both[1], 1)") }}
        }
        b = $await_weights(base, step + 1, {{ chunk // 8 }});
{% if turns %}
        await_turn(1 + mine);
{% endif %}
        open_products();
        #pragma unroll
        for (int i = 0; i < {{ vectors * parts }}; i++)
            $second(sums + i % {{ parts }} * {{ wide // 2 // parts }}, rows[i / {{ parts }}], operand_at(b, i % {{ parts }} * {{ 2 * wide // parts * chunk }} + i / {{ parts }} * 256), 1);
        close_products();
        if (step + 2 < {{ ring.steps }}) {
{{ load_operands("at + %d" % chunk) | indent(4, true) }}
        }
    }
{% if turns %}
    if (mine < {{ groups - 1 }}) pass_turn(2 + mine);
{% endif %}
    AWAIT_PRODUCTS(0);
{{ pin("sums", wide // 2) }}
    {{ second.prefix }}finish_all({{ second.arguments }}, sums, 0, m, id % 4 * {{ second.output.width }}, row_end);
}
