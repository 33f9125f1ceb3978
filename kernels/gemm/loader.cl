{# Where the rows of a product's left operand come from: a plain matrix, or the cells under a convolution's window. #}
{% set window = product.window %}
{% set input_height, input_width = product.x.shape[3:] %}
{% set floats = vector("float", width) %}
{% set bits = vector(x.scalar, width) %}
// The image and the window's corner, or just the row of a matrix.
typedef struct { int image, top, left; } $Row;

INLINE $Row $locate(uint row) {
{% if product.is_matrix %}
    const $Row place = {row, 0, 0};
{% else %}
    const $Row place = {
        row / {{ product.size[0] * product.size[1] }},
        (int)(row / {{ product.size[1] }} % {{ product.size[0] }}) * {{ window.stride[0] }} - {{ window.pad[0] }},
        (int)(row % {{ product.size[1] }}) * {{ window.stride[1] }} - {{ window.pad[1] }},
    };
{% endif %}
    return place;
}

{# Declares the coordinates at which value k of a run is, and whether the run is `inside` the input. #}
{% set coordinates %}
{% if product.is_matrix %}
    const bool inside = run == 0;
{% elif product.by_lines %}
    const int c = run / {{ window.kernel[0] }}, h = place.top + (int)(run % {{ window.kernel[0] }}) * {{ window.dilation[0] }}, w = place.left + k;
    const bool inside = run < {{ product.runs }} && (uint)h < {{ input_height }};
{% else %}
    const int c = k, h = place.top + (int)(run / {{ window.kernel[1] }}) * {{ window.dilation[0] }}, w = place.left + (int)(run % {{ window.kernel[1] }}) * {{ window.dilation[1] }};
    const bool inside = (run < {{ product.runs }}) & ((uint)h < {{ input_height }}) & ((uint)w < {{ input_width }});
{% endif %}
{% endset %}
{% set at = ["group", "place.image"] + (["k"] if product.is_matrix else ["c", "h", "w"]) %}
// The offset of value k of a run, if it is in the input.
INLINE bool $find(int group, $Row place, uint run, int k, int *offset) {
{{ coordinates }}
    *offset = {{ x.index(*at) }};
    return inside;
}

// The stored bits of a run's values from k on. Padding is 0.
INLINE {{ bits }} $fetch_bits({{ parameters }}, int group, $Row place, uint run, int k) {
{{ coordinates }}
    if (!inside) return ({{ bits }})(0);
{% if product.by_lines %}
  {% if target.is_cpu %}
    // What this reads past the end of the run is overwritten by the next.
    if (w >= 0 && w + {{ width }} <= {{ input_width }}) return {{ x.read(*at) }};
  {% endif %}
    return ({{ bits }})(
  {% for i in range(width) %}
        k + {{ i }} < {{ product.run }} && (uint)(w + {{ i }}) < {{ input_width }} ? {{ cell.read(*(at[:-1] + ["w + %d" % i])) }} : ({{ x.scalar }})0{{ "," if not loop.last else ");" }}
  {% endfor %}
{% else %}
    return {{ x.read(*at) }};
{% endif %}
}

INLINE {{ floats }} $fetch({{ parameters }}, int group, $Row place, uint run, int k) {
    const {{ floats }} values = {{ x.widen("$fetch_bits(%s, group, place, run, k)" % arguments) }};
    return {{ "run > 0 ? values : values * %s" % gate.load(*at) if gate else "values" }};
}
