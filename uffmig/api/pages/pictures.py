"""The user's images, with two models' detections drawn over them."""

from __future__ import annotations

import base64

import numpy as np

from uffmig.api.pages.markup import Html, code, tag
from uffmig.api.pages.plots import svg
from uffmig.comparison.verification.images import thumbnail
from uffmig.core.measurements import Drawing


def figure(drawing: Drawing) -> Html:
    jpeg, size = thumbnail(drawing.image)
    parts = [
        tag("image", href=f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", width=size[0], height=size[1])
    ]
    labels = []
    for style, rows in (("found", drawing.found), ("expected", drawing.expected)):
        for label, score, *box in rows:
            (left, top), (right, bottom) = np.sort(np.reshape(box, (2, 2)).clip(0, 1) * size, 0).tolist()
            parts.append(tag("rect", x=left, y=top, width=right - left, height=bottom - top, class_=style))
            if style == "found":
                labels.append(tag("text", f"{label:.0f}: {score:.2f}", x=left + 4, y=top + 13, class_="label"))
    caption = tag("figcaption", code(drawing.image.name), f": {drawing.subject} green, {drawing.reference} dashed")
    return tag("figure", svg(*size, drawing.image.name, *parts, *labels), caption)
