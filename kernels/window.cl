{# A row is a run of neighbouring outputs in `tall` lines; a column is a vector of channels.
   Where channels are in groups of several `members`, each member in turn is handed to all the lanes of its group. #}
{% from "items.cl" import each %}
{% include "epilogue.cl" %}
{% set floats = vector("float", x.width) %}
{% set height, width = x.shape[2:] %}
{% set lines, across = epilogue.output.shape[2:] %}
{# Where the stored bits can be compared as they are, they are widened only at the end. #}
{% set raw = operation == "max" and x.width > 1 and target.pairs_up(x.dtype) %}
{% set cells = vector("ushort", x.width) if raw else floats %}
{% set neutral = "(%s)(%s)" % (cells, {"f16": "0xfc00", "bf16": "0xff80"}[x.dtype] if raw else "-INFINITY" if operation == "max" else "0.0f") %}
{% set larger = "larger_%s_%d" % (x.dtype, x.width) if raw else "larger_%d" % x.width %}
{% macro accumulate(total, weight) %}
{{ total }} = {{ {
    "depthwise": "cell * %s + %s" % (weight, total),
    "squares": "cell * cell + %s" % total,
    "average": "cell + %s" % total,
    "max": "%s(cell, %s)" % (larger, total),
}[operation] }};
{%- endmacro %}
{% if operation == "average" %}
// How many of a window's cells count in the divisor, along one axis.
INLINE int $counted(int start, int cells, int gap, int low, int high) {
    return min(cells, (high - start + gap - 1) / gap) - (max(low - start, 0) + gap - 1) / gap;
}
{% macro counted(start, axis, size) %}
$counted({{ start }}, {{ window.kernel[axis] }}, {{ window.dilation[axis] }}, {{ -window.pad[axis] if count_pad else 0 }}, {{ size + window.pad[axis + 2] if count_pad else size }})
{%- endmacro %}
{% endif %}
{% macro exists(at) %}{{ "inside" if at in always_inside else "(inside & ((uint)(left + %d) < %d))" % (at, width) }}{% endmacro %}
{% macro read(at) %}{{ exists(at) }} ? {{ x.read("n", "c", "h", "left + %d" % at) }} : {{ neutral if raw else "(%s)(0)" % vector(x.scalar, x.width) }}{% endmacro %}
{% macro as_cell(bits) %}({{ bits if raw else x.widen(bits) }}){% endmacro %}
{% macro load(at) %}
{% set value = as_cell("held%d[down]" % at if holds else read(at)) %}
{{ "%s ? %s : %s" % (exists(at), value, neutral) if operation == "max" and not raw else value }}
{%- endmacro %}
{% macro weight(tap) %}{{ "held_weights[%s]" % tap if holds else weights.load("c", tap) }}{% endmacro %}
{% set line %}
            const int h = top + down * {{ window.dilation[0] }};
            const bool inside = (uint)h < {{ height }};
{%- endset %}
{% set bands = -(-lines // tall) %}
{% set reads = (tall - 1) * window.stride[0] + window.kernel[0] %}
{% set unrolled = holds or not target.is_cpu and (window.taps <= 9 or window.taps * run * tall * x.width <= 400) %}
{{ body }} {
{% call each("r", "v", target, tile) %}
        const int c = v * {{ x.width }}, first = (uint)r % {{ runs }} * {{ run }};
        const int line = (uint)r / {{ runs }} % {{ bands }} * {{ tall }}, n = (uint)r / {{ runs * bands }};
        const int top = line * {{ window.stride[0] }} - {{ window.pad[0] }}, left = first * {{ window.stride[1] }} - {{ window.pad[1] }};
        {{ cells }} totals[{{ tall }}][{{ run }}];
        #pragma unroll
        for (int i = 0; i < {{ tall * run }}; i++) totals[i / {{ run }}][i % {{ run }}] = {{ neutral }};
  {% if holds %}
        // With no other work to hide it, the wait for memory should happen once.
    {% for at, _ in readers %}
        {{ vector(x.scalar, x.width) }} held{{ at }}[{{ reads }}];
    {% endfor %}
        #pragma unroll
        for (int down = 0; down < {{ reads }}; down++) {
{{ line }}
    {% for at, _ in readers %}
            held{{ at }}[down] = {{ read(at) }};
    {% endfor %}
        }
    {% if weights %}
        {{ floats }} held_weights[{{ window.taps }}];
        #pragma unroll
        for (int tap = 0; tap < {{ window.taps }}; tap++) held_weights[tap] = {{ weights.load("c", "tap") }};
    {% endif %}
        const $Operands first_operands = $operands({{ arguments }}, n, c, line, first);  // the others share its bias
        loads_first();
  {% endif %}

        #pragma unroll {{ reads if unrolled else 1 }}
        for (int down = 0; down < {{ reads }}; down++) {
{{ line }}
  {% if not unrolled %}
            if (!inside) continue;
  {% endif %}
            {{ cells }} cell;
  {% if not readers %}
            {{ cells }} part = {{ neutral }};  // a line at a time keeps the rounding error of a large window small
            for (int j = 0; j < {{ window.kernel[1] }}; j++) {
                const int w = left + j * {{ window.dilation[1] }};
                cell = inside && (uint)w < {{ width }} ? {{ as_cell(x.read("n", "c", "h", "w")) }} : {{ neutral }};
                {{ accumulate("part", weights and weights.load("c", "down * %d + j" % window.kernel[1])) }}
            }
            totals[0][0] = {{ larger + "(part, totals[0][0])" if operation == "max" else "part + totals[0][0]" }};
  {% else %}
    {# A GPU starts all of a line's loads at once; a CPU has no registers to spare for that. #}
    {% for at, _ in readers if not target.is_cpu %}
            const {{ cells }} cell{{ at }} = {{ load(at) }};
    {% endfor %}
    {% if members > 1 %}
            #pragma unroll 1
            for (int member = 0; member < {{ members }}; member++)
    {% endif %}
            #pragma unroll
            for (int l = 0; l < {{ tall }}; l++) {
                const int i = down - l * {{ window.stride[0] }};  // the window's line that meets this one
                if ((uint)i >= {{ window.kernel[0] }}) continue;
    {% if members > 1 %}
                OPAQUE(source);  // or the compiler loads the whole line once, and has no registers to keep it in
    {% endif %}
    {% for j in range(window.kernel[1] if weights else 0) %}
      {% set tap = "member * %d + " % window.taps * (members > 1) + "i * %d + %d" % (window.kernel[1], j) %}
                const {{ floats }} weight{{ j }} = {{ weight(tap) }};
      {% if target.is_cpu and members == 1 %}
                PREFETCH_NEAR(weights + {{ weights.index("c + 32", tap) }});
      {% endif %}
    {% endfor %}
    {% for at, outputs in readers %}
      {% if not loop.first and "avx2" in target.features and x.width >= 8 %}
                // Without this, the compiler loads all the cells before it uses any, and spills them.
                #pragma unroll
                for (int i = 0; i < {{ run }}; i++) __asm__ volatile("" : "+v"(totals[l][i]));
      {% endif %}
                cell = {{ load(at) if target.is_cpu else "cell%d" % at }};
      {% if members > 1 %}
                cell = pick_{{ x.width }}(cell, (int{{ x.width }})({% for i in range(x.width) %}{{ i - i % members }}{{ ", " if not loop.last }}{% endfor %}) + member);
      {% endif %}
      {% for output, tap in outputs %}
                {{ accumulate("totals[l][%d]" % output, "weight%d" % tap) }}
      {% endfor %}
    {% endfor %}
            }
  {% endif %}
        }

  {% set wanted = ["first + i < %d" % across] * (across % run > 0) + ["line + l < %d" % lines] * (lines % tall > 0) %}
        {{ floats }} values[{{ tall * run }}];
  {% for phase in ("finish", "store") %}
        #pragma unroll
        for (int both = 0; both < {{ tall * run }}; both++) {
            const int l = both / {{ run }}, i = both % {{ run }};
    {% if phase == "store" %}
            {{ "if (%s) " % wanted | join(" && ") if wanted }}{{ epilogue.output.store("values[both]", "n", "c", "line + l", "first + i") }};
    {% else %}
            values[both] = {{ x.widen("totals[l][i]") if raw else "totals[l][i]" }};
      {% if operation == "average" %}
            values[both] *= 1.0f / ({{ counted("top + l * %d" % window.stride[0], 0, height) }} * {{ counted("left + i * %d" % window.stride[1], 1, width) }});
      {% endif %}
            {{ "if (%s) " % wanted | join(" && ") if wanted }}values[both] = {{ "both == 0 ? $apply(values[0], first_operands) : " if holds }}$finish({{ arguments }}, values[both], n, c, line + l, first + i);
    {% endif %}
        }
  {% endfor %}
{% endcall %}
}
