{# Label Studio cannot show one set of polygons over several images. The switch hides the image's
   canvas and paints the chosen view behind the outlines, from CSS variables that each task brings
   in `views`. It leans on the editor's DOM, so a browser test holds it, and `plain` does without.
   On alearn's own server, editor.js sets `data-view` instead of checking a choice. #}
{# Ctrl is held for drawing, so each key is bound with it too. None is one that browsers keep. #}
{% macro key(name) %}hotkey="{{ name }},ctrl+{{ name }},command+{{ name }}"{% endmacro %}
{% set views = [("B", "b", "b"), ("NIR", "nir", "f"), ("change", "change", "c")] %}
<View className="alearn{% if switch %} alearn-switch{% endif %}">
  <Style>
    .alearn { display: grid; grid-template-columns: 150px minmax(0, 1fr); gap: 0 12px; }
    .alearn .lsf-label__hotkey, .alearn .lsf-hint, .alearn-unlisted { display: none; }
    .alearn .lsf-labels { flex-direction: column; align-items: stretch; margin-top: 0; }
    .alearn .lsf-choices { margin: 12px 0; }
    .lsf-current-task { white-space: nowrap; }
    .lsf-controls > button { width: auto !important; }
    .alearn h5 { margin: 0 0 12px !important; font-size: 14px; color: #b3261e; }
  </Style>
{% if switch %}
  <Style>
  {% for choice, view, letter in views %}
    .alearn:has(input[name={{ choice }}]:checked):not([data-view]), .alearn[data-view={{ choice }}] { --view: var(--{{ view }}); }
  {% endfor %}
  {% set switched = ".alearn:is(:has(.alearn-views input:checked:not([name=A])):not([data-view]), [data-view]:not([data-view=A]))" %}
    {{ switched }} .konvajs-content canvas:first-child { visibility: hidden; }
    {{ switched }} img[alt=image] { background: var(--view) 0 0 / 100% 100%; image-rendering: pixelated; object-position: -99999px 0; clip: auto !important; }
  {% for choice in ["A", "B", "NIR", "change"] %}
    .alearn[data-view={{ choice }}] .ant-radio:has(input[name={{ choice }}]) .ant-radio-inner { border: 5px solid #1890ff; }
  {% endfor %}
  </Style>
{% endif %}
  <View>
    {# No label is red, which is the colour of a selected outline. #}
    <PolygonLabels name="fields" toName="image" opacity="0.16" pointSize="small" strokeWidth="2" smart="false">
{% for label, colour in labels.items() %}
      <Label value="{{ label }}" html="{{ loop.index }} {{ label }}" background="{{ colour }}" {{ key(loop.index) }}/>
{% endfor %}
    </PolygonLabels>
    {# Hidden, but there: the server refuses a config without a tag that saved work has used. #}
    <View className="alearn-views"{% if not switch %} style="display: none"{% endif %}>
      <Choices name="view" toName="image" choice="single-radio">
        <Choice value="A" {{ key("a") }}/>
  {% for choice, view, letter in views %}
        <Choice value="{{ choice }}"{% if letter != choice | lower %} html="{{ letter | upper }} {{ choice }}"{% endif %} {{ key(letter) }}/>
  {% endfor %}
      </Choices>
    </View>
    <Choices name="status" toName="image" choice="single">
      <Choice value="no_fields" html="8 no_fields" {{ key(8) }}/>
      <Choice value="unusable" html="9 unusable" {{ key(9) }}/>
    </Choices>
{% if has_reasons %}
    <Header value="$reason" size="5"/>
{% endif %}
    <HyperText name="variables" value="$views" inline="true" selectionEnabled="false"/>
    <View className="alearn-unlisted">
      <KeyPoint name="click" toName="image" smartOnly="true" strokeWidth="3"/>
      <Rectangle name="box" toName="image" smartOnly="true" opacity="0" canRotate="false"/>
      <PolygonLabels name="preview" toName="image" opacity="0.3" smart="false">
        <Label value="saved" background="#ffffff" hotkey="shift+f9"/>
      </PolygonLabels>
    </View>
  </View>
  <View>
    <Image name="image" value="$image" maxHeight="calc(100vh - 140px)" smoothing="false" zoom="true" zoomBy="1.3" zoomControl="true" brightnessControl="true" contrastControl="true"/>
{% if not switch %}
    <View style="display: flex; gap: 8px">
  {% for choice, view, letter in views %}
      <View style="flex: 1; min-width: 0">
        <Header value="{{ choice }}" size="4"/>
        <Image name="{{ view }}" value="${{ view }}" smoothing="false" zoom="false"/>
      </View>
  {% endfor %}
    </View>
{% endif %}
  </View>
</View>
