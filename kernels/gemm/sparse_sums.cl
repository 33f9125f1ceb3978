{# The inner loops of `sparse.cl`. They hold few of a product's sizes, so that most products share one compiled copy.
   A word is one value, or a pair of bf16 values, which is passed over only if both are 0. #}
{% set sums_type = vector("float", width) %}
{% set wide = span * vectors %}
{% macro widened(bits) %}{{ "widen_%s_%d(%s)" % (kind, width, bits) if word == "ushort" else bits }}{% endmacro %}
// A bit for each word of a stretch that is not 0.
INLINE ulong $nonzero({{ space }} {{ word }} *values) {
    const uint{{ width }} lanes = (uint{{ width }})({% for i in range(width) %}{{ 2 ** i }}{{ ", " if not loop.last }}{% endfor %});
    uint{{ width }} halves[2] = {(uint{{ width }})(0), (uint{{ width }})(0)};
    #pragma unroll
    for (int i = 0; i < {{ stretch }}; i += {{ width }})
        halves[i / 32] |= as_uint{{ width }}({{ widened("READ_LOOSE(%s, %s, %d, values + i)" % (space, word, width)) }} != 0) & lanes << i % 32;
    return across_or_{{ width }}(halves[0]) | (ulong)across_or_{{ width }}(halves[1]) << 32;
}

BODY int $count({{ space }} {{ word }} *values) {
    STAY_APART;
    return popcount($nonzero(values));
}

// Adds the products of `count` runs of `words` to their rows of `totals`. `a` has three spare entries, for looking ahead.
BODY void $body({{ space }} {{ word }} **a, const int *rows, int count, int words, global const float *b, long panel_words, {{ sums_type }} *totals) {
    STAY_APART;
    const int prefetches = ({{ stretch * vectors * width // 16 - 1 }} + count) / count;
    a[count] = a[count + 1] = a[count + 2] = a[0];
    for (int k = 0; k < words; k += {{ stretch }}, b += {{ stretch * vectors * width }}) {
        const int start = min(k, words - {{ stretch }});  // the last stretch may overlap the one before
        global const float *ahead = b + {{ stretch * vectors * width }};
        ulong next = $nonzero(a[0] + start);
        #pragma unroll 1
        for (int i = 0; i < count; i++) {
            ulong left = next >> (k - start);
            next = $nonzero(a[i + 1] + start);
            #pragma unroll
            for (int line = 0; line < {{ stretch // 16 }}; line++) PREFETCH_NEAR(a[i + 3] + start + 16 * line);
            #pragma unroll 1
            for (int line = 0; line < prefetches; line++, ahead += 16)
                #pragma unroll
                for (int panel = 0; panel < {{ span }}; panel++) PREFETCH(ahead + panel * panel_words);

            {{ space }} {{ word }} *values = a[i] + k;
            {{ sums_type }} sums[{{ wide }}], *total = totals + rows[i] * {{ wide }};
            #pragma unroll
            for (int v = 0; v < {{ wide }}; v++) sums[v] = total[v];
            #pragma unroll 1
            for (; left; left &= left - 1) {
                const long j = LOWEST_BIT(left);
{% if kind == "pair" %}
                const uint value = LOOSE({{ space }}, uint, values + j);
{% else %}
                const {{ sums_type }} value = {{ widened("(%s)(values[j])" % vector(word, width)) }};
{% endif %}
                #pragma unroll
                for (int panel = 0; panel < {{ span }}; panel++) {
                    global const {{ sums_type }} *across = (global const {{ sums_type }} *)(b + panel * panel_words) + j * {{ vectors }};
                    OPAQUE(across);
                    #pragma unroll
                    for (int v = 0; v < {{ vectors }}; v++) {
                        {{ sums_type }} *sum = sums + panel * {{ vectors }} + v;
                        *sum = {{ "value * across[v] + *sum" if kind != "pair" else "dot_bf16_%d(value, across[v], *sum)" % width }};
                    }
                }
            }
            #pragma unroll
            for (int v = 0; v < {{ wide }}; v++) total[v] = sums[v];
        }
    }
}
