"""Where the secrets in a text are.

Every rule first looks for something cheap that prose lacks, so clean text costs a few passes at the speed of memory.
A text may be JSON, once or several times over, so the rules know quotes and line breaks in their escaped forms too.
"""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

PLACEHOLDER = re.compile(r"\[masked:([a-z_]+)(?::[0-9a-f]{6})?\]")


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


def find_secrets(text: str) -> list[Secret]:
    plain = text.encode("ascii", "replace")  # one byte for each character, so positions carry over
    lower = plain.lower()
    found = [*_prefixed_keys(plain), *_cards(plain), *_schemes(plain, lower), *_named_values(plain, lower)]
    if b"-" in plain and b"PRIVATE KEY" in plain:
        found += [Secret(*match.span(), "private_key") for match in _PRIVATE_KEY.finditer(plain)]
    if b"@" in plain:
        in_urls = _URL_PASSWORD.finditer(plain)
        found += [Secret(*match.span(1), "password") for match in in_urls if not _STAND_IN.fullmatch(match[1])]
    return found


def masked_kinds(text: str) -> list[str]:
    """The kinds of the placeholders in a text, each once."""
    return sorted(set(PLACEHOLDER.findall(text))) if "[masked:" in text else []


def _marking(characters: str) -> bytes:
    """A table for bytes.translate() that turns these characters into x, and all others into spaces."""
    return bytes(ord("x" if chr(code) in characters else " ") for code in range(256))


_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2}))"

_KEY_CHARACTERS = _marking(string.ascii_letters + string.digits + "_-.")
_LONG_RUN = b"x" * 20
_PREFIXED = re.compile(
    _START
    + rb"""(?:(?P<api_key>
        sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{16,} | sk-[\w-]{20,} | [sr]k_(?:live|test)_\w{12,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,} | GOCSPX-[\w-]{20,} | SG\.[\w-]{16,64}\.[\w-]{16,}
      | (?:gsk|r8|fw|sk|whsec|pcsk|lsv2_pt|lsv2_sk)_[A-Za-z0-9]{24}\w* | (?:xai|pplx|nvapi|tvly|csk)-[\w-]{28,}
    )|(?P<token>
        gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{22,} | glpat-[\w-]{20,} | (?:xox[abeprs]|xapp)-[\w-]{15,}
      | (?:hf|npm|shpat|dop_v1|ntn|lin_api)_[A-Za-z0-9]{30,} | pypi-AgE[\w-]{40,} | dapi[0-9a-f]{32}
      | ya29\.[\w.-]{20,}[\w-] | hvs\.[\w-]{24,} | eyJ[\w-]{8,4096}+\.[\w-]{8,}+\.[\w-]*
    ))""",
    re.VERBOSE,
)
_WORDS = re.compile(rb"(?:[a-z]{1,14}[-_])+[a-z]{0,14}")  # sk-learn-style-estimator-class


def _prefixed_keys(plain: bytes) -> Iterator[Secret]:
    marks = plain.translate(_KEY_CHARACTERS) + b" "
    end = 0
    while (start := marks.find(_LONG_RUN, end)) >= 0:
        end = marks.index(b" ", start)
        for match in _PREFIXED.finditer(plain, start, end):
            if not _WORDS.fullmatch(match[0]):
                yield Secret(*match.span(), str(match.lastgroup))


# A key that was cut short has no last line.
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    rb"(?:(?:[\w\s+/=:,.\\]|-(?!----))*+-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    rb"|(?:(?:\s|\\+[nr])*+(?:[A-Za-z0-9+/=]|\\+/){16,}+)+)"
)
_URL_PASSWORD = re.compile(rb"""://[^\s:/"'\\\[]{0,128}+:(?!\d{1,5}[/?,])([^\s"\\]{1,256}?)@(?![^\s/"\\,]{0,64}@)""")

_DIGITS = _marking(string.digits)
# A question mark is what any character outside ASCII has become, such as a no-break space.
_CARD = re.compile(
    _START + rb"(?<!\d\.)(?=([2-6]\d{3}(?:\d{9,15}|([ ?-])(?:\d{6}\2\d{4,5}|\d{4}\2\d{4}\2\d{4})))(?!\w|\.\d))"
)
_ISSUER = re.compile(
    rb"4\d{12}(?:\d{3}|\d{6})?|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:35|6[0245])\d{14,17}"
)


def _cards(plain: bytes) -> Iterator[Secret]:
    marks = plain.translate(_DIGITS) + b" "
    if b"x" not in marks or (b"xxxx xxxx" not in marks and b"x" * 13 not in marks):
        return
    end = 0
    while (start := marks.find(b"xxxx", end)) >= 0:
        end = marks.index(b" ", start)
        if match := _CARD.match(plain, start):
            digits = match[1].translate(None, b" ?-")
            in_longer_id = match[2] == b"-" and b"-" in (plain[start - 1 : start], plain[match.end(1) :][:1])
            if _ISSUER.fullmatch(digits) and _passes_luhn(digits) and not in_longer_id:
                yield Secret(*match.span(1), "card")


def _passes_luhn(digits: bytes) -> bool:
    values = [digit - ord("0") for digit in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * value, 10)) for value in values[1::2])) % 10 == 0


_BEARER = re.compile(rb"bearer +([\w.~+/-]{11,}[\w~+/-]=*)")
_AUTHORIZATION = re.compile(rb"""authorization[\\"']*+ ?[:=] ?[\\"']*+(?:basic|token|bearer) +([\w.~+/-]{8,}=*)""")
_SIGNED_URL = re.compile(rb"sig(?:nature)?=([\w%+/-]{32,}=*)")
_WEBHOOK = re.compile(rb"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{24,})")
_NAME_IN_CODE = re.compile(rb"[A-Za-z_.-]+")


def _schemes(plain: bytes, lower: bytes) -> Iterator[Secret]:
    for match in _BEARER.finditer(lower):
        if _looks_random(plain[match.start(1) : match.end(1)]):
            yield Secret(*match.span(1), "token")
    for needs, pattern in ((b"z", _AUTHORIZATION), (b"=", _SIGNED_URL), (b"/", _WEBHOOK)):
        if needs in lower:
            yield from (Secret(*match.span(1), "token") for match in pattern.finditer(lower))


_VALUE = (
    rb"""[\\"']*+(?P<sign>[ \t]{0,8}(?:=>|:=|[:=])[ \t]{0,8}|[ ]is:?[ ])"""
    rb"""(?:(?P<quote>\\*+["'])(?P<quoted>[^\n]{1,4096}?)(?<!\\)(?P=quote)|(?P<bare>[^\s"'\\;,&`]{1,4096}))"""
)
_NAMED = [
    ("password", re.compile(rb"pass(?:word|wd|phrase)" + _VALUE)),
    ("password", re.compile(rb"pwd" + _VALUE)),
    ("api_key", re.compile(rb"secret" + _VALUE)),
    ("token", re.compile(rb"token(?<!page.token)(?<!pagetoken)(?<!next.token)(?<!nexttoken)" + _VALUE)),
    ("api_key", re.compile(rb"key" + _VALUE)),
]
_SECRET_KEY_NAME = re.compile(
    rb"(?:api|secret|access|account|private|auth|license|subscription|encryption|signing|master)[ _-]?$"
)
_VARIABLE = rb"\$[A-Z_]{2}[A-Z0-9_]*|\$[{(].*|\{[\w.{} ]*\}?|\{\{.*|<.*|%[s(].*|%\w+%|\[masked:.*|https?://.*|[*x.]+"
_STAND_IN = re.compile(_VARIABLE + rb"""|[{\[(]|["'\\].*|(?i:none|null|true|false|nil|string|password)\W*""")
_CODE = re.compile(
    rb"(?:[A-Za-z_]\w*\.)*(?:[a-z_]+|[A-Z][A-Za-z]+)[(\[][A-Za-z_()\[\]:=.]*|[A-Za-z_]+[):]+"
    rb"|(?i:(?:[a-z_]+[._])+(?:pass(?:word|wd)?|pwd?|key|token|secret))\W*"
)
_RANDOM = re.compile(rb"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])|(?:[^A-Z]*[A-Z]){6}.*[a-z]")


def _named_values(plain: bytes, lower: bytes) -> Iterator[Secret]:
    """Values that only their name shows to be secret: password=..., "api_key": "..."."""
    if b"=" not in lower and b":" not in lower and b"password is" not in lower and b"key is" not in lower:
        return
    for kind, pattern in _NAMED:
        position = 0
        while match := pattern.search(lower, position):
            # Another name may stand inside a value that is no secret; in a long one, looking would take too long.
            position = match.end("sign") if len(match[0]) < 200 else match.end() - 100
            start, end = match.span("quoted" if match["quote"] else "bare")
            value = plain[start:end]
            if match[0].startswith(b"key") and not _SECRET_KEY_NAME.search(
                lower, max(0, match.start() - 14), match.start()
            ):
                continue
            if _STAND_IN.fullmatch(value) or (not match["quote"] and _CODE.fullmatch(value)):
                continue
            if kind != "password":
                secret = len(value) >= 12 and b" " not in value and _looks_random(value)
            elif match[0].startswith(b"pwd") and value.startswith(b"/"):  # the shell's working directory
                secret = False
            else:
                secret = bool(match["quote"]) or match["sign"] == b"=" or not _NAME_IN_CODE.fullmatch(value)
            if secret:
                position = end
                yield Secret(start, end, kind)


def _looks_random(value: bytes) -> bool:
    return _RANDOM.match(value) is not None
