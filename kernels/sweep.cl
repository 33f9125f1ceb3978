{# Sweeps each row of x a few times, then writes one value for the row or one for each element.
   With `along`, a vector holds neighbours within a row; otherwise it holds neighbouring rows. #}
{% include "epilogue.cl" %}
{% set width = x.width %}
{% set floats = vector("float", width) %}
{% set teams = threads // team %}
{% set shared_width = 1 if along else width %}
{% set shared = vector("float", shared_width) %}
{% set step = width if along else 1 %}
{% macro combine(sweep, a, b, width) %}
{{ "%s + %s" % (a, b) if sweep.combine == "sum" else "larger_%d(%s, %s)" % (width, a, b) }}
{%- endmacro %}
{{ body }} {
    const {{ floats }} length = {{ literal(x.shape[1]) }}, eps = {{ eps }};
    const {{ floats }} lanes = ({{ floats }})({% for i in range(width) %}{{ i if along else 0 }}.0f{{ ", " if not loop.last }}{% endfor %});
{% if target.is_cpu %}
    const int member = 0;
    for (int slot = row; slot < row_end; slot++) {
{% else %}
    // Neighbouring work-items read neighbouring memory.
    const int id = get_local_id(0), member = id {{ "%% %d" % team if along else "/ %d" % teams }};
    {
        const int slot = row + id {{ "/ %d" % team if along else "%% %d" % teams }};
{% endif %}
        const int r = min(slot, row_end - 1) * {{ 1 if along else width }};
{% for sweep in sweeps %}
  {% set neutral = "(%s)(%s)" % (floats, "0.0f" if sweep.combine == "sum" else "-INFINITY") %}
        {{ floats }} {{ sweep.name }};
        {
            // Summing in blocks keeps the rounding error of a long row small.
            {{ floats }} total = {{ neutral }};
            for (int block = member; block < {{ steps }}; block += {{ 512 * team }}) {
                {{ floats }} part = {{ neutral }};
                #pragma unroll 4
                for (int i = block; i < min(block + {{ 512 * team }}, {{ steps }}); i += {{ team }}) {
                    const int k = i * {{ step }};
                    const {{ floats }} x = {{ x.load("r", "k") }}, position = (float)k + lanes;
                    {{ floats }} term = {{ sweep.term }};
  {% if along and x.vectors.tail %}
                    term = lanes < (float)({{ x.shape[1] }} - k) ? term : {{ neutral }};
  {% endif %}
                    part = {{ combine(sweep, "part", "term", width) }};
                }
                total = {{ combine(sweep, "total", "part", width) }};
            }
            {{ shared }} merged = {{ "across_%s_%d(total)" % (sweep.combine, width) if along and width > 1 else "total" }};
  {% if team > 1 and along and team <= 32 and "ptx" in target.features %}
            #pragma unroll
            for (int reach = {{ team // 2 }}; reach > 0; reach /= 2) merged = {{ combine(sweep, "merged", "warp_exchange(merged, reach)", 1) }};
  {% elif team > 1 %}
    {% set gap = 1 if along else teams %}
            local {{ shared }} *mine = (local {{ shared }} *)scratch + id;
            *mine = merged;
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int reach = {{ team // 2 }}; reach > 0; reach /= 2) {
                if (member < reach) *mine = {{ combine(sweep, "*mine", "mine[reach * %d]" % gap, shared_width) }};
                barrier(CLK_LOCAL_MEM_FENCE);
            }
            merged = mine[-member * {{ gap }}];
            barrier(CLK_LOCAL_MEM_FENCE);
  {% endif %}
            total = ({{ floats }})(merged);
            {{ sweep.name }} = {{ sweep.then }};
        }
{% endfor %}
{% if collapses %}
        if (slot < row_end && member == 0) {
            const {{ shared }} value = $finish({{ arguments }}, {{ lane(result, 0, width) if along else result }}, r, 0);
            {{ epilogue.output.store("value", "r", 0) }};
        }
{% else %}
        if (slot < row_end)
            for (int k = member * {{ step }}; k < {{ x.shape[1] }}; k += {{ team * step }}) {
                const {{ floats }} x = {{ x.load("r", "k") }}, value = $finish({{ arguments }}, {{ result }}, r, k);
                {{ epilogue.output.store("value", "r", "k") }};
            }
{% endif %}
    }
}
