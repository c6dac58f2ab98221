"""The workbench in a notebook: two synced traits, and tensor values on demand as binary buffers."""

from typing import Any

import anywidget
import traitlets

from modeldbg.errors import ModeldbgError
from modeldbg.views import assets, still
from modeldbg.views.planes import Window
from modeldbg.views.scene import Part, scene
from modeldbg.views.source import Ref, Source
from modeldbg.views.stepping import Stepper
from modeldbg.views.subject import Subject
from modeldbg.views.wire import Json, pack


class Workbench(anywidget.AnyWidget):
    """`selected` is the index of the main graph's selected node. Set it to move the view."""

    _esm = assets.script("widget")
    _scene = traitlets.Bytes().tag(sync=True)
    _pause = traitlets.Dict(None, allow_none=True).tag(sync=True)
    _still = traitlets.Unicode().tag(sync=True)
    selected = traitlets.Int(None, allow_none=True).tag(sync=True)

    def __init__(self, subject: Subject, part: Part) -> None:
        self._source = Source(subject)
        self._stepper = Stepper(subject.debugger, self._moved, self.send) if subject.debugger else None
        super().__init__(
            _scene=pack(scene(subject, part)),
            _pause=self._stepper and self._stepper.pause(),
            _still=still.new_name(),
        )
        self.on_msg(self._receive)

    def mimebundle(self) -> dict[str, Any]:
        return self._view() | still.mimebundle(self._source, self._still)

    def close(self) -> None:
        if getattr(self, "_stepper", None):
            self._stepper.close()  # type: ignore[union-attr]
        super().close()

    def _ipython_display_(self) -> None:
        from IPython.display import display

        # Two outputs, since JupyterLab shows an error, and no fallback, for a widget whose kernel is gone.
        # The live view hides the still one.
        display(still.mimebundle(self._source, self._still), raw=True)
        display(self._view() | {"text/plain": ""}, raw=True)

    def _view(self) -> dict[str, Any]:
        bundle = self._repr_mimebundle_()
        assert bundle is not None
        return bundle[0]

    def _moved(self, pause: Json) -> None:
        self._source.forget()
        self._pause = pause

    def _receive(self, _: object, request: Json, buffers: object) -> None:
        try:
            self.send({"id": request["id"]}, [pack(self._answer(request))])
        except KeyboardInterrupt:
            self.send({"id": request["id"], "error": "Interrupted."})
        except Exception as error:
            # Nobody sees what a message handler prints, so the page shows it.
            text = str(error) if isinstance(error, ModeldbgError) else f"{type(error).__name__}: {error}"
            self.send({"id": request["id"], "error": text})

    def _answer(self, request: Json) -> Any:
        if request["kind"] == "command":
            assert self._stepper is not None
            return self._stepper.obey(request["name"], request.get("argument"))
        ref = Ref(**request["ref"])
        match request["kind"]:
            case "tensor":
                return self._source.tensor(ref, request["cells"])
            case "tiles":
                return self._source.tiles(ref, [Window(**window) for window in request["windows"]])
            case "statistics":
                return self._source.statistics(ref)
            case _:
                return self._source.element(ref, request["index"])
