"""A control for each option. Kinds, ranges, defaults and help all come from the options model."""

from collections.abc import Callable, Mapping
from typing import Any

from magicgui.widgets import FloatSlider, FloatSpinBox, create_widget
from magicgui.widgets.bases import ValueWidget
from psygnal import Signal

from ..models.catalog import list_models
from ..options import FIELDS, MEASUREMENTS_ONLY, PHOTOS_ONLY, Options, help_of
from .panel import choice

BY_SLIDER = "slider"
DEVICES = ["auto", "cpu", "cuda", "mps"]
_SCHEMA = Options.model_json_schema()["properties"]
_CHOICES: dict[str, Any] = {"model": lambda _: ["auto", *list_models()], "device": DEVICES}  # for free text
_SLIDER_NAMES = {"exposure": "brightness"}
_LABELS = {"in_range": "black, white", "shared_gain": "one gain for a stack"}
_STEP = 0.01
_LARGEST_WHOLE, _WHOLE_STEP = 8192, 128


class OptionControls:
    """`widgets` has them by name. An option that is a word or a number has two: the choice, and a slider."""

    changed = Signal()
    slid = Signal()

    def __init__(self) -> None:
        self.widgets: dict[str, ValueWidget] = {}
        self._of_option: dict[str, list[ValueWidget]] = {name: [] for name in FIELDS}
        self._sliders: dict[str, FloatSlider] = {}
        self._readers = {name: self._build(name) for name in FIELDS}
        self._hidden: tuple[str, ...] = ()

    def of(self, *names: str) -> list[ValueWidget]:
        return [widget for name in names for widget in self._of_option[name]]

    def options(self) -> Options:
        """What is hidden has no effect."""
        return Options(**{name: read() for name, read in self._readers.items() if name not in self._hidden})

    def show_for(self, measurements: set[bool]) -> None:
        """Hide what applies to none of the models in use. Each member says whether one is for measurements."""
        self._hidden = PHOTOS_ONLY if measurements == {True} else MEASUREMENTS_ONLY if measurements == {False} else ()
        for name in (*PHOTOS_ONLY, *MEASUREMENTS_ONLY):
            for widget in self.of(name):
                widget.visible = name not in self._hidden

    def show_in_use(self, values: Mapping[str, float]) -> None:
        """Move the sliders that are not in charge to where the automatic choice lies."""
        for name, value in values.items():
            slider = self._sliders[name]
            if isinstance(self._readers[name](), str):
                with slider.changed.blocked():
                    slider.value = round(min(max(value, slider.min), slider.max), 2)

    def _build(self, name: str) -> Callable[[], object]:
        """Returns what reads the option's value."""
        schema, default = _SCHEMA[name], FIELDS[name].default
        kinds = {kind.get("type"): kind for kind in schema.get("anyOf", [schema])}
        text = kinds.get("string", {})
        words = text.get("enum") or ([text["const"]] if "const" in text else [])
        if "number" in kinds:
            return self._word_or_slider(name, words, kinds["number"])
        control: ValueWidget
        if words or name in _CHOICES:
            control = choice(name, _CHOICES.get(name) or [*words, *["none"] * ("null" in kinds)], help_of(name))
        elif "integer" in kinds:
            control = FloatSpinBox(name=name, max=_LARGEST_WHOLE, step=_WHOLE_STEP, tooltip=help_of(name))
            control.native.setDecimals(0)  # magicgui's box for integers cannot show a word
            control.native.setSpecialValueText("auto")
            control.native.setKeyboardTracking(False)
        else:
            control = self._created(name, name, default or "")
        self._add(name, control)
        if "boolean" in kinds:
            return lambda: control.value
        if hasattr(control.native, "setPlaceholderText"):
            control.native.setPlaceholderText("auto")
        if "array" in kinds:
            return lambda: tuple(str(control.value).replace(",", " ").split()) or None  # `Options` parses and checks it
        return lambda: (control.value.strip() if isinstance(control.value, str) else int(control.value)) or None

    def _word_or_slider(self, name: str, words: list[str], number: dict[str, float]) -> Callable[[], object]:
        least = number.get("minimum", number.get("exclusiveMinimum", 0) + _STEP)
        most = number.get("maximum", number.get("exclusiveMaximum", 0) - _STEP)
        start = (least + most) / 2 if words else FIELDS[name].default
        slider = self._created(
            name, _SLIDER_NAMES.get(name, name), start, "FloatSlider", min=least, max=most, step=_STEP
        )
        self._sliders[name] = slider
        if not words:
            self._add(name, slider, self.slid)
            return lambda: round(slider.value, 2)
        by_slider: object
        if len(words) > 1:
            mode, by_slider = choice(name, [*words, BY_SLIDER], help_of(name)), BY_SLIDER
        else:
            mode, by_slider = self._created(name, f"auto_{name}", True, text=f"automatic {name}"), False
        self._add(name, mode)
        slider.changed.connect(lambda: setattr(mode, "value", by_slider))
        self._add(name, slider, self.slid)
        return lambda: round(slider.value, 2) if mode.value == by_slider else mode.value if len(words) > 1 else words[0]

    def _created(self, option: str, name: str, value: object, kind: str | None = None, **options: Any) -> Any:
        options = {"tooltip": help_of(option)} | options
        return create_widget(value, name=name, label=_LABELS.get(name), widget_type=kind, options=options)

    def _add(self, name: str, widget: ValueWidget, signal: Any = None) -> None:
        self.widgets[widget.name] = widget
        self._of_option[name].append(widget)
        widget.changed.connect(lambda: (signal or self.changed).emit())
