{# Where the rows of a product's left operand come from: a plain matrix, or the cells under a convolution's window. #}
{% set window = product.window %}
{% set input_height, input_width = product.x.shape[3:] %}
{% set floats = vector("float", width) %}
{% set bits = vector(x.scalar, width) %}
// A row's number and, unless it is a matrix's, its image and its window's corner.
typedef struct { int number, image, top, left; } $Row;

INLINE $Row $locate(uint row) {
{% if product.is_matrix %}
    const $Row place = {row, 0, 0, 0};
{% else %}
    const $Row place = {
        row,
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
{% set at = ["group"] + (["place.number", "k"] if product.is_matrix else ["place.image", "c", "h", "w"]) %}
// The offset of value k of a run, if it is in the input.
INLINE bool $find(int group, $Row place, uint run, int k, int *offset) {
{{ coordinates }}
    *offset = {{ x.index(*at) }};
    return inside;
}

// The same as an address, which is safe to read even if the value is not in the input. A shortcut follows the last run.
INLINE {{ x.argument.type }}$address({{ parameters }}, int group, $Row place, uint run, int k, bool *inside) {
    int offset;
    *inside = $find(group, place, run, k, &offset);
{% if shortcut %}
    const uint beyond = (run - {{ product.runs }}) * {{ padded_run }} + k;
    if (beyond < {{ product.shortcut_depth }}) {
        *inside = true;
        return shortcut + {{ shortcut.index("place.number", "beyond") }};
    }
{% endif %}
    return source + (*inside ? offset : 0);
}

// The stored bits of a run's values from k on. Padding is 0.
INLINE {{ bits }} $fetch_bits({{ parameters }}, int group, $Row place, uint run, int k) {
{% if shortcut %}
    bool inside;
    {{ x.argument.type }}address = $address({{ arguments }}, group, place, run, k, &inside);
{% else %}
{{ coordinates }}
{% endif %}
    if (!inside) return ({{ bits }})(0);
{% if shortcut %}
    return READ_ALIGNED(global const, {{ x.scalar }}, {{ width }}, address);
{% elif product.by_lines %}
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
