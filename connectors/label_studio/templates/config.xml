{# Label Studio cannot show one set of polygons over several images. The switch hides the image's
   canvas and paints the chosen view behind the outlines, from CSS variables that each task brings
   in `views`. It leans on the editor's DOM, so a browser test holds it, and `plain` does without. #}
{% set views = [("B", "b", "w"), ("NIR", "nir", "e"), ("change", "change", "r")] %}
<View className="alearn">
{% if switch %}
  <Style>
    .alearn-variables { display: none; }
  {% for choice, view, key in views %}
    .alearn:has(input[name={{ choice }}]:checked) { --view: var(--{{ view }}); }
  {% endfor %}
  {% set switched = ".alearn:has(.alearn-views input:checked:not([name=A]))" %}
    {{ switched }} .konvajs-content canvas:first-child { visibility: hidden; }
    {{ switched }} img[alt=image] { background: var(--view) 0 0 / 100% 100%; image-rendering: pixelated; object-position: -99999px 0; clip: auto !important; }
  </Style>
  <View className="alearn-variables">
    <HyperText name="variables" value="$views" inline="true" selectionEnabled="false"/>
  </View>
{% endif %}
  <View style="display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 24px">
    <PolygonLabels name="fields" toName="image" opacity="0.05" pointSize="small" strokeWidth="2">
      <Label value="field" hotkey="1" background="#ffb000"/>
      <Label value="not_field" hotkey="2" background="#ff2d55"/>
      <Label value="unsure" hotkey="3" background="#00c8ff"/>
      <Label value="join" hotkey="4" background="#9d6bff"/>
    </PolygonLabels>
    {# Hidden, but there: the server refuses a config without a tag that saved work has used. #}
    <View className="alearn-views"{% if not switch %} style="display: none"{% endif %}>
      <Choices name="view" toName="image" choice="single-radio" showInline="true">
        <Choice value="A" hotkey="q"/>
  {% for choice, view, key in views %}
        <Choice value="{{ choice }}" hotkey="{{ key }}"/>
  {% endfor %}
      </Choices>
    </View>
    <Choices name="status" toName="image" choice="single" showInline="true">
      <Choice value="no_fields" hotkey="8"/>
      <Choice value="unusable" hotkey="9"/>
    </Choices>
  </View>
  <Image name="image" value="$image" maxHeight="calc(100vh - 250px)" smoothing="false" zoom="true" zoomBy="1.3" zoomControl="true" brightnessControl="true" contrastControl="true"/>
{% if not switch %}
  <View style="display: flex; gap: 8px">
  {% for choice, view, key in views %}
    <View style="flex: 1; min-width: 0">
      <Header value="{{ choice }}" size="5"/>
      <Image name="{{ view }}" value="${{ view }}" smoothing="false" zoom="false"/>
    </View>
  {% endfor %}
  </View>
{% endif %}
</View>
