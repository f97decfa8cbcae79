"""Images for the generated vision encoder."""

import base64

_TOKEN_PIXELS = 32


def encoded_image(side: int) -> str:
    """A grey PPM file in Base64, which becomes `side` by `side` tokens."""
    pixels = _TOKEN_PIXELS * side
    header = b"P6 %d %d 255\n" % (pixels, pixels)
    return base64.b64encode(header + bytes([20 * side]) * 3 * pixels**2).decode()
