"""What a name gives away: a fund, leverage, or another company behind a known ticker."""

import re
import unicodedata
from functools import lru_cache

FUND_NAME = (
    r"(?i)\b(ETFs?|ETNs?|ETP|Funds?|ProShares|Direxion|iShares|SPDR|GraniteShares|PowerShares|Xtrackers|VanEck|Global X"
    r"|Select Sector|Index (Trust|Shares|FD)|Trust,? Series|\dx (Long|Short|Daily|Bull|Bear|Inverse|Leveraged)"
    r"|(Gold|Silver|Platinum|Bitcoin|Ether(eum)?|Currency)( Mini)? (Trust|Shares)"
    r"|(Vanguard|Invesco|Schwab) (Total|FTSE|S&P|MSCI|Russell|Nasdaq|QQQ))\b"
)
"""Neither Trust nor an issuer's name is enough, since REITs, banks and the issuers themselves are companies."""
_GEARED = re.compile(r"(?i)\b(\d(\.\d+)?x|ultra(pro|short)?|leveraged?|inverse|bull|bear|short)\b")
_NOT_GEARED = re.compile(
    r"(?i)\b((ultra\W?)?short\W+(and )?(duration|term|maturity|dated|horizon|intermediate|income|bond|muni(cipal)?"
    r"|treasury bond)|ultra\W(dividend|buffer|low|small company)|leveraged loans?)\b"
)
_FOREIGN_FORMS = "plc|spa|ag|sa|se|nv|asa|ab|as|oyj|kgaa|ltd|limited|bhd|tbk|pcl|sab|kk"
_FILLER = re.compile(
    rf"{_FOREIGN_FORMS}|the|and|of|inc|incorporated|corp|corporation|cos?|company|companies|lp|llc|holdings?|group"
    r"|class|cl|[abc]|adr|ads|spons?|sponsored|common|stock|ordinary|shares|shs|reg|new"
)
_COMMON_WORD = re.compile(
    r"systems?|tech\w*|energy|international|intl|industries|financial|bank|pharma\w*|therapeutics|resources|global"
    r"|services|communications|capital|health|healthcare|power|electric|national|american|united|general|first|trust"
)


def is_fund_name(name: str | None) -> bool:
    return bool(re.search(FUND_NAME, name or ""))


def is_geared_name(name: str | None) -> bool:
    return bool(_GEARED.search(_NOT_GEARED.sub("", name or "")))


def _words(name: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.findall(r"[a-z0-9]+", re.sub(r"['.]", "", plain).replace("a/s", "as"))


def has_foreign_form(name: str | None) -> bool:
    """As PLC or SpA."""
    return any(re.fullmatch(_FOREIGN_FORMS, word) for word in _words(name or "")[1:])


@lru_cache(maxsize=16384)
def are_unlike(ticker: str, listed: str | None, known: str | None) -> bool:
    """Whether two names have no telling word, beginning or initials in common. A missing name is like any."""
    ours, theirs = ([word for word in _words(name or "") if not _FILLER.fullmatch(word)] for name in (listed, known))
    if not ours or not theirs or "".join(ours) == "".join(_words(ticker)):
        return False
    if any(len(word) > 1 and not _COMMON_WORD.fullmatch(word) for word in set(ours) & set(theirs)):
        return False
    return not (_shortens(ours, theirs) or _shortens(theirs, ours))


def _shortens(short: list[str], long: list[str]) -> bool:
    if "".join(long).startswith("".join(short)) or short[0] == "".join(word[0] for word in long):
        return True
    # Issuers drop letters, as in INTL FLVRS.
    pairs = list(zip(short, long, strict=False))
    return len(pairs) > 1 and all(re.match(".*".join(cut), word) for cut, word in pairs[:2])
