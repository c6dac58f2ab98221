"""Reads what the views write, as the page would."""

import base64
import json
import re
import zlib

import numpy as np


def unpack(message):
    body = 4 + int.from_bytes(message[:4], "little")

    def array(item):
        return (
            np.frombuffer(message, item["$array"], item["length"], body + item["offset"]) if "$array" in item else item
        )

    return json.loads(message[4:body], object_hook=array)


class Report:
    """`contents` is the scene, and `kept[key, basis]` a tensor's excerpt. `raw` is all of it, uncompressed."""

    def __init__(self, path):
        page = path.read_text()
        parts = re.findall(r'<script type="application/octet-stream"(?: data-ref="(.*?)")?>(.*?)</script>', page)
        messages = [zlib.decompress(base64.b64decode(data)) for _, data in parts]
        self.raw = page.encode() + b"".join(messages)
        self.contents, self.kept = unpack(messages[0]), {}
        model = self.contents["model"]
        for (ref, _), message in zip(parts[1:], messages[1:], strict=True):
            place, basis, classes = ref.split(" ")
            self.kept[model["graphs"][model["entry"]]["tensors"][int(place)]["key"], classes or basis] = unpack(message)
