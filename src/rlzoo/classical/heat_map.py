"""Draws the state values of a grid env as a heat map, with the policy's actions as arrows.

It uses Pillow, because importing matplotlib and drawing with it would add about 40% to the CPU time
of a default tabular run.
"""

import io
import itertools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rlzoo.core import Array
from rlzoo.envs.finite.grid_layout import GridLayout

# From dark blue through teal to yellow. The luminance increases, so it also works in grayscale.
COLORMAP = np.array([(38, 28, 92), (44, 92, 142), (36, 150, 138), (112, 200, 96), (248, 230, 70)])
WHITE, BLACK, GRAY = (255, 255, 255), (30, 30, 30), (205, 205, 205)
CELL_COLORS = {" ": WHITE, "#": (135, 120, 110), "H": GRAY, "C": GRAY, "G": (250, 190, 170)}
# Points and directions are complex numbers x + yj, so that a product is a rotation.
DIRECTIONS = {"^": -1j, ">": 1, "v": 1j, "<": -1}
ARROW = np.array([1, 0.1 + 0.6j, 0.1 + 0.16j, -1 + 0.16j, -1 - 0.16j, 0.1 - 0.16j, 0.1 - 0.6j])
# Sizes in pixels. A cell shows its value only if it is at least MIN_LABEL_SIZE wide.
GRID_SIZE, MAX_CELL_SIZE, MIN_ARROW_SPACING, MIN_LABEL_SIZE = 900, 56, 18, 40
MARGIN, LEGEND_HEIGHT, MIN_WIDTH = 12, 56, 420


def draw_heat_map(layout: GridLayout, state_values: Array, actions: Array) -> bytes:
    """Return a PNG image. In a large grid, only a regular sample of the cells gets arrows.

    Args:
        layout: The cell of each state.
        state_values: Shape [num_states].
        actions: Shape [num_states]; -1 draws no action.
    """
    values, cells = state_values[layout.states], layout.cells
    symbols = np.array([*layout.action_symbols, " "])[actions[layout.states]]
    is_floor = ~np.isin(cells, list(CELL_COLORS))
    low, high = values[is_floor].min(), values[is_floor].max()
    colors = _apply_colormap((values - low) / (high - low or 1))
    for cell, cell_color in CELL_COLORS.items():
        colors[cells == cell] = cell_color
    size = min(MAX_CELL_SIZE, max(GRID_SIZE // max(values.shape), 1))  # of a cell
    height, width = (size * length for length in values.shape)
    image_size = max(width, MIN_WIDTH) + 2 * MARGIN, height + MARGIN + LEGEND_HEIGHT
    image = Image.new("RGB", image_size, WHITE)
    image.paste(Image.fromarray(colors.repeat(size, 0).repeat(size, 1)), (MARGIN, MARGIN))

    draw, stride = ImageDraw.Draw(image), -(-MIN_ARROW_SPACING // size)
    spacing = size * stride
    label_font, symbol_font = (ImageFont.load_default(max(spacing * x, 10)) for x in (0.2, 0.45))
    for index in itertools.product(*(range(stride // 2, n, stride) for n in values.shape)):
        x, y = MARGIN + size * (index[1] + 0.5), MARGIN + size * (index[0] + 0.5)
        color = BLACK if colors[index] @ [0.3, 0.6, 0.1] > 125 else WHITE  # by luminance
        if not is_floor[index]:
            draw.text((x, y), cells[index].strip("#"), color, symbol_font, "mm")
            continue
        if size >= MIN_LABEL_SIZE:
            label = cells[index].strip(".")
            draw.text((x, y + 0.34 * size), f"{values[index]:.3g}", color, label_font, "mm")
            draw.text((x - 0.44 * size, y - 0.46 * size), label, color, label_font)
            y -= 0.08 * size
        if symbols[index] in DIRECTIONS:
            vertices = complex(x, y) + DIRECTIONS[symbols[index]] * spacing * 0.26 * ARROW
            draw.polygon([(vertex.real, vertex.imag) for vertex in vertices.tolist()], color)
        else:
            draw.text((x, y), symbols[index], color, symbol_font, "mm")
    _draw_legend(image, height + 2 * MARGIN, low, high, layout.caption)
    image.save(png := io.BytesIO(), "PNG", compress_level=3)
    return png.getvalue()


def _apply_colormap(fractions: Array) -> Array:
    """Return the RGB color of each number in [0, 1], along a new last axis."""
    stops = np.linspace(0, 1, len(COLORMAP))
    return np.stack([np.interp(fractions, stops, x) for x in COLORMAP.T], -1).astype(np.uint8)


def _draw_legend(image: Image.Image, top: int, low: float, high: float, caption: str) -> None:
    draw, font, left, width = ImageDraw.Draw(image), ImageFont.load_default(13), 130, 200
    color_bar = np.tile(_apply_colormap(np.linspace(0, 1, width)), (14, 1, 1))
    image.paste(Image.fromarray(color_bar), (left, top))
    draw.text((MARGIN, top + 7), "value", BLACK, font, "lm")
    draw.text((left - 6, top + 7), f"{low:.4g}", BLACK, font, "rm")
    draw.text((left + width + 6, top + 7), f"{high:.4g}", BLACK, font, "lm")
    draw.text((MARGIN, top + 28), caption, BLACK, font, "lm")
