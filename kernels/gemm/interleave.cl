{# Copies an image of a few channels so that each pixel has four, with zeros at its sides. An item is 16 bytes. #}
{% from "items.cl" import each %}
{% set channels, height, width = x.shape[1:] %}
{% set pixels = copy.width // 4 %}
{{ body }} {
{% call each("r", "c", target, tile) %}
        const int n = (uint)r / {{ height }}, h = (uint)r % {{ height }}, w = c * {{ pixels }} - {{ left }};
        const {{ vector("float", copy.width) }} values = ({{ vector("float", copy.width) }})(
  {% for i in range(copy.width) %}
            {{ "(uint)(w + %d) < %d ? %s : " % (i // 4, width, x.load("n", i % 4, "h", "w + %d" % (i // 4))) if i % 4 < channels }}0.0f{{ ");" if loop.last else "," }}
  {% endfor %}
        {{ copy.store("values", "r", "c * %d" % copy.width) }};
{% endcall %}
}
