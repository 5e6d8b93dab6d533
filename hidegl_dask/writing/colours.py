"""A class has the same colour in every picture and map."""

import colorsys

NO_CLASS = "#b8b8b8"

_FIRST_COLOURS = "4269d0 efb118 ff725c 6cc5b0 3ca951 ff8ab7 a463f2 97bbf5 9c6b4e 1b4d5c".split()  # noqa: SIM905


def colour(code: int) -> str:
    """Of the class at this place in `classes_`, as #rrggbb."""
    if code < len(_FIRST_COLOURS):
        return NO_CLASS if code < 0 else f"#{_FIRST_COLOURS[code]}"
    # Steps of the golden ratio keep successive hues apart.
    rgb = colorsys.hls_to_rgb(code * 0.618 % 1, (0.3, 0.45, 0.7)[code % 3], 0.75)
    return "#" + bytes(round(255 * part) for part in rgb).hex()
