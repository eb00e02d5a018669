"""Which rows of an issuer's file are cash, and which are derivatives.

A row that is taken for cash is never screened, so only a plain sign counts. A ticker alone is none: COP is a currency
and an oil company, and CASH is a bank.
"""

import pandas as pd

_CODES = (
    "AED AUD BRL CAD CHF CLP CNH CNY COP CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KRW MXN MYR NOK NZD PHP PLN SAR SEK "
    "SGD THB TRY TWD USD ZAR"
).replace(" ", "|")
_UNITS = (
    "dollar|franc|yen|euro|pound|sterling|kron[ae]r?|won|yuan|renminbi|peso|real|rand|she[kq]el|rupee|rupiah|zloty|"
    "lira|baht|ringgit|forint|koruna|riyal|dirham"
)
_NATIONS = (
    "u ?s|united states|australian|brazil(?:ian)?|british|canadian|chilean|china|chinese|colombian|czech|danish|"
    "hong kong|hungarian|indian|indonesian|israeli|japanese|korean|malaysian|mexican|norwegian|philippine|polish|"
    "singapore|south african|swedish|swiss|taiwan(?:ese)?|thai(?:land)?|turkish|uk|zealand"
)
_CURRENCY = rf"(?:(?:new|south|{_NATIONS}) )*(?:(?:{_UNITS})s? ?)+(?:offshore|currency|cash)?"
_CASH = (
    rf"(?:(?:{_CODES}|{_CURRENCY}|net|foreign) )?(?:cash|currency)"
    rf"(?: (?:{_CODES}|and|other|cash|equivalents?|balance|assets|liabilities))*|cash collateral.*|"
    r"(?:net )?other (?:assets|payables?)(?: (?:and|less|net|of|liabilities|receivables?))*"
)
_MONEY_FUND = (
    r"\b(?:money (?:market|mkt|fund)|mmkt|mmf|csh fnd|(?:govt|government|treasury|trsy) (?:cash|oblig\w*|money))\b"
    r"|^(?:mktliq|slbbh\d*|vanguard market liquidity fund)(?: \d+)*$"
)
_MONEY_FUND_TICKER = "[A-Z]{3}XX"
"""Nasdaq keeps these symbols for money funds."""
_CASH_CLASS = r"(?:cash|money market|(?:foreign )?currenc|fx$|spot$)(?!.*derivative)"
_DERIVATIVE_CLASS = r"swap|future|option|forward|^derivative|cfd"
_DERIVATIVE_NAME = r"\b(?:swaps?|trs|cfd|e ?mini|fut|futures|index future|(?:fx|currency) forward)\b"
_CONTRACT_TICKER = r"[A-Z]{1,4}[FGHJKMNQUVXZ]\d{1,2}(?: INDEX| COMDTY)?"
_COMPANY_NAME = r"\b(?:inc|corp|corporation|plc|ltd)$"


def _words(texts: pd.Series) -> pd.Series:
    return texts.fillna("").str.lower().str.replace(r"[\W_]+", " ", regex=True).str.strip()


def is_share_class(rows: pd.DataFrame) -> pd.Series:
    return _words(rows["asset_class"]).str.contains("equity|stock|share|reit|adr|depos[ia]t[ao]ry")


def is_derivative(rows: pd.DataFrame) -> pd.Series:
    name, is_classed_cash = _words(rows["name"]), _has_cash_class(rows)
    is_contract = is_classed_cash & rows["ticker"].fillna("").str.upper().str.fullmatch(_CONTRACT_TICKER)
    is_collateral = is_classed_cash & name.str.contains(r"\b(?:cash|collateral|margin)\b")
    by_name = (name.str.contains(_DERIVATIVE_NAME) | is_contract) & ~is_collateral
    return by_name | _words(rows["asset_class"]).str.contains(_DERIVATIVE_CLASS)


def _has_cash_class(rows: pd.DataFrame) -> pd.Series:
    return _words(rows["asset_class"]).str.match(_CASH_CLASS)


def is_cash(rows: pd.DataFrame) -> pd.Series:
    """Cash, a currency or a money fund."""
    ticker, name = rows["ticker"].fillna("").str.upper(), _words(rows["name"])
    is_currency = ticker.str.fullmatch(f"{_CODES}") & (
        (name == ticker.str.lower()) | name.str.contains(rf"\b(?:{_UNITS})s?$")
    )
    by_name = name.str.fullmatch(f"{_CURRENCY}|{_CASH}", case=False) | name.str.contains(_MONEY_FUND)
    by_symbol = ticker.str.fullmatch(rf"(?:\$|CASH[_ -]?)(?:{_CODES})|USD|{_MONEY_FUND_TICKER}") & (
        (ticker != "USD") | (name == "")
    )
    by_code = rows["cusip"].fillna("").str.match(f"(?:CASH|X9)(?:{_CODES})")
    by_class = _has_cash_class(rows) & ~name.str.contains(_COMPANY_NAME)
    return (by_class | is_currency | by_name | by_symbol | by_code) & ~is_derivative(rows)
