"""Numbers as people and programs spell them."""

import functools
import re
from decimal import Decimal
from typing import NamedTuple

from floodmark.pipeline.sources.files.options import DecimalMark

_DOUBLE_DIGITS = 15
_CURRENCY = (
    r"(?:US|R|A|AU|C|CA|NZ|HK|S|MX)?\$|[€£¥₹₩₽₺₪₫₴₦₱฿]|kr\.?|zł|Kč|Ft|Fr\."
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD"
)
_WITH_CURRENCY = (
    re.compile(rf"(?P<before>[-\u2212+(]?)\s?(?P<currency>{_CURRENCY})\s*(?P<after>.+)"),
    re.compile(rf"(?P<before>.+?)\s?(?P<currency>{_CURRENCY})(?P<after>[-)]?)"),
)
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+?) ?[-\u2212]")
_GROUPING = "'\u2019\u00a0\u202f "
# East Asian keyboards have wide forms of the comma, minus, point and digits.
_FULL_WIDTH = {ord(each) + 0xFEE0: each for each in ",-.0123456789"}
_SAME_SHAPE = str.maketrans("12345678", "99999999")


def _unsigned(mark: str, separator: str) -> re.Pattern[str]:
    """No leading zero: 00501 is a code."""
    thousands = rf"[1-9]\d{{0,2}}(?:[{separator}{_GROUPING}]\d{{3}})+"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if separator == "," else ""
    whole = rf"0|{thousands}{lakhs}|[1-9]\d*"
    exponent = r"[eE][-+]?[0-2]?\d{1,2}"
    return re.compile(rf"(?=[\d{mark}])({whole})?(?:[{mark}](\d+))?({exponent})?", re.ASCII)


_UNSIGNED = {DecimalMark.POINT: _unsigned(".", ","), DecimalMark.COMMA: _unsigned(",", ".")}


class Digits(NamedTuple):
    """What it takes to hold a number."""

    whole: int
    scale: int
    """Without the zeros at the end."""
    places: int
    """As written."""
    fits_long: bool
    fits_double: bool


class NumberForm(NamedTuple):
    """How a number is spelled. The last four are hints that it may be a code instead."""

    with_point: Digits | None
    """If it is a number when the point marks decimals."""
    with_comma: Digits | None
    has_mark: bool
    is_plain: bool
    """Spark's casts read it as it stands."""
    currency: str
    is_amount: bool
    """It has a currency, or both groups and decimals."""
    is_negative: bool
    needs_amounts: bool
    """(12), 12-, +12 and 555 123 are numbers only among amounts."""
    is_outline: bool
    """Like section 1.10."""
    has_bare_exponent: bool
    """Like part 12E3. Programs write 1.2E4 or 12e+03."""
    is_ip_address: bool

    def digits(self, mark: DecimalMark) -> Digits | None:
        return self.with_point if mark is DecimalMark.POINT else self.with_comma

    @property
    def choices(self) -> frozenset[DecimalMark]:
        return frozenset(mark for mark in DecimalMark if self.digits(mark))

    @property
    def depends_on_choice(self) -> bool:
        return self.has_mark


class _Parts(NamedTuple):
    sign: str
    unsigned: str
    currency: str
    is_unusual: bool


def number_form(text: str) -> NumberForm | None:
    # In a short number only the places of zeros matter, so a column has few forms to work out.
    is_short = len(text) <= _DOUBLE_DIGITS and "e" not in text and "E" not in text
    return _form(text.translate(_SAME_SHAPE) if is_short and text.count(".") < 3 else text)


def plain_number(text: str, mark: DecimalMark) -> str | None:
    """Return the number as Spark's casts read it, or None if it is not one."""
    sign, unsigned, _, _ = _parts(text)
    if (match := _UNSIGNED[mark].fullmatch(unsigned)) is None:
        return None
    whole, fraction, exponent = match.groups("")
    digits = whole if whole.isdigit() else "".join(filter(str.isdigit, whole))
    return f"{sign}{digits or 0}{fraction and '.'}{fraction}{exponent}"


def without_currency(text: str) -> tuple[str, str]:
    """Return the rest of the text, and its currency."""
    if not (text[0].isdigit() and text[-1].isdigit()):
        for pattern in _WITH_CURRENCY:
            if match := pattern.fullmatch(text):
                return match["before"] + match["after"], match["currency"]
    return text, ""


def _parts(text: str) -> _Parts:
    text, currency = without_currency(text if text.isascii() else text.translate(_FULL_WIDTH))
    if text[0] in "-\u2212":
        return _Parts("-", text[1:], currency, is_unusual=False)
    if text[0] == "+":
        return _Parts("", text[1:], currency, is_unusual=True)
    if not text[-1].isdigit() and (match := _ACCOUNTING_NEGATIVE.fullmatch(text)):
        return _Parts("-", match[1] or match[2], currency, is_unusual=True)
    return _Parts("", text, currency, is_unusual=False)


@functools.lru_cache(maxsize=20_000)
def _form(text: str) -> NumberForm | None:
    with_point, with_comma = (_digits(plain_number(text, mark)) for mark in DecimalMark)
    if not (with_point or with_comma):
        return None
    sign, unsigned, currency, is_unusual = _parts(text)
    return NumberForm(
        with_point,
        with_comma,
        has_mark="." in unsigned or "," in unsigned,
        is_plain=bool(with_point and re.fullmatch(r"-?[0-9.]+(?:[eE].+)?", text)),
        currency=currency,
        is_amount=bool(currency or re.search(rf"\.\d+,|,\d+\.|[{_GROUPING}]\d+[.,]", unsigned)),
        is_negative=bool(sign),
        needs_amounts=is_unusual or " " in unsigned,
        is_outline=bool(re.fullmatch(r"[1-9]\d?\.[1-9]\d?", text)),
        has_bare_exponent=bool(re.fullmatch(r"\d+[eE]\d+", text)),
        is_ip_address=bool(re.fullmatch(r"\d+(?:\.[12]\d\d){3}", text)),
    )


def _digits(plain: str | None) -> Digits | None:
    if plain is None:
        return None
    number = Decimal(plain)
    significant = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    return Digits(
        whole=max(number.adjusted() + 1, 0) if number else 0,
        scale=max(len(significant) - number.adjusted() - 1, 0) if number else 0,
        places=len(plain.lower().partition("e")[0].partition(".")[2]),
        fits_long=plain.lstrip("-").isdigit() and -(2**63) <= number < 2**63,
        # A long number fits a double that prints the same digits, as when a program wrote it.
        fits_double=Decimal(repr(float(plain))) == number,
    )
