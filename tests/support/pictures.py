"""Image files, made on the spot."""

import io

import PIL.Image


def picture(size=(280, 140), format="PNG", mode="RGB", colour="red", **options):
    file = io.BytesIO()
    PIL.Image.new(mode, size, colour).save(file, format, **options)
    return file.getvalue()
