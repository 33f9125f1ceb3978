{# The element-wise kernel for a source whose neighbours lie along another axis than the output's. An item is a block:
   it is read in vectors down the source's axis, turned in registers, and written in vectors across the output's. #}
{% from "items.cl" import each %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set tall, wide = source.width, output.width %}
{% set height, width = source.shape[1:] %}
{% set blocks = -(-height // tall) %}
{{ body }} {
{% call each("r", "c", target, tile, rows_first=width > 8 * wide and height < width) %}
        const int n = (uint)r / {{ blocks }}, top = (uint)r % {{ blocks }} * {{ tall }}, left = c * {{ wide }};
        {{ vector("float", tall) }} block[{{ wide }}];
        #pragma unroll
        for (int j = 0; j < {{ wide }}; j++) block[j] = {{ source.load("n", "top", "min(left + j, %d)" % (width - 1) if width % wide else "left + j") }};
  {% if target.is_cpu and source.argument.tensor.bytes > 2**22 %}
    {# There are too many streams for the hardware to follow, so the lines of the next blocks are asked for. #}
    {% set next = ("top", "left + %d" % (2 * wide)) if width > 8 * wide else ("top + %d" % (2 * tall), "left") %}
        #pragma unroll
        for (int j = 0; j < {{ wide }}; j++) PREFETCH(source + {{ source.index("n", next[0], next[1] + " + j") }});
        #pragma unroll
        for (int i = 0; i < {{ tall }}; i++) PREFETCH(result + {{ output.index("n", next[0] + " + i", next[1]) }});
  {% endif %}
  {# Oclgrind crashes on these shuffles when it looks for unset values, so the path that it checks has none. #}
  {% set butterflies = target.is_cpu and "clang" in target.features and tall == wide %}
  {% if butterflies %}
        // Taking the even lanes apart from the odd ones, once for each bit of the width, turns the block.
        #pragma unroll
        for (int bit = 1; bit < {{ wide }}; bit *= 2) {
            {{ vector("float", wide) }} next[{{ wide }}];
            #pragma unroll
            for (int j = 0; j < {{ wide // 2 }}; j++) {
                next[j] = ({{ vector("float", wide) }})(block[2 * j].even, block[2 * j + 1].even);
                next[j + {{ wide // 2 }}] = ({{ vector("float", wide) }})(block[2 * j].odd, block[2 * j + 1].odd);
            }
            #pragma unroll
            for (int j = 0; j < {{ wide }}; j++) block[j] = next[j];
        }
  {% endif %}
        {{ vector("float", wide) }} lines[{{ tall }}];
  {% for i in range(tall) %}
        lines[{{ i }}] = {% if butterflies %}block[{{ i }}]{% else %}({{ vector("float", wide) }})({% for j in range(wide) %}{{ lane("block[%d]" % j, i, tall) }}{{ ", " if not loop.last }}{% endfor %}){% endif %};
  {% endfor %}
        #pragma unroll {{ 1 if target.is_cpu and (epilogue.steps or output.vectors.tail) else tall }}
        for (int i = 0; i < {{ tall }}; i++)
            if ({{ "top + i < %d" % height if height % tall else "true" }})
                {{ output.store("$finish(%s, lines[i], n, top + i, left)" % arguments, "n", "top + i", "left") }};
{% endcall %}
}
