{# Copies an image of a few channels so that each pixel has four, with zeros around it. An item is 16 bytes. #}
{% set channels, height, width = x.shape[1:] %}
{% set pixels = copy.width // 4 %}
{% set floats = vector("float", copy.width) %}
{{ body }} {
    const uint count = (row_end - row) * {{ tile[1] }};
    for (uint first = get_local_id(0); first < count; first += {{ batch * threads }}) {
        {{ floats }} values[{{ batch }}];
{% for phase in ("load", "store") %}
        #pragma unroll
        for (int i = 0; i < {{ batch }}; i++) {
            const uint item = first + i * {{ threads }}, r = row + item / {{ tile[1] }}, c = column + item % {{ tile[1] }};
            const bool wanted = (item < count) & (c < column_end);
  {% if phase == "load" %}
            const int n = r / {{ lines }}, h = (int)(r % {{ lines }}) - {{ window.pad[0] }}, w = (int)c * {{ pixels }} - {{ window.pad[1] }};
            const bool inside = wanted & ((uint)h < {{ height }});
            values[i] = ({{ floats }})(
    {% for j in range(copy.width) %}
                {{ "inside & ((uint)(w + %d) < %d) ? %s : " % (j // 4, width, x.load("n", j % 4, "h", "w + %d" % (j // 4))) if j % 4 < channels }}0.0f{{ ");" if loop.last else "," }}
    {% endfor %}
  {% else %}
            if (wanted) {{ copy.store("values[i]", "r", "c * %d" % copy.width) }};
  {% endif %}
        }
{% endfor %}
    }
}
