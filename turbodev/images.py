"""Pictures: recognising one, scaling it for a model, and counting its tokens.

A picture is scaled once, as it arrives, to a size that every provider takes as it is. So it costs
what was estimated, and stays valid when the session moves to another provider.
"""

from __future__ import annotations

import io
import math
import re
import threading
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from turbodev import figures
from turbodev.errors import ToolError
from turbodev.messages import Image
from turbodev.regexes import lazy_regex

if TYPE_CHECKING:
    from PIL.Image import Image as Pixels

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
MAX_FILE_BYTES = 50_000_000
MAX_PIXELS = 85_000_000

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_SIGNATURE = lazy_regex(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*", re.DOTALL
)
# Anthropic counts a token for each square of 28 pixels, and shrinks a picture that has more than
# 1,568 squares or a longer side than 1,568 pixels. Other providers count about the same, or fewer.
_SQUARE_PIXELS = 28
_MOST_TOKENS = 1568
_LONGEST_SIDE = 1568
_FEWEST_USEFUL_TOKENS = 100  # about 280 by 280 pixels
_MOST_SENT_BYTES = 1_000_000  # every request of the session carries it again
_JPEG_QUALITIES = (85, 60, 30)
# A decoded picture can take hundreds of megabytes, so tools that run side by side take turns.
_one_at_a_time = threading.Lock()


class PictureError(ToolError):
    """A picture that cannot be sent. The message names the cause and the next step."""


def looks_like_picture(name: str, start: bytes) -> bool:
    """By a file's first bytes, or else by its name, so that a damaged picture is called one."""
    return bool(_SIGNATURE.match(start)) or name.lower().endswith(SUFFIXES)


def tokens_of(image: Image) -> int:
    return _squares(image.width, image.height)


def described(image: Image) -> str:
    """Such as "800x600 PNG"."""
    return f"{image.width}x{image.height} {image.media_type.removeprefix('image/').upper()}"


def from_file(path: Path, name: str) -> Image:
    _check_size(path.stat().st_size, name)
    return from_bytes(path.read_bytes(), name)


def sharing(images: tuple[Image, ...], tokens: int) -> tuple[Image, ...]:
    """Shrinks pictures so that together they fit `tokens`.

    If that would make them too small to be of use, the last ones are left out.
    """
    if sum(map(tokens_of, images)) <= tokens:
        return images
    kept = images[: max(0, tokens) // _FEWEST_USEFUL_TOKENS]
    return tuple(from_bytes(image.data, "A picture", tokens // len(kept)) for image in kept)


def from_bytes(data: bytes, name: str, most_tokens: int = _MOST_TOKENS) -> Image:
    """A PNG or JPEG within the limits. Of an animation, it is the first frame."""
    _check_size(len(data), name)
    import PIL.Image

    with _one_at_a_time, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # they would land on the screen
        try:
            with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as pixels:
                if pixels.width * pixels.height > MAX_PIXELS:
                    raise PIL.Image.DecompressionBombError
                return _scaled(pixels, data, min(most_tokens, _MOST_TOKENS))
        except PIL.Image.DecompressionBombError:
            raise PictureError(
                f"{name} is too large a picture: the limit is {MAX_PIXELS // 10**6} million "
                "pixels. Crop it or scale it down."
            ) from None
        except Exception as error:  # Pillow's decoders raise errors of many kinds
            raise PictureError(
                f"{name} is damaged, or is not a PNG, JPEG, GIF, WebP, BMP or TIFF picture. "
                "Save it again as a PNG."
            ) from error


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise PictureError(
            f"{name} is too large a picture: it has {figures.size(size)}, and the limit is "
            f"{figures.size(MAX_FILE_BYTES)}. Crop it or scale it down."
        )


def _squares(width: int, height: int) -> int:
    return math.ceil(width / _SQUARE_PIXELS) * math.ceil(height / _SQUARE_PIXELS)


def _fitting_size(pixels: Pixels, most_tokens: int) -> tuple[int, int]:
    """The largest size of the same shape that is within the limits."""
    width, height = pixels.size
    longer = max(width, height)
    side = min(longer, _LONGEST_SIDE)
    while True:
        size = max(1, round(width * side / longer)), max(1, round(height * side / longer))
        if _squares(*size) <= most_tokens:
            return size
        side -= 1


def _scaled(pixels: Pixels, original: bytes, most_tokens: int) -> Image:
    from PIL import ImageOps
    from PIL.Image import Resampling

    size = _fitting_size(pixels, most_tokens)
    if size == pixels.size and _can_go_unchanged(pixels, original):
        pixels.load()  # finds a file that is cut short, which the provider would refuse
        return Image(f"image/{str(pixels.format).lower()}", original, *pixels.size)
    is_photo = pixels.format in ("JPEG", "MPO")
    pixels.draft(None, size)  # a JPEG decodes faster at a smaller size
    ImageOps.exif_transpose(pixels, in_place=True)
    pixels = _in_usual_colours(pixels)
    size = _fitting_size(pixels, most_tokens)  # again, since it may now lie on its side
    pixels = pixels.resize(size, Resampling.LANCZOS, reducing_gap=2)
    pixels.info.clear()
    # PNG keeps the letters of a screenshot sharp.
    if not is_photo and len(png := _saved(pixels, "PNG")) <= _MOST_SENT_BYTES:
        return Image("image/png", png, *pixels.size)
    pixels = _on_white(pixels)
    for quality in _JPEG_QUALITIES:
        if len(jpeg := _saved(pixels, "JPEG", quality=quality)) <= _MOST_SENT_BYTES:
            break
    return Image("image/jpeg", jpeg, *pixels.size)


def _can_go_unchanged(pixels: Pixels, original: bytes) -> bool:
    return (
        pixels.format in ("PNG", "JPEG")
        and pixels.mode in ("RGB", "RGBA", "L", "LA", "P", "1")
        and len(original) <= _MOST_SENT_BYTES
        and not getattr(pixels, "is_animated", False)
        and "exif" not in pixels.info  # it may turn the picture, or tell where it was taken
    )


def _in_usual_colours(pixels: Pixels) -> Pixels:
    if pixels.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip to white
        pixels = pixels.convert("I").point(lambda value: value / 256)
    mode = "RGBA" if pixels.has_transparency_data else "RGB"
    return pixels if pixels.mode == mode else pixels.convert(mode)


def _on_white(pixels: Pixels) -> Pixels:
    """JPEG has no transparency, and dark letters would vanish on the black that replaces it."""
    import PIL.Image

    if pixels.mode == "RGB":
        return pixels
    page = PIL.Image.new("RGB", pixels.size, "white")
    page.paste(pixels, mask=pixels)
    return page


def _saved(pixels: Pixels, format: str, **options: int) -> bytes:
    file = io.BytesIO()
    pixels.save(file, format, **options)
    return file.getvalue()
