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
{% macro add_term(sweep, neutral, total) %}
                    const {{ floats }} position = (float)k + lanes;
                    {{ floats }} term = {{ sweep.term }};
  {% if along and x.vectors.tail %}
                    term = lanes < (float)({{ x.shape[1] }} - k) ? term : {{ neutral }};
  {% endif %}
                    {{ total }} = {{ combine(sweep, total, "term", width) }};
{%- endmacro %}
{% macro exchange(reach) %}
({{ shared }})({% for i in range(shared_width) %}warp_exchange({{ lane("merged", i, shared_width) }}, {{ reach }}){{ ", " if not loop.last }}{% endfor %})
{%- endmacro %}
{# A GPU's work-item keeps a short share of a row in its registers. #}
{% set share = -(-steps // team) %}
{% set holds = not target.is_cpu and share * width <= 64 %}
{% set early = not collapses and "resident" in target.features and share * width * epilogue.tensors | length <= 64 %}
{% set gap = 1 if along else teams %}
{% set exists = "k < %d" % x.shape[1] if steps % team else "true" %}
{{ body }} {
    const {{ floats }} length = {{ literal(x.shape[1]) }}, eps = {{ eps }};
    const {{ floats }} lanes = ({{ floats }})({% for i in range(width) %}{{ i if along else 0 }}.0f{{ ", " if not loop.last }}{% endfor %});
{% if target.is_cpu %}
    const int member = 0;
    for (int slot = row; slot < row_end; slot++) {
{% else %}
    // Neighbouring work-items read neighbouring memory.
    const int id = get_local_id(0), member = id {{ "%% %d" % team if along else "/ %d" % teams }};
    {{ "for (int top = row; top < row_end; top += %d) " % teams if chained }}{
        const int slot = {{ "top" if chained else "row" }} + id {{ "/ %d" % team if along else "%% %d" % teams }};
{% endif %}
        const int r = min(slot, row_end - 1) * {{ 1 if along else width }};
{% if holds %}
        {{ floats }} held[{{ share }}];
        #pragma unroll
        for (int i = 0; i < {{ share }}; i++) held[i] = {{ x.load("r", "min(member + i * %d, %d) * %d" % (team, steps - 1, step)) }};
  {% if early %}
        $Operands operands[{{ share }}];
        #pragma unroll
        for (int i = 0; i < {{ share }}; i++) operands[i] = $operands({{ arguments }}, r, min(member + i * {{ team }}, {{ steps - 1 }}) * {{ step }});
  {% endif %}
{% endif %}
{% for sweep in sweeps %}
  {% set neutral = "(%s)(%s)" % (floats, "0.0f" if sweep.combine == "sum" else "-INFINITY") %}
        {{ floats }} {{ sweep.name }};
        {
            {{ floats }} total = {{ neutral }};
  {% if holds %}
            #pragma unroll
            for (int i = 0; i < {{ share }}; i++) {
                const int k = (member + i * {{ team }}) * {{ step }};
                if ({{ exists }}) {
                    const {{ floats }} x = held[i];
{{ add_term(sweep, neutral, "total") }}
                }
            }
  {% else %}
            // Summing in blocks keeps the rounding error of a long row small.
            for (int block = member; block < {{ steps }}; block += {{ 512 * team }}) {
                {{ floats }} part = {{ neutral }};
  {# Asked to unroll part of a loop that holds assembly, PoCL prints a warning. #}
  {% if not target.is_cpu %}
                #pragma unroll 4
  {% endif %}
                for (int i = block; i < min(block + {{ 512 * team }}, {{ steps }}); i += {{ team }}) {
                    const int k = i * {{ step }};
                    const {{ floats }} x = {{ x.load("r", "k") }};
{{ add_term(sweep, neutral, "part") }}
                }
                total = {{ combine(sweep, "total", "part", width) }};
            }
  {% endif %}
            {{ shared }} merged = {{ "across_%s_%d(total)" % (sweep.combine, width) if along and width > 1 else "total" }};
  {% if "ptx" in target.features %}
    {# First among the members in one warp, then among the warps. #}
    {% set together = [team, [32 // gap, 1] | max] | min %}
            #pragma unroll
            for (int reach = {{ gap }}; reach < {{ gap * together }}; reach *= 2) merged = {{ combine(sweep, "merged", exchange("reach"), shared_width) }};
    {% if together < team %}
            local {{ shared }} *mine = (local {{ shared }} *)scratch + id, *first = mine - member * {{ gap }};
            *mine = merged;
            barrier(CLK_LOCAL_MEM_FENCE);
            merged = *first;
            #pragma unroll
            for (int i = {{ together }}; i < {{ team }}; i += {{ together }}) merged = {{ combine(sweep, "merged", "first[i * %d]" % gap, shared_width) }};
      {% if chained or not loop.last %}
            barrier(CLK_LOCAL_MEM_FENCE);
      {% endif %}
    {% endif %}
  {% elif team > 1 %}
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
{% elif holds %}
        #pragma unroll
        for (int i = 0; i < {{ share }}; i++) {
            const int k = (member + i * {{ team }}) * {{ step }};
            if (slot < row_end && {{ exists }}) {
                const {{ floats }} x = held[i], value = $apply({{ result }}, {{ "operands[i]" if early else "$operands(%s, r, k)" % arguments }});
                {{ epilogue.output.store("value", "r", "k") }};
            }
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
