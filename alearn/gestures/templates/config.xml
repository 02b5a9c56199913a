{# Label Studio cannot show one set of polygons over several images. The switch hides the image's
   canvas and paints the chosen view behind the outlines, from CSS variables that each task brings
   in `views`. It leans on the editor's DOM, so a browser test holds it, and `plain` does without. #}
{# Ctrl is held for drawing, so each key is bound with it too. None is one that browsers keep. #}
{% macro key(name) %}hotkey="{{ name }},ctrl+{{ name }},command+{{ name }}"{% endmacro %}
{% set views = [("B", "b", "b"), ("NIR", "nir", "f"), ("change", "change", "c")] %}
<View className="alearn">
  <Style>
    .alearn .lsf-label__hotkey, .alearn .lsf-hint { display: none; }
    .alearn-unlisted { display: none; }
  </Style>
{% if has_reasons %}
  <Header value="$reason" size="5"/>
{% endif %}
{% if switch %}
  <Style>
  {% for choice, view, letter in views %}
    .alearn:has(input[name={{ choice }}]:checked) { --view: var(--{{ view }}); }
  {% endfor %}
  {% set switched = ".alearn:has(.alearn-views input:checked:not([name=A]))" %}
    {{ switched }} .konvajs-content canvas:first-child { visibility: hidden; }
    {{ switched }} img[alt=image] { background: var(--view) 0 0 / 100% 100%; image-rendering: pixelated; object-position: -99999px 0; clip: auto !important; }
  </Style>
  <View className="alearn-unlisted">
    <HyperText name="variables" value="$views" inline="true" selectionEnabled="false"/>
  </View>
{% endif %}
  <View style="display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 24px">
    {# No label is red, which is the colour of a selected outline. #}
    <PolygonLabels name="fields" toName="image" opacity="0.16" pointSize="small" strokeWidth="2" smart="false">
{% for label, colour in labels.items() %}
      <Label value="{{ label }}" html="{{ loop.index }} {{ label }}" background="{{ colour }}" {{ key(loop.index) }}/>
{% endfor %}
    </PolygonLabels>
    {# Hidden, but there: the server refuses a config without a tag that saved work has used. #}
    <View className="alearn-views"{% if not switch %} style="display: none"{% endif %}>
      <Choices name="view" toName="image" choice="single-radio" showInline="true">
        <Choice value="A" {{ key("a") }}/>
  {% for choice, view, letter in views %}
        <Choice value="{{ choice }}"{% if letter != choice | lower %} html="{{ letter | upper }} {{ choice }}"{% endif %} {{ key(letter) }}/>
  {% endfor %}
      </Choices>
    </View>
    <Choices name="status" toName="image" choice="single" showInline="true">
      <Choice value="no_fields" html="8 no_fields" {{ key(8) }}/>
      <Choice value="unusable" html="9 unusable" {{ key(9) }}/>
    </Choices>
  </View>
  <View className="alearn-unlisted">
    <KeyPoint name="click" toName="image" smartOnly="true" strokeWidth="3"/>
    <Rectangle name="box" toName="image" smartOnly="true" opacity="0" canRotate="false"/>
    <PolygonLabels name="preview" toName="image" opacity="0.3" smart="false">
      <Label value="saved" background="#ffffff" hotkey="shift+f9"/>
    </PolygonLabels>
  </View>
  <Image name="image" value="$image" maxHeight="calc(100vh - 250px)" smoothing="false" zoom="true" zoomBy="1.3" zoomControl="true" brightnessControl="true" contrastControl="true"/>
{% if not switch %}
  <View style="display: flex; gap: 8px">
  {% for choice, view, letter in views %}
    <View style="flex: 1; min-width: 0">
      <Header value="{{ choice }}" size="5"/>
      <Image name="{{ view }}" value="${{ view }}" smoothing="false" zoom="false"/>
    </View>
  {% endfor %}
  </View>
{% endif %}
</View>
