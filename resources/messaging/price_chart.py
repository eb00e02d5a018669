"""A small picture of recent closes, with an order's limit, stop and target."""

import io
from collections.abc import Sequence
from datetime import date

from PIL import Image, ImageDraw, ImageFont

from agency_assets.core.money import dollars
from agency_assets.core.records import EntryOrder

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 900, 480, 24, 640, 76, 410
_SMOOTHING, _FONT_SIZE = 2, 28
_INK, _GREY, _GREEN, _RED = "#1c2733", "#66707a", "#13795b", "#b3261e"


def price_chart(order: EntryOrder, closes: Sequence[tuple[date, float]]) -> bytes:
    """A PNG. It is drawn larger and then shrunk, which smooths the line."""
    image = Image.new("RGB", (_WIDTH * _SMOOTHING, _HEIGHT * _SMOOTHING), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(_FONT_SIZE * _SMOOTHING)
    prices = [order.stop_loss_price, order.take_profit_price, *(close for _, close in closes)]
    low, high = min(prices), max(prices)

    def height(price: float) -> float:
        return _BOTTOM - (price - low) / (high - low) * (_BOTTOM - _TOP)

    def line(points: Sequence[tuple[float, float]], colour: str, width: int) -> None:
        draw.line([(x * _SMOOTHING, y * _SMOOTHING) for x, y in points], colour, width * _SMOOTHING, "curve")

    def write(x: float, y: float, text: str, colour: str, anchor: str = "lm") -> None:
        draw.text((x * _SMOOTHING, y * _SMOOTHING), text, colour, font, anchor)

    middle, gap = height(order.limit_price), _FONT_SIZE + 2
    for name, price, colour, label_at in (
        ("Target", order.take_profit_price, _GREEN, min(height(order.take_profit_price), middle - gap)),
        ("Buy", order.limit_price, _GREY, middle),
        ("Stop", order.stop_loss_price, _RED, max(height(order.stop_loss_price), middle + gap)),
    ):
        line([(_LEFT, height(price)), (_RIGHT, height(price))], colour, 2)
        write(_RIGHT + 12, label_at, f"{name} {dollars(price)}", colour)
    step = (_RIGHT - _LEFT) / len(closes)
    line([(_LEFT + place * step, height(close)) for place, (_, close) in enumerate(closes)], _INK, 3)
    write(_LEFT, 32, f"{order.ticker}, daily closes", _INK)
    write(_LEFT, _HEIGHT - 32, str(closes[0][0]), _GREY)
    write(_RIGHT, _HEIGHT - 32, str(closes[-1][0]), _GREY, "rm")
    image.reduce(_SMOOTHING).save(png := io.BytesIO(), "PNG")
    return png.getvalue()
