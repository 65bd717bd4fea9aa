"""RapidOCR reads a line of text, with Graft in ONNX Runtime's place. It needs `pip install rapidocr onnxruntime`.

python examples/ocr.py "Any line of text"
"""

import sys
from pathlib import Path

import onnxruntime
from PIL import Image, ImageDraw, ImageFont

import ir

# In your own program, change the import. RapidOCR's is not ours to change, so the class is swapped before it loads.
onnxruntime.InferenceSession = ir.InferenceSession

import rapidocr  # noqa: E402


def rendered(line):
    font = ImageFont.load_default(24)
    image = Image.new("RGB", (int(font.getlength(line)) + 64, 160), "white")
    ImageDraw.Draw(image).text((32, 64), line, "black", font)
    return image


# The models that come with the package: a detector, a classifier of direction and a recogniser.
folder = Path(rapidocr.__file__).parent / "models"
models = {f"{part}.model_path": str(next(folder.glob(f"*_{part.lower()}_*.onnx"))) for part in ("Det", "Cls", "Rec")}
engine = rapidocr.RapidOCR(params={**models, "Det.limit_side_len": 160, "Global.log_level": "error"})
result = engine(rendered(" ".join(sys.argv[1:]) or "Graft reads this line"))
print(f"{' '.join(result.txts or ())!r}, read by {engine.text_rec.session.session.model}")
